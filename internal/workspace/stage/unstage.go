package stage

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/workspace/overlay"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// Remove deletes the workspace at the resolved path dest, and its record.
func Remove(ctx context.Context, dest string, jobs int, findings *rules.Findings) error {
	r, err := state.Open(ctx, dest, jobs, false)
	if err != nil {
		return err
	}
	defer r.Close(ctx)
	switch _, err := sys.WorkingDir.StatAt(dest); {
	case errors.Is(err, fs.ErrNotExist) && r.Dir != nil:
		return nil // Only the record remains, and Close deletes it.
	case err != nil:
		return &fs.PathError{Op: "open", Path: dest, Err: err}
	case !r.Valid && removeMarkedMountPoint(dest):
		return nil
	case !r.Valid:
		return refuseNonWorkspace("if the path is correct, delete the directory manually", findings)
	}
	if err := refuseMountsIn(dest, findings); err != nil {
		return err
	}
	if err := overlay.Unmount(r); err != nil {
		return err
	}
	overlay.ReleaseReferences(ctx, r)
	if disk.IsMountPoint(dest) {
		err = emptyMountPoint(ctx, dest, jobs)
	} else {
		err = r.Parent.Dir().RemoveAll(ctx, string(r.Name))
	}
	if err != nil {
		return err
	}
	return r.Parent.Dir().RemoveAll(ctx, filepath.Base(r.Dir.Path))
}

// removeMarkedMountPoint deletes dest if it contains only the marker of an overlay, as after a killed stage or a copy.
func removeMarkedMountPoint(dest string) (isRemoved bool) {
	root, err := disk.Open(dest, 0)
	if err != nil {
		return false
	}
	defer root.Close()
	return !disk.IsMountPoint(dest) && slices.Equal(root.TryListNames(""), []string{state.MountPointMarker}) &&
		disk.CheckWritable(dest) == nil && root.FD.Unlink(state.MountPointMarker) == nil && sys.WorkingDir.Rmdir(dest) == nil
}

func emptyMountPoint(ctx context.Context, path string, jobs int) error {
	root, err := disk.Open(path, jobs)
	if errors.Is(err, fs.ErrPermission) && sys.WorkingDir.ChmodDir(path, 0o700) == nil {
		root, err = disk.Open(path, jobs)
	}
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.Dir().MakeWritable(); err != nil {
		return err
	}
	return root.RemoveContents(ctx)
}
