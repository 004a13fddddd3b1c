//go:build linux || darwin

package sys

import (
	"bytes"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// SetTimesAt sets the access and modification times of name, without following it.
func (d FD) SetTimesAt(name string, atime, mtime time.Time) error {
	times := []unix.Timespec{unix.NsecToTimespec(atime.UnixNano()), unix.NsecToTimespec(mtime.UnixNano())}
	return retryOnEINTR(func() error {
		return unix.UtimesNanoAt(int(d), name, times, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// SetAttributes replaces the attributes of the open directory with expected. Its owner must have write permission.
func (d FD) SetAttributes(expected Attributes) error {
	stat, err := d.Stat()
	if err == nil && (stat.UID != expected.UID || stat.GID != expected.GID) {
		err = d.Chown(int(expected.UID), int(expected.GID))
	}
	if err == nil {
		err = d.setExtendedAndFlags(expected)
	}
	if err == nil {
		stat, err = d.Stat()
	}
	if err == nil && stat.Mode != expected.Mode {
		err = d.Chmod(expected.Mode)
	}
	return err
}

// GetFreeBytes returns the free disk space of d's filesystem.
func (d FD) GetFreeBytes() (int64, error) {
	var filesystem unix.Statfs_t
	err := unix.Fstatfs(int(d), &filesystem)
	return int64(filesystem.Bfree) * int64(filesystem.Bsize), err //nolint:unconvert // 32 bits on some platforms.
}

// OpenToOverwrite opens the file name for writing, and creates it with mode if it is missing.
func (d FD) OpenToOverwrite(name string, mode uint16) (FD, error) {
	return d.openat(name, unix.O_WRONLY|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, uint32(mode))
}

// SetImmutable sets or clears the immutable flag, and reports whether the flag changed.
func (d FD) SetImmutable(on bool) (bool, error) {
	flags, err := d.getFlags()
	if err != nil || (flags&immutableFlag != 0) == on {
		return false, err
	}
	err = d.setFlags(flags ^ immutableFlag)
	return err == nil, err
}

// ClearImmutableFlags clears the immutable and append-only flags of the open file. The returned function restores them.
// Errors are ignored: if a flag remains, the operation that it forbids reports the error.
func (d FD) ClearImmutableFlags() (restore func()) {
	flags, err := d.getFlags()
	if err != nil || flags&immutabilityFlags == 0 || d.setFlags(flags&^immutabilityFlags) != nil {
		return func() {}
	}
	return func() { _ = d.setFlags(flags) }
}

// ClearInheritedAttributes sets the mode of the open directory to 0700, so that new entries inherit no group, and removes its ACLs.
func (d FD) ClearInheritedAttributes() error {
	attributes, err := d.ReadAttributes()
	if err != nil {
		return err
	}
	attributes.Mode, attributes.GID = 0o700, uint32(unix.Getegid())
	attributes.Extended = slices.DeleteFunc(attributes.Extended,
		func(a Attribute) bool { return bytes.HasPrefix(a.Name, []byte("system.posix_acl_")) })
	return d.SetAttributes(attributes)
}

// GetTotalBytes returns the size of d's filesystem.
func (d FD) GetTotalBytes() (int64, error) {
	var filesystem unix.Statfs_t
	err := unix.Fstatfs(int(d), &filesystem)
	return int64(filesystem.Blocks) * int64(filesystem.Bsize), err //nolint:unconvert // 32 bits on some platforms.
}
