package sys

import (
	"errors"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file contains the system calls that are made for every file, whose overhead is measurable.
// Unlike x/sys's wrappers, they allocate nothing.

// invokeSyscall makes a system call on d. Pointer arguments are converted to uintptr only in the call expression, so they may
// point to the stack.
//
// Only the first attempt bypasses the scheduler. The runtime sends a preemption signal to a long-running thread, and each
// signal aborts a request to a slow FUSE mount, so raw retries would never finish.
func (d FD) invokeSyscall(number uintptr, second unsafe.Pointer, third, fourth uintptr, fifth unsafe.Pointer) (uintptr, error) {
	for raw := useDirectCalls.Load(); ; raw = false {
		var result uintptr
		var errno syscall.Errno
		if raw {
			result, _, errno = syscall.RawSyscall6(number, uintptr(d), uintptr(second), third, fourth, uintptr(fifth),
				0)
		} else {
			result, _, errno = syscall.Syscall6(number, uintptr(d), uintptr(second), third, fourth, uintptr(fifth), 0)
		}
		if errno == 0 {
			return result, nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// invokeIntegerSyscall is like invokeSyscall, but accepts only integer arguments.
func (d FD) invokeIntegerSyscall(number, second, third uintptr) error {
	for raw := useDirectCalls.Load(); ; raw = false {
		var errno syscall.Errno
		if raw {
			_, _, errno = syscall.RawSyscall6(number, uintptr(d), second, third, 0, 0, 0)
		} else {
			_, _, errno = syscall.Syscall6(number, uintptr(d), second, third, 0, 0, 0)
		}
		if errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}

// cName is a buffer for a NUL-terminated file name.
type cName [unix.NAME_MAX + 1]byte

// encode writes name as a C string to c, which must be zeroed. If name contains a NUL it returns nil, which the kernel rejects.
func (c *cName) encode(name string) unsafe.Pointer {
	terminated := c[:]
	if len(name) >= len(c) {
		terminated = make([]byte, len(name)+1)
	}
	for i := range len(name) {
		if name[i] == 0 {
			return nil
		}
		terminated[i] = name[i]
	}
	return unsafe.Pointer(&terminated[0])
}

func (d FD) openat(name string, flags int, mode uint32) (FD, error) {
	var buffer cName
	fd, err := d.invokeSyscall(unix.SYS_OPENAT, buffer.encode(name), uintptr(flags|unix.O_LARGEFILE), uintptr(mode), nil)
	if err != nil {
		return NoFD, err
	}
	return FD(fd), nil
}

// isNoAtimeDenied is set once O_NOATIME has failed on another owner's file.
var isNoAtimeDenied atomic.Bool

// getNoAtimeFlag returns O_NOATIME, which avoids a journal write for each file, unless it was denied before.
func getNoAtimeFlag() int {
	if isNoAtimeDenied.Load() {
		return 0
	}
	return unix.O_NOATIME
}

// shouldRetryWithAtime reports whether an open with flags that failed with err should be retried without O_NOATIME.
func shouldRetryWithAtime(flags int, err error) bool {
	if flags&unix.O_NOATIME == 0 || !errors.Is(err, unix.EPERM) {
		return false
	}
	isNoAtimeDenied.Store(true)
	return true
}

// OpenFile opens name for reading. The caller must check its type before reading.
func (d FD) OpenFile(name string) (FD, error) {
	flags := fileFlags | getNoAtimeFlag()
	fd, err := d.openat(name, flags, 0)
	if err != nil && shouldRetryWithAtime(flags, err) {
		return d.openat(name, fileFlags, 0)
	}
	return fd, err
}

// Chmod sets the open file's mode.
func (d FD) Chmod(mode uint16) error {
	return d.invokeIntegerSyscall(unix.SYS_FCHMOD, uintptr(mode), 0)
}
