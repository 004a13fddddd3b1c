package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

const (
	capturePrefix     = disk.TempPrefix + "capture-"
	pendingFilePrefix = disk.TempPrefix + "draft-"
	// maxTempAge is the age at which a temporary entry of another lock scope counts as stale.
	maxTempAge = 24 * time.Hour
)

// computeLockScope identifies the processes that are guaranteed to share directory locks: those on one
// running kernel and one device. A second FUSE mount or another machine has its own locks.
func computeLockScope(device uint32) string {
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	machine := string(bootID)
	if machine == "" {
		machine, _ = os.Hostname()
	}
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, machine, " ", device)))
}

// newTempName returns a unique name that contains the lock scope.
func (s *Store) newTempName(prefix string) string { return prefix + s.lockScope + "-" + rand.Text() }

// removeStaleCaptures deletes the temporary entries of killed captures, and then their objects.
// Errors are ignored: another user's temporary entries only use disk space.
func (s *Store) removeStaleCaptures(ctx context.Context) {
	removedAny := false
	for _, name := range s.Root.TryListNames("") {
		if !s.isStaleIfUnlocked(name) {
			continue
		}
		if _, hex, wasPublishing := strings.Cut(name, "@"); wasPublishing {
			_ = s.Root.WithLock(ctx, func(d *disk.Dir) error { return removeOrphanManifest(d, hex) })
		}
		removedAny = s.Root.Dir().RemoveStaleTemp(ctx, name, false) == nil || removedAny
	}
	if removedAny {
		_ = s.FreeObjects(ctx)
	}
}

// isStaleIfUnlocked reports whether name is a capture's temporary entry from this lock scope, or older than maxTempAge.
func (s *Store) isStaleIfUnlocked(name string) bool {
	if !strings.HasPrefix(name, capturePrefix) && !strings.HasPrefix(name, pendingFilePrefix) {
		return false
	}
	if strings.Contains(name, "-"+s.lockScope+"-") {
		return true
	}
	stat, err := s.Root.FD.StatAt(name)
	return err == nil && time.Since(time.Unix(0, stat.Mtime)) > maxTempAge
}

// removeOrphanManifest deletes the manifest of the snapshot hex if that snapshot is missing. store must be locked.
func removeOrphanManifest(store *disk.Dir, hex string) error {
	if _, err := store.FD.StatAt(hex); !errors.Is(err, fs.ErrNotExist) || snapshot.ParseDirName(hex).IsZero() {
		return nil
	}
	return store.FD.Unlink(snapshot.GetManifestPath(hex))
}

// WithStaleTemp reports whether the entry name is temporary and its process has exited. If so, it calls use, which may be
// nil, while holding the entry's lock. A process that has created but not yet locked the entry retries with a new name.
func (s *Store) WithStaleTemp(name string, use func() error) (isStale bool, err error) {
	hasFixedName := strings.HasPrefix(name, disk.TempPrefix+"new-") || strings.HasPrefix(name, disk.TempPrefix+"removing-")
	if !hasFixedName && !strings.HasPrefix(name, trashPrefix) && !s.isStaleIfUnlocked(name) || !s.CanDelete(name) {
		return false, nil
	}
	if !strings.HasPrefix(name, trashPrefix) {
		fd, err := s.Root.FD.OpenFile(name)
		if err != nil {
			return false, nil // Its process has deleted it.
		}
		defer fd.Close()
		if isLocked, _ := fd.TryLock(); !isLocked {
			return false, nil
		}
	}
	if use != nil {
		err = use()
	}
	return true, err
}
