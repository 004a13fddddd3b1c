package freeze

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// immutableAction specifies how a modeChange modifies the immutable flag.
type immutableAction uint8

const (
	keepImmutable immutableAction = iota
	setImmutable
	clearImmutable
)

// modeChange sets new modes on a scanned tree, and can roll them back.
// The entries keep the modes from the scan.
type modeChange struct {
	root            *disk.Root
	rootEntry       *model.Entry
	getTargetMode   func(*model.Entry) uint16
	immutableAction immutableAction

	mutex sync.Mutex
	// toggled contains the inodes whose immutable flag differs from the original.
	toggled map[inode]bool
}

// inode includes the device, since the subvolumes of one btrfs mount reuse inode numbers.
type inode struct {
	device uint32
	number uint64
}

func getInode(stat sys.Stat) inode { return inode{stat.Device, stat.Inode} }

// applyMode changes the open file or directory, and reports whether anything changed.
func (c *modeChange) applyMode(fd sys.FD, entry *model.Entry, current sys.Stat) (changed bool, err error) {
	makeImmutable := c.immutableAction == setImmutable
	if mode := c.getTargetMode(entry); current.Mode != mode {
		changed, err = true, fd.Chmod(mode)
		if err != nil && errors.Is(err, syscall.EPERM) {
			if wasCleared, flagErr := c.toggleImmutable(fd, current, false); wasCleared {
				makeImmutable, err = c.immutableAction != clearImmutable, fd.Chmod(mode)
			} else if errors.Is(flagErr, syscall.EPERM) {
				err = fmt.Errorf("the immutable flag is set, and only root can clear it: %w", err)
			}
		}
	}
	if makeImmutable && err == nil {
		var set bool
		set, err = c.toggleImmutable(fd, current, true)
		changed, err = changed || set, wrapImmutableError(err)
	}
	return changed, err
}

func (c *modeChange) toggleImmutable(fd sys.FD, stat sys.Stat, on bool) (bool, error) {
	changed, err := fd.SetImmutable(on)
	if changed {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		if c.toggled == nil {
			c.toggled = map[inode]bool{}
		}
		c.toggled[getInode(stat)] = !c.toggled[getInode(stat)]
	}
	return changed, err
}

// checkImmutableSupport returns an error unless this process can set the immutable flag on root.
func checkImmutableSupport(root *disk.Root) error {
	changed, err := root.FD.SetImmutable(true)
	if changed {
		_, err = root.FD.SetImmutable(false)
	}
	return root.WrapError("chattr", "", wrapImmutableError(err))
}

func wrapImmutableError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot set the immutable flag, which needs CAP_LINUX_IMMUTABLE and a filesystem that has it: %w",
		err)
}

// forEachFile opens the files for which filter is true, checks that each is unchanged since the scan, and calls visit.
// A change through one hard link updates the ctime of all links, so a file's other links are visited after its first link.
func (c *modeChange) forEachFile(ctx context.Context, filter func(*model.Entry) bool,
	visit func(*pool.Worker, *disk.Dir, disk.File, *model.Entry) error,
) error {
	firstByStamp, firstLinks := map[model.Stamp]*model.Entry{}, map[*model.Entry]*model.Entry{}
	for cursor := range c.rootEntry.All() {
		if cursor.Kind != model.File || cursor.Stamp.Links < 2 {
			continue
		}
		if first := firstByStamp[cursor.Stamp]; first != nil {
			firstLinks[cursor.Entry] = first
		} else {
			firstByStamp[cursor.Stamp] = cursor.Entry
		}
	}
	visitFiles := func(laterLinks bool) error {
		return c.root.Visit(ctx, c.rootEntry, disk.Pass{
			UnsharedFDTable: true,
			Only: func(entry *model.Entry) bool {
				isLaterLink := entry.Stamp.Links > 1 && firstLinks[entry] != nil
				return entry.Kind == model.File && isLaterLink == laterLinks && filter(entry)
			},
			Each: func(w *pool.Worker, d *disk.Dir, entry *model.Entry) error {
				file, err := d.Open(entry.Name)
				if err != nil {
					return err
				}
				defer file.Close()
				if first := firstLinks[entry]; first != nil && disk.IsUnchanged(first, file.Stat) {
					entry.Stamp, entry.Sum, entry.Hashed = first.Stamp, first.Sum, first.Hashed
					return nil
				}
				// On overlayfs, the copy-up of the first link may have separated it from the others.
				if !disk.IsUnchanged(entry, file.Stat) {
					return file.WrapError("open", model.ErrChanged)
				}
				return visit(w, d, file, entry)
			},
		})
	}
	if err := visitFiles(false); err != nil || len(firstLinks) == 0 {
		return err
	}
	return visitFiles(true)
}

// applyFileMode calls applyMode on file, which forEachFile opened, and verifies the resulting mode.
func (c *modeChange) applyFileMode(file *disk.File, entry *model.Entry) error {
	changed, err := c.applyMode(file.FD, entry, file.Stat)
	if err != nil || !changed {
		return file.WrapError("chmod", err)
	}
	if err := file.RefreshStamp(entry); err != nil {
		return err
	}
	if file.Stat.Mode != c.getTargetMode(entry) {
		return file.WrapError("chmod", disk.ErrModeIgnored)
	}
	return nil
}

// applyDirMode calls applyAndStatDir on d, and discards the stat.
func (c *modeChange) applyDirMode(d *disk.Dir) error {
	_, err := c.applyAndStatDir(d)
	return err
}

// applyAndStatDir calls applyMode on the directory d, and returns the updated stat of d.
func (c *modeChange) applyAndStatDir(d *disk.Dir) (sys.Stat, error) {
	stat := d.Stat
	changed, err := c.applyMode(d.FD, d.Entry, d.Stat)
	if changed && err == nil {
		stat, err = d.FD.Stat()
		if err == nil && stat.Mode != c.getTargetMode(d.Entry) {
			err = disk.ErrModeIgnored
		}
	}
	return stat, d.WrapError("chmod", "", err)
}

// rollBack restores the original modes and flags, even after an interrupt, and joins its own errors to cause.
func (c *modeChange) rollBack(ctx context.Context, cause error) error {
	var failures disk.ErrorCollector
	addError := func(err error) {
		// An entry that another process moved or replaced is unreachable, and an entry that cannot be opened was never changed.
		if !errors.Is(err, model.ErrChanged) && !errors.Is(err, syscall.EACCES) {
			failures.Append(err)
		}
	}
	addError(c.root.Visit(context.WithoutCancel(ctx), c.rootEntry, disk.Pass{
		Unreadable: func(_ *model.Entry, err error) { addError(err) },
		Enter: func(_ *pool.Worker, d *disk.Dir) error {
			addError(d.WrapError("restore the mode of", "", c.restoreMode(d.FD, d.Entry, d.Stat)))
			return nil
		},
		Only: func(entry *model.Entry) bool { return entry.Kind == model.File },
		Each: func(_ *pool.Worker, d *disk.Dir, entry *model.Entry) error {
			file, err := d.Open(entry.Name)
			if err == nil {
				err = file.WrapError("restore the mode of", c.restoreMode(file.FD, entry, file.Stat))
				file.Close()
			}
			addError(err)
			return nil
		},
	}))
	err := failures.Err()
	switch {
	case err == nil:
		return cause
	case cause == nil:
		return err
	}
	// Do not wrap cause: with modes left changed, the result must not match a violation or an interrupt.
	return errors.Join(errors.New(cause.Error()), err)
}

func (c *modeChange) restoreMode(fd sys.FD, entry *model.Entry, current sys.Stat) error {
	if !disk.IsSameInode(entry, current) {
		return nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	toggled := c.toggled[getInode(current)]
	if !toggled && (current.Mode == entry.Mode || current.Mode != c.getTargetMode(entry)) {
		return nil
	}
	delete(c.toggled, getInode(current))
	wasCleared, _ := fd.SetImmutable(false)
	err := fd.Chmod(entry.Mode)
	if wasCleared != toggled {
		_, flagErr := fd.SetImmutable(true)
		err = errors.Join(err, flagErr)
	}
	return err
}
