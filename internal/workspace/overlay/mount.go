package overlay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// Mount records mount, which is a result of Prepare, and mounts it on dest. After an error, r is unchanged.
func (l *Layers) Mount(ctx context.Context, r *state.Record, dest *disk.Root, mount *state.Overlay) error {
	dirs, err := openMountDirs(r, mount)
	if err != nil {
		return err
	}
	defer dirs.close()
	if err := l.setRootAttributes(dirs.Upper, r, dest); err != nil {
		return r.Dir.WrapError("set the attributes of", mount.Run, err)
	}
	previous := r.Metadata
	var layers []state.Layer
	for index, root := range l.Chain.Roots {
		layers = append(layers, state.Layer{Digest: l.digests[index], Path: state.Path(root.Path)})
	}
	r.SetStack(layers, state.Options{GitInit: l.GitInit, Mtime: string(l.Mtime)})
	r.Overlay, r.MountLayers, r.Finished = mount, nil, 0
	err = wrapStoreError(replaceReferences(ctx, r, &previous, &r.Metadata))
	if err == nil {
		err = r.Save()
	}
	if err == nil {
		err = dirs.mount(r, dest)
	}
	if err != nil { // If restoring fails too, the workspace is reported as not mounted until the next stage.
		_ = replaceReferences(context.WithoutCancel(ctx), r, &r.Metadata, &state.Metadata{MountLayers: previous.MountLayers})
		r.Metadata = previous
		_ = r.Save()
	}
	return err
}

// setRootAttributes sets the attributes of upper, which become the attributes of the mount's root.
func (l *Layers) setRootAttributes(upper sys.FD, r *state.Record, dest *disk.Root) error {
	attributes := r.Attributes
	if dest.Stat.Device != r.Dir.Stat.Device { // Flags are meaningful only on their own filesystem.
		own, err := upper.ReadAttributes()
		if err != nil {
			return err
		}
		own.Mode, own.UID, own.GID, own.Extended = attributes.Mode, attributes.UID, attributes.GID, attributes.Extended
		attributes = own
	}
	return errors.Join(upper.SetAttributes(attributes), upper.SetTimes(l.Atime, l.rootMtime))
}

// mountDirs contains the open directories of a mount.
type mountDirs struct {
	sys.Overlay
	all []sys.FD
}

func openMountDirs(r *state.Record, mount *state.Overlay) (*mountDirs, error) {
	var paths []string
	for _, layer := range mount.CachedLayers {
		paths = append(paths, filepath.Join(string(layer), treeDir))
	}
	runPath := r.Dir.Abs(mount.Run)
	if mount.HasPrivateLayer {
		paths = append(paths, filepath.Join(runPath, lowerDir))
	}
	lowerCount, dirs := len(paths), new(mountDirs)
	for _, path := range append(paths, filepath.Join(runPath, upperDir), filepath.Join(runPath, workDir)) {
		fd, err := sys.OpenDirPath(path)
		if err != nil {
			dirs.close()
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
		dirs.all = append(dirs.all, fd)
	}
	dirs.Overlay = sys.Overlay{
		Source: state.FormatMountSource(r.Dir.Path, mount.Run), UserAttributes: mount.UserAttributes,
		Lowers: dirs.all[:lowerCount], Upper: dirs.all[lowerCount], Work: dirs.all[lowerCount+1],
	}
	return dirs, nil
}

func (m *mountDirs) close() {
	for _, fd := range m.all {
		_ = fd.Close()
	}
}

func (m *mountDirs) mount(r *state.Record, dest *disk.Root) error {
	if err := dest.FD.MountOverlay(m.Overlay); err != nil {
		return wrapMountError(r.Path(), err)
	}
	r.Mounted = true
	if !sys.IsReadOnly(r.Path()) {
		return nil
	}
	// The kernel falls back to a read-only mount if it cannot write to the work directory.
	return errors.Join(fmt.Errorf("mount an overlay on %s: the kernel cannot create its work directory in %s: %w",
		r.Path(), r.Dir.Path, syscall.ENOSPC), Unmount(r))
}

// CheckMountPermitted returns an error if no overlay may be mounted on the directory at path. It changes nothing.
func CheckMountPermitted(path string) error {
	return wrapMountError(path, sys.ProbeOverlayMount(path))
}

func wrapMountError(path string, err error) error {
	var cause string
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission):
		cause = "a security module (AppArmor, SELinux) or a seccomp filter may forbid it, and a user namespace " +
			"needs its own mount namespace (unshare -Urm) and Linux 5.11"
	case errors.Is(err, syscall.ENODEV):
		cause = "the kernel has no overlay driver"
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("mount an overlay on %s: %w", path, err)
	default:
		cause = "it needs Linux 5.11, and a local filesystem such as ext4, XFS, btrfs or tmpfs for the workspace's parent"
	}
	// The errno is not wrapped, since callers would interpret it as an error in the workspace's files.
	return fmt.Errorf("mount an overlay on %s: %s; %s; or omit --overlay to stage a copy", path, err.Error(), cause)
}

// Unmount detaches the overlay of r, if it is mounted in this mount namespace.
func Unmount(r *state.Record) error {
	if !r.Mounted {
		return nil
	}
	if err := sys.Unmount(r.Path()); err != nil {
		return fmt.Errorf("unmount %s, which needs mount privileges: %w", r.Path(), err)
	}
	r.Mounted = false
	return nil
}
