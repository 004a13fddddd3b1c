package sys

import (
	"bytes"
	"encoding/binary"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ReportsMounts reports whether StatAt and StatDir set MountRoot (Linux 5.8 and later).
var ReportsMounts = sync.OnceValue(func() bool {
	var raw unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, "/", 0, unix.STATX_TYPE, &raw)
	return err == nil && raw.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0
})

// StatAt returns the status of name, without following it.
func (d FD) StatAt(name string) (Stat, error) {
	if !ReportsMounts() {
		return d.fstatat(name)
	}
	return d.statx(name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT)
}

// StatDir is like Stat, but also reports whether d is the root of a mount.
func (d FD) StatDir() (Stat, error) {
	if !ReportsMounts() {
		return d.Stat()
	}
	return d.statx("", unix.AT_EMPTY_PATH)
}

func (d FD) statx(name string, flags int) (Stat, error) {
	var buffer cName
	var raw unix.Statx_t
	_, err := d.invokeSyscall(unix.SYS_STATX, buffer.encode(name), uintptr(flags), unix.STATX_BASIC_STATS, unsafe.Pointer(&raw))
	if err != nil {
		return Stat{}, err
	}
	return Stat{
		Inode: raw.Ino, Device: uint32(unix.Mkdev(raw.Dev_major, raw.Dev_minor)), Links: raw.Nlink,
		Size: int64(raw.Size), Blocks: int64(raw.Blocks),
		Mtime: raw.Mtime.Sec*1e9 + int64(raw.Mtime.Nsec), Ctime: raw.Ctime.Sec*1e9 + int64(raw.Ctime.Nsec),
		Atime: raw.Atime.Sec*1e9 + int64(raw.Atime.Nsec),
		UID:   raw.Uid, GID: raw.Gid, Mode: raw.Mode & 0o7777, Type: Type(raw.Mode >> 12),
		Sparse: raw.Blocks*512 < raw.Size, MountRoot: raw.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
	}, nil
}

// ReadFileClock returns a lower bound, in nanoseconds, for the timestamps of later changes to local files, or 0.
// A filesystem with a resolution of one second rounds its timestamps down.
func ReadFileClock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
	return now.Nano()
}

// Offsets in the kernel's linux_dirent64.
const (
	direntLength = 16
	direntType   = 18
	direntName   = 19
)

// List calls the callback each for every entry of the newly opened directory d, until each returns false.
// The name is valid during the call only, and the type may be TypeUnknown.
func (d FD) List(buffer []byte, each func(name []byte, kind Type) bool) error {
	for {
		n, err := d.invokeSyscall(unix.SYS_GETDENTS64, unsafe.Pointer(&buffer[0]), uintptr(len(buffer)), 0, nil)
		if err != nil || n == 0 {
			return err
		}
		for records := buffer[:n]; len(records) > 0; {
			record := records[:binary.NativeEndian.Uint16(records[direntLength:])]
			records = records[len(record):]
			name := record[direntName:]
			name = name[:bytes.IndexByte(name, 0)]
			if string(name) != "." && string(name) != ".." && !each(name, Type(record[direntType])) {
				return nil
			}
		}
	}
}
