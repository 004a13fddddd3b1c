// Package store lists, verifies, prunes, exports and imports a directory of snapshots, which workspace.Capture writes.
//
// Any number of calls and commands, in any processes, may use one store concurrently. Errors are as in package audit.
package store

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	engine "github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/tree"
)

// Store is a directory of snapshots. It has no open descriptor, and is safe for concurrent use.
type Store struct{ path string }

// Open returns the store at path, which must exist. A directory that contains other entries but no snapshot is refused.
func Open(path string) (*Store, error) {
	dir, err := engine.Open(path, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close(context.Background())
	names, err := dir.Root.ListNames("")
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, disk.TempPrefix) })
	isSnapshotName := func(name string) bool {
		return !snapshot.ParseDirName(strings.TrimSuffix(name, snapshot.GetManifestPath(""))).IsZero()
	}
	if len(names) > 0 && !slices.ContainsFunc(names, isSnapshotName) {
		return nil, fmt.Errorf("open the store %s: the directory contains no snapshot, so it is not a store", path)
	}
	return &Store{dir.Root.Path}, nil
}

// GetSnapshotPath returns the path of the snapshot with this digest, whether or not it exists.
func (s *Store) GetSnapshotPath(digest tree.Digest) string {
	return filepath.Join(s.path, digest.Hex())
}

// Options are the settings of a Store's methods.
type Options struct {
	// Locks contains the paths of lock files, each of up to 64 MiB.
	Locks []string
	// Jobs is the number of workers; 0 selects a default.
	Jobs int
}
