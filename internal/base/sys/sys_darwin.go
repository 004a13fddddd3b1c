package sys

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const searchOnly = 0

func (d FD) openat(name string, flags int, mode uint32) (FD, error) {
	var fd int
	err := retryOnEINTR(func() (err error) { fd, err = unix.Openat(int(d), name, flags, mode); return err })
	return FD(fd), err
}

// OpenDir opens the directory at a clean path below d, and fails at any symlink.
func (d FD) OpenDir(path string) (FD, error) { return d.OpenDirNoSymlinks(path) }

// StatAt returns the status of name, without following it.
func (d FD) StatAt(name string) (Stat, error) { return d.fstatat(name) }

// StatDir returns the status of the open directory.
func (d FD) StatDir() (Stat, error) { return d.Stat() }

// List calls the callback each for every entry of the newly opened directory d, until each returns false.
// It keeps one stream open, since x/sys's ReadDirent starts from the first entry on each call.
func (d FD) List(_ []byte, each func(name []byte, kind Type) bool) error {
	copied, err := unix.FcntlInt(uintptr(d), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(copied), "")
	defer dir.Close()
	for {
		names, err := dir.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if !each([]byte(name), TypeUnknown) {
				return nil
			}
		}
	}
}

// ChmodDir sets the mode of the directory name, even if its owner cannot open it.
func (d FD) ChmodDir(name string, mode uint16) error {
	return retryOnEINTR(func() error { return unix.Fchmodat(int(d), name, uint32(mode), unix.AT_SYMLINK_NOFOLLOW) })
}

// ChownLink sets the owner of the symlink name.
func (d FD) ChownLink(name string, uid, gid int) error {
	return retryOnEINTR(func() error { return unix.Fchownat(int(d), name, uid, gid, unix.AT_SYMLINK_NOFOLLOW) })
}

func (d FD) renameExclusive(name string, to FD, newName string) error {
	return unix.RenameatxNp(int(d), name, int(to), newName, unix.RENAME_EXCL)
}

// SyncFilesystem flushes every filesystem, since macOS cannot flush a single filesystem.
func (FD) SyncFilesystem() error { return unix.Sync() }

// OpenFile opens name for reading. The caller must check its type before reading.
func (d FD) OpenFile(name string) (FD, error) { return d.openat(name, fileFlags, 0) }

// Chmod sets the open file's mode.
func (d FD) Chmod(mode uint16) error {
	return retryOnEINTR(func() error { return unix.Fchmod(int(d), uint32(mode)) })
}

// TryLock acquires an exclusive advisory lock until Close. It returns false if another descriptor holds the lock.
func (d FD) TryLock() (bool, error) { return d.flock(unix.LOCK_EX) }

// TryLockShared acquires a shared lock until Close. On macOS it also conflicts with TryLock.
func (d FD) TryLockShared() (bool, error) { return d.flock(unix.LOCK_SH) }

// TryLockExclusive acquires the exclusive lock that conflicts with TryLockShared.
func (d FD) TryLockExclusive() (bool, error) { return d.flock(unix.LOCK_EX) }

func (d FD) flock(kind int) (bool, error) {
	err := retryOnEINTR(func() error { return unix.Flock(int(d), kind|unix.LOCK_NB) })
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}
