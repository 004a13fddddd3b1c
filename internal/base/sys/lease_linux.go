package sys

import (
	"errors"

	"golang.org/x/sys/unix"
)

// HasWriter reports whether any process has the file open for writing. It takes a read lease,
// so a new writer blocks until Close. After an error the result is unknown.
func (d FD) HasWriter() (bool, error) {
	if !useDirectCalls.Load() {
		// The kernel sends a signal when a writer blocks.
		// A program that uses the library may handle SIGIO, while the Go runtime handles SIGURG.
		if err := d.invokeIntegerSyscall(unix.SYS_FCNTL, unix.F_SETSIG, uintptr(unix.SIGURG)); err != nil {
			return false, err
		}
	}
	err := d.invokeIntegerSyscall(unix.SYS_FCNTL, unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil || !errors.Is(err, unix.EAGAIN) {
		return false, err
	}
	var filesystem unix.Statfs_t
	if err := retryOnEINTR(func() error { return unix.Fstatfs(int(d), &filesystem) }); err != nil {
		return false, err
	}
	switch uint32(filesystem.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.SMB_SUPER_MAGIC:
		// These filesystems also return EAGAIN if the server has granted no delegation.
		return false, errors.ErrUnsupported
	}
	return true, nil
}

// DropLease releases the lease of HasWriter, which a forked copy of the descriptor would retain after Close.
func (d FD) DropLease() error {
	return d.invokeIntegerSyscall(unix.SYS_FCNTL, unix.F_SETLEASE, unix.F_UNLCK)
}
