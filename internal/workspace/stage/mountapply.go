package stage

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/workspace/overlay"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

func (j *mountJob) apply(ctx context.Context) error {
	if j.mtimes != nil {
		if err := j.startCurrentMtimes(ctx, j.mtimes, j.stack.Tree); err != nil {
			return err
		}
	}
	err := j.mountNewRun(ctx)
	if isDiskFull(err) && j.dest.wasWorkspace { // The last run may have filled the disk.
		if err = j.discardContent(ctx); err == nil {
			err = j.mountNewRun(ctx)
		}
	}
	if err != nil || j.mtimes == nil {
		return err
	}
	return j.mtimes.WaitUntilPast(ctx)
}

// mountNewRun builds the layers before it changes DEST, so that a damaged snapshot deletes nothing.
func (j *mountJob) mountNewRun(ctx context.Context) error {
	d, record := j.dest, j.dest.record
	mount, err := j.layers.Prepare(ctx, record, j.stack, j.mtimes)
	if err != nil {
		return err
	}
	if err = j.prepareMountPoint(ctx, mount); err == nil {
		err = j.layers.Mount(ctx, record, d.root, mount)
	}
	if err != nil {
		overlay.RemoveRun(ctx, record, mount.Run)
		j.revertMountPoint()
		return err
	}
	d.isModified = true
	return j.removeCopy(ctx)
}

// prepareMountPoint makes DEST a marked directory without an overlay, and opens it.
func (j *mountJob) prepareMountPoint(ctx context.Context, mount *state.Overlay) error {
	d, record := j.dest, j.dest.record
	// The last run is deleted before the mount, because the kernel disables features if it cannot write.
	if err := overlay.DiscardRuns(ctx, record, mount); err != nil {
		return err
	}
	if !d.exists { // A kill must not leave an unmarked directory.
		err := copier.CreateDirAtomically(ctx, j.Dest, j.Jobs, false, func(temp *disk.Root) error {
			return cmp.Or(createMarker(temp), copier.SetModeAndOwner(temp.Dir(), j.layers.RootMode(), j.Owner))
		})
		if err != nil {
			return err
		}
	}
	if d.root == nil {
		if err := j.openRoot(ctx, relpath.Set{}); err != nil {
			return err
		}
	}
	if !record.Valid {
		record.InitRecord(d.root)
	}
	record.SetOwner(j.Owner)
	return createMarker(d.root)
}

func createMarker(dir *disk.Root) error {
	err := dir.Dir().Create(state.MountPointMarker, 0o644, func(sys.FD) error { return nil })
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// revertMountPoint undoes prepareMountPoint, unless DEST was the mount point of an overlay before.
// Errors are ignored: a DEST that remains marked is reported as not mounted, and the next stage accepts it.
func (j *mountJob) revertMountPoint() {
	d := j.dest
	if d.root == nil || d.isModified || d.record.Overlay != nil {
		return
	}
	if !slices.Contains(d.names, state.MountPointMarker) || !d.exists {
		_ = d.root.FD.Unlink(state.MountPointMarker)
	}
	if !d.exists {
		_ = sys.WorkingDir.Rmdir(j.Dest)
	}
}

// discardContent frees the disk space of the last run, whether DEST is an overlay or a copy.
func (j *mountJob) discardContent(ctx context.Context) error {
	j.dest.isModified = true
	if err := overlay.DiscardRuns(ctx, j.dest.record, nil); err != nil || j.dest.root == nil {
		return err
	}
	if record := j.dest.record; record.Overlay == nil {
		// If the next mount fails too, the emptied copy must not be interpreted as a run's output.
		record.Overlay = &state.Overlay{Run: "none"}
		_ = record.Save() // On a copy-on-write filesystem this fails until there is free space.
	}
	return j.removeCopy(ctx)
}

// removeCopy deletes every entry except the marker from the directory beneath the mount, to which d.root still refers.
func (j *mountJob) removeCopy(ctx context.Context) error {
	d := j.dest
	for _, name := range d.names {
		if name != state.MountPointMarker {
			if err := d.root.Dir().RemoveAll(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// detachOverlay unmounts DEST and discards the last run. The record names the overlay until
// the copy that replaces it is complete, so that the empty directory is never interpreted as a run's output.
func (p *Plan) detachOverlay(ctx context.Context) error {
	if err := overlay.DiscardRuns(ctx, p.dest.record, nil); err != nil {
		return err
	}
	overlay.ReleaseReferences(ctx, p.dest.record)
	return nil
}
