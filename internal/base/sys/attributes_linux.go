package sys

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Requests and flags of linux/fs.h and linux/btrfs.h that x/sys does not define.
const (
	getAllocation     = 0x801c581f // FS_IOC_FSGETXATTR
	setAllocation     = 0x401c5820 // FS_IOC_FSSETXATTR
	setSubvolumeFlags = 0x4008941a // BTRFS_IOC_SUBVOL_SETFLAGS

	immutableFlag     = 0x10
	immutabilityFlags = immutableFlag | 0x20 // FS_IMMUTABLE_FL and FS_APPEND_FL
	// derivedFlags depend on how a directory is stored: indexed or inline.
	derivedFlags = 0x1000 | 0x10000000
	// derivedAllocation is the mask of the derived flags in struct fsxattr: immutable, append only, has attributes.
	derivedAllocation = 0x8 | 0x10 | 0x80000000

	maxAttributeBytes = 64 << 10
)

// SetTimes sets the open file's access and modification times.
func (d FD) SetTimes(atime, mtime time.Time) error {
	times := [2]unix.Timespec{unix.NsecToTimespec(atime.UnixNano()), unix.NsecToTimespec(mtime.UnixNano())}
	return retryOnEINTR(func() error {
		_, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(d), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
		if errno != 0 {
			return errno
		}
		return nil
	})
}

func (d FD) ioctl(request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

// readFlagsAndAllocation returns the inode flags and struct fsxattr of d, or zeros if the filesystem does not support them.
func (d FD) readFlagsAndAllocation() (flags uint32, allocation [7]uint32) {
	flags, _ = d.getFlags()
	_ = d.ioctl(getAllocation, unsafe.Pointer(&allocation))
	const extentCount = 2
	allocation[0], allocation[extentCount] = allocation[0]&^derivedAllocation, 0
	return flags, allocation
}

func (d FD) getFlags() (flags uint32, err error) {
	err = retryOnEINTR(func() error { return d.ioctl(unix.FS_IOC_GETFLAGS, unsafe.Pointer(&flags)) })
	return flags, err
}

func (d FD) setFlags(flags uint32) error {
	return retryOnEINTR(func() error { return d.ioctl(unix.FS_IOC_SETFLAGS, unsafe.Pointer(&flags)) })
}

// MakeSubvolumeWritable clears the read-only flag of a btrfs subvolume, which its owner can set. It fails on any other file.
func (d FD) MakeSubvolumeWritable() error {
	return d.ioctl(setSubvolumeFlags, unsafe.Pointer(new(uint64)))
}

// listExtendedAttributes fails with E2BIG if the list of attribute names exceeds the kernel's size limit.
func (d FD) listExtendedAttributes() (all []Attribute, err error) {
	buffer := make([]byte, maxAttributeBytes)
	n, err := unix.Flistxattr(int(d), buffer)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(string(buffer[:n]), "\x00") {
		// For the root user, XFS lists each ACL a second time under this prefix.
		if name == "" || strings.HasPrefix(name, "trusted.SGI_ACL_") {
			continue
		}
		size, err := unix.Fgetxattr(int(d), name, buffer)
		if err != nil {
			return nil, err
		}
		all = append(all, Attribute{[]byte(name), bytes.Clone(buffer[:size])})
	}
	return all, nil
}

// ReadAttributes returns the open directory's attributes, except the flags that ClearImmutableFlags clears.
func (d FD) ReadAttributes() (Attributes, error) {
	stat, err := d.Stat()
	if err != nil {
		return Attributes{}, err
	}
	extended, err := d.listExtendedAttributes()
	flags, allocation := d.readFlagsAndAllocation()
	return Attributes{stat.Mode, stat.UID, stat.GID, extended, flags &^ (immutabilityFlags | derivedFlags), allocation}, err
}

// setExtendedAndFlags sets the extended attributes and the flags to those of expected. The directory must be writable.
func (d FD) setExtendedAndFlags(expected Attributes) error {
	actual, err := d.listExtendedAttributes()
	for _, attribute := range actual {
		if !slices.ContainsFunc(expected.Extended, func(a Attribute) bool { return bytes.Equal(a.Name, attribute.Name) }) {
			err = errors.Join(err, unix.Fremovexattr(int(d), string(attribute.Name)))
		}
	}
	for _, attribute := range expected.Extended {
		if !slices.ContainsFunc(actual, func(a Attribute) bool {
			return bytes.Equal(a.Name, attribute.Name) && bytes.Equal(a.Value, attribute.Value)
		}) {
			err = errors.Join(err, unix.Fsetxattr(int(d), string(attribute.Name), attribute.Value, 0))
		}
	}
	if err != nil {
		return err
	}
	return d.SetFlags(expected)
}

// SetFlags is like SetAttributes, but sets only the flags and the project id.
func (d FD) SetFlags(expected Attributes) (err error) {
	if flags, _ := d.readFlagsAndAllocation(); flags&^derivedFlags != expected.Flags {
		err = d.setFlags(expected.Flags | flags&derivedFlags)
	}
	if _, allocation := d.readFlagsAndAllocation(); allocation != expected.Allocation {
		err = errors.Join(err, d.ioctl(setAllocation, unsafe.Pointer(&expected.Allocation)))
	}
	return err
}

func (d FD) getFilesystemType() uint32 {
	var filesystem unix.Statfs_t
	_ = unix.Fstatfs(int(d), &filesystem) // After an error the type is 0, which matches no filesystem.
	return uint32(filesystem.Type)
}

// IsCtimeReliable reports whether d is on a filesystem that is known to update ctime on every change.
func (d FD) IsCtimeReliable() bool {
	known := []uint32{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC,
		unix.OVERLAYFS_SUPER_MAGIC,
	}
	return slices.Contains(known, d.getFilesystemType())
}

// IdentifyAt returns the identity of the directory name, which need not be readable.
func (d FD) IdentifyAt(name string) (Identity, error) {
	dir, err := d.openat(name, dirFlags|unix.O_PATH, 0)
	if err != nil {
		return Identity{}, err
	}
	defer dir.Close()
	stat, err := dir.Stat()
	identity := Identity{Inode: stat.Inode}
	var raw unix.Statx_t
	if unix.Statx(int(dir), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &raw) == nil && raw.Mask&unix.STATX_BTIME != 0 {
		identity.Born = raw.Btime.Sec*1e9 + int64(raw.Btime.Nsec)
	}
	// A FUSE handle is valid only while the kernel caches the inode.
	if dir.getFilesystemType() != unix.FUSE_SUPER_MAGIC {
		const forComparisonOnly = 0x200 // AT_HANDLE_FID, which overlayfs needs and older kernels reject.
		for _, flag := range []int{0, forComparisonOnly} {
			if handle, _, err := unix.NameToHandleAt(int(dir), "", unix.AT_EMPTY_PATH|flag); err == nil {
				identity.Handle = handle.Bytes()
				break
			}
		}
	}
	return identity, err
}
