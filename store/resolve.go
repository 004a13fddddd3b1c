package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/tree"
)

// Resolver translates the names of a lock file into the paths of a store's snapshots. It is safe for concurrent use.
type Resolver struct {
	storePath, lockPath string
	lock                lockfile.Lock
	// lockErr is set if the lock file does not exist yet. It is returned only when a name is resolved.
	lockErr error
}

// NewResolver reads the lock file at lockPath, which may be "" for none, for the store at storePath.
func NewResolver(ctx context.Context, storePath, lockPath string) (*Resolver, error) {
	storePath, err := disk.ResolvePath(storePath)
	if err != nil {
		return nil, err
	}
	r := &Resolver{storePath: storePath, lockPath: lockPath}
	if lockPath != "" {
		r.lock, r.lockErr = lockfile.Load(ctx, lockPath)
	}
	if r.lockErr != nil && !errors.Is(r.lockErr, fs.ErrNotExist) {
		return nil, r.lockErr
	}
	return r, nil
}

// Resolve returns the path of the snapshot that argument identifies: a name in the lock file,
// or else the digest or the path of a snapshot in the store.
//
// Any other argument is an error that matches fs.ErrInvalid. It is never interpreted as a directory, since the directory
// with a task's name contains its solution. If a name's snapshot is missing from the store, the error matches fs.ErrNotExist.
func (r *Resolver) Resolve(argument string) (string, error) {
	store := snapshot.Store{Path: r.storePath}
	if pinned, found := r.lock.Lookup(argument); found {
		if parsed := r.parseStoredDigest(argument); !parsed.IsZero() && parsed.Sum != pinned.Sum {
			return "", usage.Errorf("%q is ambiguous: it parses as a digest, but %s defines it as the name of %s; "+
				"rename that line",
				argument, r.lockPath, pinned)
		}
		if _, err := os.Lstat(store.GetSnapshotPath(pinned)); err != nil {
			return "", fmt.Errorf("the snapshot %q of %s is not in the store; add it with lock, capture or store import: %w",
				argument, r.lockPath, err)
		}
		return store.GetSnapshotPath(pinned), nil
	}
	if parsed := r.parseStoredDigest(argument); !parsed.IsZero() {
		if _, err := os.Lstat(store.GetSnapshotPath(parsed)); !errors.Is(err, fs.ErrNotExist) {
			return store.GetSnapshotPath(parsed), err
		}
	}
	switch {
	case r.lockErr != nil:
		return "", r.lockErr
	case r.lockPath == "":
		return "", usage.Errorf("%q is not a snapshot in the store %s; a name needs --lock", argument, r.storePath)
	}
	hint := ""
	if similar, found := usage.FindSimilar(argument, r.lock.ListNames()); found {
		hint = fmt.Sprintf("; did you mean %q?", similar)
	}
	return "", usage.Errorf("%q is neither a name in %s nor a snapshot in the store %s%s", argument, r.lockPath, r.storePath, hint)
}

// parseStoredDigest returns the digest in argument, which is a digest or a path directly in the store. Otherwise it returns zero.
func (r *Resolver) parseStoredDigest(argument string) tree.Digest {
	if parsed, err := tree.ParseDigest(argument); err == nil {
		return parsed
	}
	path, err := disk.ResolvePath(argument)
	if err != nil {
		return tree.Digest{}
	}
	parent, parentErr := os.Stat(filepath.Dir(path))
	store, storeErr := os.Stat(r.storePath)
	if parentErr != nil || storeErr != nil || !os.SameFile(parent, store) {
		return tree.Digest{}
	}
	return snapshot.ParseDirName(path)
}
