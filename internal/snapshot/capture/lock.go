package capture

import (
	"context"
	"errors"
	"io/fs"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// Lock is the line of a lock file that pins a capture. An empty Name disables pinning.
type Lock struct {
	Path, Name string
	// Update permits replacing an existing line whose digest differs.
	Update bool
}

func (l Lock) validate() error {
	switch {
	case l.Name != "" && l.Path == "":
		return usage.Errorf("--name requires --lock")
	case l.Update && l.Name == "":
		return usage.Errorf("--update requires --lock and --name")
	case l.Name != "":
		return lockfile.CheckName(l.Name)
	}
	return nil
}

// readPin returns the digest that the lock file requires. If there is no such digest, the file must be writable.
func (l Lock) readPin(ctx context.Context) (manifest.Digest, error) {
	if l.Name == "" {
		return manifest.Digest{}, nil
	}
	lock, err := lockfile.Load(ctx, l.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return manifest.Digest{}, err
	}
	if pinned, found := lock.Lookup(l.Name); found && !l.Update {
		return pinned, nil
	}
	if err := snapshot.CheckOutput(ctx, l.Path); err != nil {
		return manifest.Digest{}, err
	}
	resolved, err := new(disk.Root).ResolveOutputPath(l.Path)
	if err != nil {
		return manifest.Digest{}, err
	}
	return manifest.Digest{}, disk.CheckWritable(resolved)
}

func (j *job) requireLockedDigest(ctx context.Context, pinned manifest.Digest, result *Result) error {
	return j.requirePin(ctx, pinned, result,
		text.QuoteName(j.Lock.Path)+" pins "+text.QuoteName(j.Lock.Name)+" to other content; if the change is intended, add --update")
}

// addLockLine reads the lock file again, since a concurrent capture may have added the name.
func (j *job) addLockLine(ctx context.Context, result *Result) error {
	pinned, err := j.Lock.readPin(ctx)
	if err != nil {
		return err
	}
	if j.Lock.Name == "" || !pinned.IsZero() { // In these cases the lock file need not be writable.
		return j.requireLockedDigest(ctx, pinned, result)
	}
	return lockfile.Update(ctx, j.Lock.Path, func(lock lockfile.Lock) error {
		if pinned, found := lock.Lookup(j.Lock.Name); found && !j.Lock.Update {
			return j.requireLockedDigest(ctx, pinned, result)
		}
		lock.Set(j.Lock.Name, result.Digest)
		return nil
	})
}
