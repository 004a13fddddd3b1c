package sys

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	immutableFlag     = unix.UF_IMMUTABLE
	immutabilityFlags = immutableFlag | unix.UF_APPEND
)

func (d FD) getFlags() (uint32, error) {
	var raw unix.Stat_t
	err := d.fstat(&raw)
	return raw.Flags, err
}

func (d FD) setFlags(flags uint32) error { return unix.Fchflags(int(d), int(flags)) }

// SetTimes sets the open file's access and modification times.
func (d FD) SetTimes(atime, mtime time.Time) error {
	times := []unix.Timeval{unix.NsecToTimeval(atime.UnixNano()), unix.NsecToTimeval(mtime.UnixNano())}
	return retryOnEINTR(func() error { return unix.Futimes(int(d), times) })
}

// ReadAttributes returns the open directory's attributes, except extended attributes, which macOS sets automatically.
func (d FD) ReadAttributes() (Attributes, error) {
	var raw unix.Stat_t
	err := unix.Fstat(int(d), &raw)
	flags := raw.Flags & unix.UF_SETTABLE &^ immutabilityFlags
	return Attributes{Mode: raw.Mode & 0o7777, UID: raw.Uid, GID: raw.Gid, Flags: flags}, err
}

func (d FD) setExtendedAndFlags(expected Attributes) error { return d.SetFlags(expected) }

// SetFlags is like SetAttributes, but sets only the flags.
func (d FD) SetFlags(expected Attributes) error { return d.setFlags(expected.Flags) }

// IdentifyAt returns the identity of the directory name, which need not be readable.
// Setting an earlier mtime changes the birth time, but APFS does not reuse inode numbers.
func (d FD) IdentifyAt(name string) (Identity, error) {
	stat, err := d.StatAt(name)
	if err == nil && stat.Type != TypeDir {
		err = unix.ENOTDIR
	}
	var filesystem unix.Statfs_t
	if err != nil || unix.Fstatfs(int(d), &filesystem) != nil ||
		unix.ByteSliceToString(filesystem.Fstypename[:]) != "apfs" {
		return Identity{Inode: stat.Inode}, err
	}
	return Identity{Inode: stat.Inode, Handle: []byte("apfs")}, nil
}
