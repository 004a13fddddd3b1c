package stage

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// swapper executes steps once the new copies exist, at their own paths, in a temporary directory of DEST.
type swapper struct {
	root     *disk.Root
	tempName string
	// canChmod permits restoring the owner's write bit on a directory.
	canChmod bool
	mtimeOf  func(path string, expected *model.Entry) time.Time
}

// withBothDirs calls use with the directory at path in DEST, and its counterpart in the temporary directory.
func (s *swapper) withBothDirs(path string, use func(existing, temp *disk.Dir) error) error {
	existing, err := s.root.OpenDir(path)
	if err != nil {
		return err
	}
	defer existing.Close()
	temp, err := s.root.OpenDir(relpath.Join(s.tempName, path))
	if err != nil {
		return err
	}
	defer temp.Close()
	if s.canChmod {
		if err := existing.MakeWritable(); err != nil {
			return err
		}
	}
	return use(existing, temp)
}

// checkWritable fails, before anything changes, if a step inside dir needs a directory that is not writable.
func (s *swapper) checkWritable(dir string, steps []step) (err error) {
	for _, next := range steps {
		if path := relpath.Join(dir, next.name); next.action == actionDescend {
			err = s.checkWritable(path, next.children)
		} else if !s.canChmod && next.action != actionKeep {
			err = disk.CheckWritable(s.root.Abs(path))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// finishSubdirs executes the steps below the subdirectories of path. No directory is open meanwhile,
// so the number of descriptors does not grow with depth.
func (s *swapper) finishSubdirs(ctx context.Context, path string, steps []step) (err error) {
	for _, next := range steps {
		switch next.action {
		case actionDescend:
			err = s.updateDir(ctx, relpath.Join(path, next.name), next.expected, next.children)
		case actionRecreate:
			err = s.moveKeptEntries(ctx, relpath.Join(path, next.name), next.expected, next.children)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// updateDir executes the steps inside the existing directory at path.
func (s *swapper) updateDir(ctx context.Context, path string, expected *model.Entry, steps []step) error {
	if err := s.finishSubdirs(ctx, path, steps); err != nil {
		return err
	}
	return s.withBothDirs(path, func(existing, temp *disk.Dir) error {
		var dirs, others []string
		for _, next := range steps {
			if next.action == actionKeep || next.action == actionDescend {
				continue
			}
			if next.actual != nil {
				if err := existing.RemoveAll(ctx, next.name); err != nil {
					return err
				}
			}
			if next.expected.IsDir() {
				dirs = append(dirs, next.name)
			} else if next.expected != nil {
				others = append(others, next.name)
			}
		}
		// Move directories first, in the order of a new copy: some filesystems list entries in creation order.
		for _, name := range append(dirs, others...) {
			if err := moveEntry(temp, existing, name); err != nil {
				return err
			}
		}
		// Only a directory's owner can set its times, and ModeAdd may write to another user's directory.
		if err := existing.FD.SetTimes(futureAtime, s.mtimeOf(path, expected)); !errors.Is(err, syscall.EPERM) {
			return existing.WrapError("set the mtime of", "", err)
		}
		return nil
	})
}

// moveKeptEntries moves the kept entries of the directory at path into its new copy.
func (s *swapper) moveKeptEntries(ctx context.Context, path string, expected *model.Entry, steps []step) error {
	if err := s.finishSubdirs(ctx, path, steps); err != nil {
		return err
	}
	return s.withBothDirs(path, func(existing, temp *disk.Dir) error {
		for _, next := range steps {
			if next.action == actionKeep {
				if err := moveEntry(existing, temp, next.name); err != nil {
					return err
				}
			}
		}
		return temp.WrapError("set the mtime of", "", temp.FD.SetTimes(futureAtime, s.mtimeOf(path, expected)))
	})
}

func moveEntry(from, to *disk.Dir, name string) error {
	return to.WrapError("move", name, from.RetryWithFlagsCleared("", func() error { return from.FD.RenameNew(name, to.FD, name) }))
}

// deleteObsoleteEntries deletes the entries that steps delete or replace, and creates nothing.
func (s *swapper) deleteObsoleteEntries(ctx context.Context, steps []step) error {
	for _, obsolete := range listObsoleteEntries("", steps) {
		err := s.root.WithParent(obsolete.path, func(parent *disk.Dir, name string) error {
			if err := parent.MakeWritable(); err != nil {
				return err
			}
			return parent.RemoveAll(ctx, name)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
