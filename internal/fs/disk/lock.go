package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// TempPrefix is the name prefix of every temporary or internal file that snapfreeze creates.
const TempPrefix = ".snapfreeze-"

// lockTimeout limits the wait for a lock, because any process that can open a directory can lock it.
const lockTimeout = time.Minute

// maxCreateAttempts bounds the retries while other processes use the same temporary name.
const maxCreateAttempts = 1000

var errRenamed = errors.New("the temporary name refers to another inode: " +
	"another process replaced it, or inode numbers are unstable on this filesystem")

// ErrLocked is returned when waiting for a lock times out.
var ErrLocked = errors.New("timed out after one minute waiting for another process to release its lock")

// Lock acquires the writer lock until the root is closed. It refreshes Stat, which the previous lock holder may have changed.
func (r *Root) Lock(ctx context.Context) error {
	err := waitForLock(ctx, r.FD.TryLock)
	if err == nil {
		r.Stat, err = r.FD.StatDir()
	}
	return r.WrapError("lock", "", err)
}

// WithLock calls use with the root directory, while it holds the same lock as Lock.
func (r *Root) WithLock(ctx context.Context, use func(d *Dir) error) error {
	d, err := r.OpenDir("")
	if err != nil {
		return err
	}
	defer d.Close()
	if err := waitForLock(ctx, d.FD.TryLock); err != nil {
		return d.WrapError("lock", "", err)
	}
	return use(d)
}

// LockShared acquires a shared lock, which blocks LockExclusive, until the root is closed. It is independent of Lock.
func (r *Root) LockShared(ctx context.Context) error {
	if err := waitForLock(ctx, r.FD.TryLockShared); err != nil {
		return r.WrapError("lock", "", err)
	}
	return r.CheckNotMoved()
}

// LockExclusive waits until no process holds the shared lock, and then blocks LockShared until the root is closed.
func (r *Root) LockExclusive(ctx context.Context) error {
	return r.WrapError("lock", "", waitForLock(ctx, r.FD.TryLockExclusive))
}

// TryLockExclusive is the non-blocking form of LockExclusive. It reports whether it acquired the lock.
func (r *Root) TryLockExclusive() bool {
	isLocked, err := r.FD.TryLockExclusive()
	return isLocked || isLockUnsupported(err)
}

// waitForLock polls, since a blocking lock call could not be interrupted. It succeeds if the filesystem does not support locks.
func waitForLock(ctx context.Context, try func() (bool, error)) error {
	deadline := time.Now().Add(lockTimeout)
	for delay := 200 * time.Microsecond; time.Now().Before(deadline); delay = min(2*delay, 20*time.Millisecond) {
		locked, err := try()
		if locked || isLockUnsupported(err) {
			return nil
		} else if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(delay + rand.N(delay)): // Jitter prevents repeated collisions between two processes.
		}
	}
	return ErrLocked
}

// isLockUnsupported reports whether err means that the filesystem, kernel or container has no such locks.
func isLockUnsupported(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOLCK) ||
		errors.Is(err, syscall.EINVAL) || errors.Is(err, fs.ErrPermission)
}

// FormatTempName returns the name of name's temporary sibling. The result is deterministic, so that a later process finds
// the stale entry of a killed process, and its length is independent of name.
func FormatTempName(name, purpose string) string {
	sum := content.HashBytes(model.SHA256, []byte(name))
	return fmt.Sprintf("%s%s-%x", TempPrefix, purpose, sum[:8])
}

// createLockedEntry creates name in dir with create, and returns the locked descriptor. If name exists, it waits for the lock
// holder, and calls discard if the entry still exists.
func createLockedEntry(ctx context.Context, dir sys.FD, name string, create func() (sys.FD, error),
	discard func() error,
) (sys.FD, error) {
	for range maxCreateAttempts {
		if err := ctx.Err(); err != nil {
			return sys.NoFD, err
		}
		fd, err := create()
		existed := errors.Is(err, fs.ErrExist)
		if existed {
			fd, err = dir.OpenFile(name)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
		}
		if err != nil {
			return sys.NoFD, err
		}
		err = waitForLock(ctx, fd.TryLock)
		if err == nil {
			err = checkSameInode(dir, name, fd)
		}
		if err == nil && !existed {
			return fd, nil
		} else if err == nil {
			err = discard()
		}
		_ = fd.Close()
		if err != nil && !errors.Is(err, errRenamed) {
			return sys.NoFD, err
		}
	}
	return sys.NoFD, errRenamed
}

// checkSameInode fails with errRenamed if name no longer refers to the open file fd.
func checkSameInode(dir sys.FD, name string, fd sys.FD) error {
	named, err := dir.StatAt(name)
	if errors.Is(err, fs.ErrNotExist) {
		return errRenamed
	} else if err != nil {
		return err
	}
	open, err := fd.Stat()
	if err == nil && !open.IsSameInode(named) {
		return errRenamed
	}
	return err
}

// CreateLockedTempDir creates the temporary directory name, locked until it is closed. It replaces a stale
// directory of that name.
func (d *Dir) CreateLockedTempDir(ctx context.Context, name string) (*Root, error) {
	fd, err := createLockedEntry(ctx, d.FD, name, func() (sys.FD, error) {
		if err := d.FD.Mkdir(name, 0o700); err != nil {
			return sys.NoFD, err
		}
		fd, err := d.FD.OpenDir(name)
		if errors.Is(err, fs.ErrNotExist) {
			err = fs.ErrExist // Another process deleted the directory as stale; retry.
		}
		return fd, err
	}, func() error { return d.RemoveAll(ctx, name) })
	if err != nil {
		return nil, d.WrapError("create a temporary directory in", "", err)
	}
	return newRoot(d.Root.Abs(relpath.Join(d.Path, name)), fd, d.Root.Jobs)
}

// errInUse is returned by RemoveStaleTemp for an entry whose process is still running.
var errInUse = errors.New("the temporary entry is in use by another process")

// RemoveStaleTemp deletes the temporary entry name once the process that created it has exited.
// It waits for that process only if wait is set.
func (d *Dir) RemoveStaleTemp(ctx context.Context, name string, wait bool) error {
	fd, err := d.FD.OpenFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return d.WrapError("open", name, err)
	}
	defer fd.Close()
	if wait {
		err = waitForLock(ctx, fd.TryLock)
	} else if locked, _ := fd.TryLock(); !locked {
		err = errInUse
	}
	if err == nil {
		err = checkSameInode(d.FD, name, fd)
	}
	if errors.Is(err, errRenamed) {
		return nil
	} else if err != nil {
		return d.WrapError("lock", name, err)
	}
	return d.RemoveAll(ctx, name)
}
