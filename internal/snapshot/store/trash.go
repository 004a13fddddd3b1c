package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// trashPrefix starts the name of an entry that is being deleted. After a kill, the next prune deletes it.
const trashPrefix = disk.TempPrefix + "prune-"

// Trash deletes entries of a store in two steps, so that a partially deleted entry is never visible:
// a rename under the store's lock, and the slow deletion after it.
type Trash struct {
	store *Store
	names []string
}

// NewTrash returns an empty Trash.
func (s *Store) NewTrash() *Trash { return &Trash{store: s} }

// Add renames the entry name. A missing entry is not an error. The store must be locked.
func (t *Trash) Add(ctx context.Context, name string) error {
	d, trashName := t.store.Root.Dir(), t.store.newTempName(trashPrefix)
	err := d.RetryWithFlagsCleared(name, func() error { return d.RenameFrozen(name, trashName) })
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, syscall.EXDEV):
		err = d.MoveRecursively(ctx, name, d, trashName)
	case err != nil:
		return d.WrapError("rename", name, err)
	}
	t.names = append(t.names, trashName)
	return err
}

// AddUnlessLocked calls Add for the directory name. It reports false if the directory is missing or has a shared lock.
func (t *Trash) AddUnlessLocked(ctx context.Context, name string) (isMoved bool, err error) {
	root, err := t.store.Root.OpenSubRoot(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer root.Close()
	if !root.TryLockExclusive() {
		return false, nil
	}
	err = t.Add(ctx, name)
	return err == nil, err
}

// Empty deletes the entries that Add has renamed.
func (t *Trash) Empty(ctx context.Context) (err error) {
	for _, name := range t.names {
		// ErrChanged means that another prune is deleting the same entry.
		if removeErr := t.store.Root.Dir().RemoveAll(ctx, name); !errors.Is(removeErr, model.ErrChanged) {
			err = errors.Join(err, removeErr)
		}
	}
	return err
}

// CanDelete reports whether this user may change the contents of the store's entry name.
func (s *Store) CanDelete(name string) bool {
	stat, err := s.Root.FD.StatAt(name)
	return err == nil && (os.Geteuid() == 0 || int(stat.UID) == os.Geteuid())
}

// ListNames returns the names of the store's entries, sorted.
func (s *Store) ListNames() ([]string, error) {
	names, err := s.Root.ListNames("")
	slices.Sort(names)
	return names, err
}

// IsLocked reports whether a process has a shared lock on the directory name, as each reader of a snapshot does.
func (s *Store) IsLocked(name string) bool {
	root, err := s.Root.OpenSubRoot(name)
	if err != nil {
		return false
	}
	defer root.Close()
	return !root.TryLockExclusive()
}
