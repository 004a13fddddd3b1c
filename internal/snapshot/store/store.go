// Package store writes to and deletes from a directory of snapshots, each named by its digest.
//
//	HEX/, HEX.manifest          a snapshot; the manifest's mtime starts a changes layer's grace period
//	.snapfreeze-objects*/       one hard link to each distinct file (objects.go)
//	.snapfreeze-reference-*     what one workspace has mounted (references.go)
//	.snapfreeze-staged-HEX-*/   a cached overlay layer (cachedlayers.go)
//	.snapfreeze-base-HEX        the base of a snapshot that the store's owner may not read (baselinks.go)
//	.snapfreeze-damaged-*       the backup of a damaged snapshot or file (repair.go)
//
// There are two kinds of lock. Names in the store change only under its exclusive lock, which is held briefly.
// A command that reads a snapshot holds a shared lock on it, and a locked snapshot is not deleted.
// Temporary entries are locked until their process exits, so that a later process can identify stale entries.
//
// Files are synced only with Options.Durable. Every read verifies them, so a loss in a power failure is detected.
package store

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// Store is an open store. It is safe for concurrent use, and any number of processes may open one directory.
type Store struct {
	Root *disk.Root

	lockScope string
	// createdDirs lists the directories that Create made, and removeCreatedDirs removes those that are empty.
	createdDirs       []string
	removeCreatedDirs func()
	// hashes records the inodes that were verified through this Store.
	hashes disk.HashCache

	// unpublishedCount is the number of trees that may have added objects and were not published.
	unpublishedCount atomic.Int64

	mutex sync.Mutex
	// objects is nil until the first use.
	objects        *objectDir
	objectDirNames []string
	// tempDirs contains the directories that Close deletes, and locked contains the directories that Close unlocks.
	tempDirs, locked []*disk.Root
	// pinDir, if set, is the temporary directory that contains the pin list.
	pinDir *disk.Root
}

// Open opens the store at path. jobs is the number of workers; 0 selects a default.
func Open(path string, jobs int) (*Store, error) {
	root, err := disk.Open(path, jobs)
	if err != nil {
		return nil, err
	}
	return &Store{Root: root, lockScope: computeLockScope(root.Stat.Device), removeCreatedDirs: func() {}}, nil
}

// Create opens a store for writing. It creates the directory at the resolved path if it is missing,
// and deletes the temporary files of killed captures.
func Create(ctx context.Context, path string, jobs int, worldReadable bool) (*Store, error) {
	createdDirs, removeCreatedDirs, err := disk.MakeDirs(path, 0o755)
	for _, dir := range createdDirs {
		if worldReadable && err == nil {
			err = os.Chmod(dir, 0o755) // Override the umask: a sandbox must be able to traverse it.
		}
	}
	var s *Store
	if err == nil {
		s, err = Open(path, jobs)
	}
	if err != nil {
		removeCreatedDirs()
		return nil, err
	}
	s.createdDirs, s.removeCreatedDirs = createdDirs, removeCreatedDirs
	s.removeStaleCaptures(ctx)
	return s, nil
}

// IsStoreDir reports whether the directory at path, which contains names, is a store.
func IsStoreDir(ctx context.Context, path string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return !snapshot.ParseDirName(name).IsZero() && snapshot.ClassifyPath(ctx, filepath.Join(path, name)).HasManifest
	})
}

// GetSnapshotPath returns the path of the snapshot with this digest, whether or not it exists.
func (s *Store) GetSnapshotPath(digest manifest.Digest) string { return s.Root.Abs(digest.Hex()) }

// CreateTempDir returns a new empty directory, which Close deletes unless RemoveTempDir has deleted it.
func (s *Store) CreateTempDir(ctx context.Context) (*disk.Root, error) {
	dir, err := s.Root.Dir().CreateLockedTempDir(ctx, s.newTempName(capturePrefix))
	if err != nil {
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.tempDirs = append(s.tempDirs, dir)
	return dir, nil
}

// RemoveTempDir deletes and closes a result of CreateTempDir. It reports false if dir was already removed or published.
func (s *Store) RemoveTempDir(ctx context.Context, dir *disk.Root) bool {
	if !s.untrackTempDir(dir) {
		return false
	}
	_ = s.Root.Dir().RemoveAll(context.WithoutCancel(ctx), filepath.Base(dir.Path)) // On failure a later capture retries.
	dir.Close()
	return true
}

// untrackTempDir removes dir from s.tempDirs, and reports whether it was there.
func (s *Store) untrackTempDir(dir *disk.Root) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	index := slices.Index(s.tempDirs, dir)
	if index >= 0 {
		s.tempDirs = slices.Delete(s.tempDirs, index, index+1)
	}
	return index >= 0
}

// Close releases the store's locks. It deletes the temporary directories, the objects that
// only they referenced, and a store that Create made and that is still empty.
func (s *Store) Close(ctx context.Context) {
	for _, dir := range slices.Clone(s.tempDirs) {
		s.RemoveTempDir(ctx, dir)
	}
	if s.objects != nil && s.objects.root != nil {
		if s.unpublishedCount.Load() > 0 {
			_ = s.FreeObjects(context.WithoutCancel(ctx)) // On failure prune frees the objects.
		} else if len(s.locked) == 0 {
			removeUnusedIndexes(context.WithoutCancel(ctx), s.Root)
		}
		s.objects.root.Close()
	}
	for _, root := range s.locked {
		root.Close()
	}
	s.Root.Close()
	s.removeCreatedDirs()
}
