package store

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

const (
	// maxLockedSnapshots bounds the descriptors that one Store keeps open for published snapshots.
	maxLockedSnapshots = 4
	// pinListName is a file in a locked temporary directory. It lists, one per line,
	// further snapshots that prune must retain while the process that owns the directory is running.
	pinListName  = "pins"
	pinDirSuffix = "-pins"
)

// keepSnapshotLocked protects the snapshot root, which has a shared lock, from prune until Close.
// Beyond maxLockedSnapshots, it adds the snapshot to the pin list and closes root.
func (s *Store) keepSnapshotLocked(ctx context.Context, root *disk.Root) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.locked) >= maxLockedSnapshots && s.appendPin(ctx, filepath.Base(root.Path)) == nil {
		root.Close()
	} else {
		s.locked = append(s.locked, root)
	}
}

// appendPin adds the snapshot name to the pin list. The caller must hold s.mutex.
func (s *Store) appendPin(ctx context.Context, name string) error {
	if s.pinDir == nil {
		dir, err := s.Root.Dir().CreateLockedTempDir(ctx, s.newTempName(capturePrefix)+pinDirSuffix)
		if err != nil {
			return err
		}
		s.pinDir, s.tempDirs = dir, append(s.tempDirs, dir)
	}
	file, err := os.OpenFile(s.pinDir.Abs(pinListName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	// Another user's prune must be able to read the list, regardless of the umask.
	_, _ = file.Chmod(0o644), s.pinDir.FD.Chmod(0o755)
	_, err = file.WriteString(name + "\n")
	return err
}

// ReadPins returns the snapshots in the pin list of the store's entry name, if it has one.
func (s *Store) ReadPins(name string) []string {
	if !strings.HasPrefix(name, capturePrefix) || !strings.HasSuffix(name, pinDirSuffix) {
		return nil
	}
	list, _ := os.ReadFile(s.Root.Abs(name + "/" + pinListName)) // The list is deleted when its process exits.
	return strings.Fields(string(list))
}
