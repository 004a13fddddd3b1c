package sys

import (
	"errors"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// searchOnly opens a directory that may be traversed but not listed.
const searchOnly = unix.O_PATH

// hasOpenat2 calls openat2 with an invalid size, for which a kernel that supports it returns EINVAL. Seccomp filters
// return EPERM or ENOSYS.
var hasOpenat2 = sync.OnceValue(func() bool {
	_, _, errno := unix.Syscall6(unix.SYS_OPENAT2, 0, 0, 0, 0, 0, 0)
	return errno == unix.EINVAL
})

const resolveBelow = unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS

// These are package variables, so that their addresses, unlike stack addresses, remain valid as uintptr values.
var (
	openDirHow        = unix.OpenHow{Flags: dirFlags, Resolve: resolveBelow}
	openDirNoAtimeHow = unix.OpenHow{Flags: dirFlags | unix.O_NOATIME, Resolve: resolveBelow}
)

// OpenDir opens the directory at a clean path below d, and fails at any symlink.
func (d FD) OpenDir(path string) (FD, error) {
	if !hasOpenat2() || len(path) >= unix.PathMax {
		return d.OpenDirNoSymlinks(path)
	}
	how := &openDirHow
	if getNoAtimeFlag() != 0 {
		how = &openDirNoAtimeHow
	}
	var buffer cName
	fd, err := d.invokeSyscall(unix.SYS_OPENAT2, buffer.encode(path), uintptr(unsafe.Pointer(how)), unix.SizeofOpenHow, nil)
	switch {
	case err == nil:
		return FD(fd), nil
	case shouldRetryWithAtime(int(how.Flags), err):
		return d.OpenDir(path)
	}
	return NoFD, err
}

// ChmodDir sets the mode of the directory name, even if its owner cannot open it.
func (d FD) ChmodDir(name string, mode uint16) error {
	handle, err := d.openat(name, dirFlags|unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer handle.Close()
	err = retryOnEINTR(func() error { return unix.Fchmodat(int(handle), "", uint32(mode), unix.AT_EMPTY_PATH) })
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EPERM) {
		// Without fchmodat2, chmod the same inode through /proc/self/fd. An EPERM with another cause recurs in that call.
		return retryOnEINTR(func() error { return unix.Chmod("/proc/self/fd/"+strconv.Itoa(int(handle)), uint32(mode)) })
	}
	return err
}

// ChownLink sets the owner of the symlink name, and fails if another file has replaced it.
func (d FD) ChownLink(name string, uid, gid int) error {
	handle, err := d.openat(name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer handle.Close()
	stat, err := handle.Stat()
	if err != nil {
		return err
	}
	if stat.Type != TypeLink || stat.Links != 1 {
		return unix.ESTALE
	}
	return retryOnEINTR(func() error { return unix.Fchownat(int(handle), "", uid, gid, unix.AT_EMPTY_PATH) })
}

func (d FD) renameExclusive(name string, to FD, newName string) error {
	return unix.Renameat2(int(d), name, int(to), newName, unix.RENAME_NOREPLACE)
}
