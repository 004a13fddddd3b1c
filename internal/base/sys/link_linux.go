package sys

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// Link creates newName in to as a hard link to name. It follows no symlink in name's last component.
// A capture calls Link for every file, so Link does not allocate, and its first attempt may bypass the scheduler.
func (d FD) Link(name string, to FD, newName string) error {
	if UsesDirectCalls() {
		var nameBuffer, newNameBuffer cName
		oldPath, newPath := nameBuffer.encode(name), newNameBuffer.encode(newName)
		_, _, errno := syscall.RawSyscall6(unix.SYS_LINKAT, uintptr(d), uintptr(oldPath), uintptr(to), uintptr(newPath), 0, 0)
		if errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
	return retryOnEINTR(func() error { return unix.Linkat(int(d), name, int(to), newName, 0) })
}
