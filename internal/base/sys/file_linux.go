package sys

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Clone makes d share source's blocks, on filesystems that have reflinks.
func (d FD) Clone(source FD) error {
	return retryOnEINTR(func() error { return unix.IoctlFileClone(int(d), int(source)) })
}

// HasCapabilities reports whether executing the file grants capabilities.
func (d FD) HasCapabilities() (bool, error) {
	err := retryOnEINTR(func() error { _, err := unix.Fgetxattr(int(d), "security.capability", nil); return err })
	switch {
	case errors.Is(err, unix.ENODATA), errors.Is(err, errors.ErrUnsupported):
		return false, nil
	case errors.Is(err, unix.EOVERFLOW): // The capabilities belong to the root user of another user namespace.
		return true, nil
	}
	return err == nil, err
}

// SyncFilesystem flushes the filesystem that contains d.
func (d FD) SyncFilesystem() error { return retryOnEINTR(func() error { return unix.Syncfs(int(d)) }) }

// SetPipeSize sets a pipe's capacity to 1 MiB, which reduces context switches. It has no effect on any other file.
func SetPipeSize(file *os.File) {
	if connection, err := file.SyscallConn(); err == nil {
		_ = connection.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}

// PunchHole deallocates size bytes at offset, if the filesystem supports that.
func (d FD) PunchHole(offset, size int64) {
	_ = unix.Fallocate(int(d), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
}
