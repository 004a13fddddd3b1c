//go:build linux && (amd64 || arm64)

package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// On these platforms the kernel takes an offset in one register, and its struct stat has the layout of unix.Stat_t.

func (d FD) fstat(raw *unix.Stat_t) error {
	_, err := d.invokeSyscall(unix.SYS_FSTAT, unsafe.Pointer(raw), 0, 0, nil)
	return err
}

func (d FD) pread(buffer []byte, offset int64) (int, error) {
	start := unsafe.Pointer(unsafe.SliceData(buffer))
	n, err := d.invokeSyscall(unix.SYS_PREAD64, start, uintptr(len(buffer)), uintptr(offset), nil)
	return int(n), err
}
