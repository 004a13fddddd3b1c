//go:build linux || darwin

package sys

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Supported reports whether this platform supports trees on disk.
const Supported = true

// NonBlocking is the open flag that prevents a FIFO from blocking the caller.
const NonBlocking = unix.O_NONBLOCK

// WorkingDir is the process's current directory.
const WorkingDir FD = unix.AT_FDCWD

const (
	dirFlags  = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fileFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
)

func retryOnEINTR(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// OpenDirPath opens the directory at path. Only its parents may be symlinks.
func OpenDirPath(path string) (FD, error) {
	return WorkingDir.openat(path, dirFlags, 0)
}

// OpenDirNoSymlinks opens the directory at path one component at a time, and fails at
// any symlink. Unlike OpenDir it accepts absolute paths and "..".
func (d FD) OpenDirNoSymlinks(path string) (FD, error) {
	at := d
	for {
		name, rest, more := strings.Cut(path, "/")
		if name == "" {
			name = "/"
		}
		rest = strings.TrimLeft(rest, "/")
		more = more && rest != ""
		flags := dirFlags
		if more {
			flags |= searchOnly
		}
		next, err := at.openat(name, flags, 0)
		if at != d {
			_ = at.Close()
		}
		if err != nil || !more {
			return next, err
		}
		at, path = next, rest
	}
}

// Create creates the new file name, and opens it for reading and writing regardless of mode.
func (d FD) Create(name string, mode uint16) (FD, error) {
	return d.openat(name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW|unix.O_CLOEXEC, uint32(mode))
}

// Close closes the descriptor. It does not retry, because the descriptor is closed even after EINTR.
func (d FD) Close() error { return unix.Close(int(d)) }

// Stat returns the status of the open file.
func (d FD) Stat() (Stat, error) {
	var raw unix.Stat_t
	err := d.fstat(&raw)
	return convertStat(&raw), err
}

func (d FD) fstatat(name string) (Stat, error) {
	var raw unix.Stat_t
	err := retryOnEINTR(func() error { return unix.Fstatat(int(d), name, &raw, unix.AT_SYMLINK_NOFOLLOW) })
	return convertStat(&raw), err
}

func convertStat(raw *unix.Stat_t) Stat {
	return Stat{
		Inode: raw.Ino, Device: uint32(raw.Dev), Links: uint32(raw.Nlink), Size: raw.Size, Blocks: raw.Blocks,
		Mtime: raw.Mtim.Nano(), Ctime: raw.Ctim.Nano(), Atime: raw.Atim.Nano(), UID: raw.Uid, GID: raw.Gid,
		Mode: uint16(raw.Mode & 0o7777), Type: Type(raw.Mode >> 12), Sparse: raw.Blocks*512 < raw.Size,
	}
}

// Readlink returns the target of the symlink name, which must be shorter than buffer.
func (d FD) Readlink(name string, buffer []byte) (string, error) {
	var n int
	err := retryOnEINTR(func() (err error) { n, err = unix.Readlinkat(int(d), name, buffer); return err })
	if err != nil {
		return "", err
	}
	if n == len(buffer) {
		return "", unix.ENAMETOOLONG
	}
	return string(buffer[:n]), nil
}

// ReadAtLeast reads at offset until buffer contains minCount bytes or the file ends.
func (d FD) ReadAtLeast(buffer []byte, offset int64, minCount int) (int, error) {
	for done := 0; ; {
		n, err := d.pread(buffer[done:], offset+int64(done))
		if err != nil {
			return done, err
		}
		done += n
		if n == 0 || done >= minCount {
			return done, nil
		}
	}
}

// WriteAt writes all of data at offset.
func (d FD) WriteAt(data []byte, offset int64) error {
	for len(data) > 0 {
		n, err := unix.Pwrite(int(d), data, offset)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case n == 0:
			return io.ErrShortWrite
		}
		data, offset = data[n:], offset+int64(n)
	}
	return nil
}

// Truncate sets the file's size.
func (d FD) Truncate(size int64) error {
	return retryOnEINTR(func() error { return unix.Ftruncate(int(d), size) })
}

// Sync flushes the file to its device.
func (d FD) Sync() error { return retryOnEINTR(func() error { return unix.Fsync(int(d)) }) }

// Chown sets the open file's owner; an id of -1 is left unchanged.
func (d FD) Chown(uid, gid int) error {
	return retryOnEINTR(func() error { return unix.Fchown(int(d), uid, gid) })
}

// Mkdir creates the directory name.
func (d FD) Mkdir(name string, mode uint16) error {
	return retryOnEINTR(func() error { return unix.Mkdirat(int(d), name, uint32(mode)) })
}

// Symlink creates name as a symlink to target.
func (d FD) Symlink(target, name string) error {
	return retryOnEINTR(func() error { return unix.Symlinkat(target, int(d), name) })
}

// Unlink removes name, which is not a directory.
func (d FD) Unlink(name string) error {
	return retryOnEINTR(func() error { return unix.Unlinkat(int(d), name, 0) })
}

// Rmdir removes the empty directory name.
func (d FD) Rmdir(name string) error {
	return retryOnEINTR(func() error { return unix.Unlinkat(int(d), name, unix.AT_REMOVEDIR) })
}

// Rename moves name to newName in to, replacing a file or an empty directory there.
func (d FD) Rename(name string, to FD, newName string) error {
	return retryOnEINTR(func() error { return unix.Renameat(int(d), name, int(to), newName) })
}

// RenameNew is like Rename, but fails with EEXIST if newName exists.
func (d FD) RenameNew(name string, to FD, newName string) error {
	err := retryOnEINTR(func() error { return d.renameExclusive(name, to, newName) })
	if !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EPERM) {
		return err
	}
	// The kernel, a seccomp filter or the filesystem does not support the flag. An EPERM with another cause recurs in Rename.
	if _, err := to.StatAt(newName); err == nil {
		return unix.EEXIST
	} else if !errors.Is(err, unix.ENOENT) {
		return err
	}
	return d.Rename(name, to, newName)
}

// WaitForForks returns once the children that other goroutines are starting have called exec.
func WaitForForks() {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
}

// CheckWriteAccess returns an error if this process cannot create or delete entries in dir.
func CheckWriteAccess(dir string) error {
	return retryOnEINTR(func() error { return unix.Access(dir, unix.W_OK|unix.X_OK) })
}

// ReadResourceUsage returns the processor time that this process has used, and the blocks that it has read from a disk.
func ReadResourceUsage() (cpu time.Duration, blocks int64) {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // Getrusage cannot fail with these arguments.
	cpu = time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	return cpu, int64(usage.Inblock) //nolint:unconvert // 32 bits on some platforms.
}

// GetOpenFileLimit returns how many descriptors the process may open.
func GetOpenFileLimit() int {
	limit := syscall.Rlimit{Cur: 256}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, 1<<20))
}

// ListMountPoints lists the absolute path of every mount.
func ListMountPoints() ([]string, error) {
	mounts, err := mountinfo.GetMounts(nil)
	points := make([]string, len(mounts))
	for i, mount := range mounts {
		points[i] = mount.Mountpoint
	}
	return points, err
}
