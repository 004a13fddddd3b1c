package sys

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// CanMount reports whether this process has CAP_SYS_ADMIN in its user namespace.
func CanMount() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_SYS_ADMIN) != 0
}

// IsOverlay reports whether d is on overlayfs.
func (d FD) IsOverlay() bool { return d.getFilesystemType() == unix.OVERLAYFS_SUPER_MAGIC }

func (d FD) formatProcPath() string { return fmt.Sprint("/proc/self/fd/", int(d)) }

// formatOptions refers to each directory by its descriptor, so that no path needs escaping and the options fit in one page.
func (o Overlay) formatOptions() string {
	var lowers []string
	for _, lower := range slices.Backward(o.Lowers) {
		lowers = append(lowers, lower.formatProcPath())
	}
	// With metacopy, a file in the upper directory might contain only metadata.
	options := "metacopy=off,redirect_dir=on"
	if o.UserAttributes {
		options = "metacopy=off,userxattr"
	}
	return options + ",lowerdir=" + strings.Join(lowers, ":") +
		",upperdir=" + o.Upper.formatProcPath() + ",workdir=" + o.Work.formatProcPath()
}

// MountOverlay mounts o on d.
func (d FD) MountOverlay(o Overlay) error {
	var filesystem unix.Statfs_t
	if err := unix.Fstatfs(int(d), &filesystem); err != nil {
		return err
	}
	flags := uintptr(unix.MS_NOSUID | unix.MS_NODEV)
	if filesystem.Flags&unix.ST_NOEXEC != 0 { // The overlay must inherit noexec from the underlying mount.
		flags |= unix.MS_NOEXEC
	}
	// Without volatile, an unmount syncs the entire upper filesystem.
	return unix.Mount(o.Source, d.formatProcPath(), "overlay", flags, "volatile,index=off,"+o.formatOptions())
}

// IsOverlayInUse reports whether a mount in any namespace uses the upper or the work directory of o.
// The kernel checks this only with index=on. If neither directory is in use, the mount at path fails on the
// volatile option's marker.
func IsOverlayInUse(path string, o Overlay) bool {
	err := unix.Mount(o.Source, path, "overlay", unix.MS_RDONLY, "index=on,"+o.formatOptions())
	if err == nil {
		_ = Unmount(path) // If Unmount fails, the caller's mount shadows this mount.
	}
	return errors.Is(err, unix.EBUSY)
}

// ProbeOverlayMount returns the error with which any overlay mount at path would fail. It mounts nothing:
// the kernel rejects the empty options with EINVAL only after it has checked the permissions and found the driver.
func ProbeOverlayMount(path string) error {
	if err := unix.Mount("none", path, "overlay", 0, ""); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

// IsReadOnly reports whether the filesystem at path is mounted read-only.
func IsReadOnly(path string) bool {
	var filesystem unix.Statfs_t
	return unix.Statfs(path, &filesystem) == nil && filesystem.Flags&unix.ST_RDONLY != 0
}

// Unmount detaches the mount at path, even if a process still uses it.
func Unmount(path string) error { return unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) }

// ReadOverlaySource returns the source of the overlay whose root is visible at an absolute path, or "" if there is none.
func ReadOverlaySource(path string) string {
	var filesystem unix.Statfs_t
	if unix.Statfs(path, &filesystem) != nil || filesystem.Type != unix.OVERLAYFS_SUPER_MAGIC {
		return ""
	}
	if stat, err := WorkingDir.StatAt(path); err != nil || ReportsMounts() && !stat.MountRoot {
		return ""
	}
	mounts, _ := mountinfo.GetMounts(func(mount *mountinfo.Info) (skip, stop bool) { return mount.Mountpoint != path, false })
	if last := len(mounts) - 1; last >= 0 && mounts[last].FSType == "overlay" && mounts[last].Root == "/" {
		return mounts[last].Source
	}
	return ""
}

// HasOverlayFrom reports whether this mount namespace has an overlay whose source starts with prefix.
func HasOverlayFrom(prefix string) bool {
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("overlay"))
	return slices.ContainsFunc(mounts,
		func(mount *mountinfo.Info) bool { return strings.HasPrefix(mount.Source, prefix) })
}

// MakeWhiteout creates the whiteout device that hides name in the lower layers of an overlay.
func (d FD) MakeWhiteout(name string) error {
	return retryOnEINTR(func() error { return unix.Mknodat(int(d), name, unix.S_IFCHR, 0) })
}

// HasAttribute reports whether d has the extended attribute name. Without CAP_SYS_ADMIN
// in the initial user namespace, every trusted.* attribute appears to be missing.
func (d FD) HasAttribute(name string) (bool, error) {
	_, err := unix.Fgetxattr(int(d), name, nil)
	if errors.Is(err, unix.ENODATA) {
		return false, nil
	}
	return err == nil, err
}

// AddAttribute sets the extended attribute name of d to one byte.
func (d FD) AddAttribute(name string) error { return unix.Fsetxattr(int(d), name, []byte{'y'}, 0) }

// ReadBootID returns a string that identifies the running kernel instance.
func ReadBootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}

// ReadDiskSequence returns the number that the kernel assigned when it attached the disk of device.
// It returns "" if device is not a block device, or before Linux 5.15.
func ReadDiskSequence(device uint32) string {
	dir := fmt.Sprintf("/sys/dev/block/%d:%d/", unix.Major(uint64(device)), unix.Minor(uint64(device)))
	for _, name := range []string{"diskseq", "../diskseq"} { // For a partition, diskseq is in the parent directory.
		if sequence, err := os.ReadFile(dir + name); err == nil {
			return strings.TrimSpace(string(sequence))
		}
	}
	return ""
}
