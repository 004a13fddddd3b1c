package stage

import (
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// planReset plans a stage that leaves only the stack in the existing DEST.
func (j *copyJob) planReset(ctx context.Context) (applier, error) {
	r := &resetter{update: newUpdate(j)}
	return r.apply, r.planSteps(ctx, j.selectDependencyReuse(ctx, true))
}

// planOverlayToCopy plans a copy to a DEST that is an overlay, mounted here or elsewhere.
// The steps depend on the directory beneath the mount, so they are planned after unmounting.
func (j *copyJob) planOverlayToCopy(ctx context.Context) (applier, error) {
	if err := refuseMountsIn(j.Dest, j.findings); err != nil {
		return nil, err
	}
	if err := j.compareDestination(ctx, j.expected); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		j.SkipChanges = true
		j.dest.closeRoot()
		if err := j.verifyAllFiles(ctx); err != nil {
			return err
		}
		if err := j.detachOverlay(ctx); err != nil {
			return err
		}
		if err := j.openRoot(ctx, j.roots); err != nil {
			return err
		}
		reset, err := j.planReset(ctx)
		if err != nil {
			return err
		}
		return reset(ctx)
	}, nil
}

type resetter struct {
	*update
	// hasExcessAttributes is set if DEST has more extended attributes than the kernel lists, so they cannot be removed.
	hasExcessAttributes bool
}

func (r *resetter) apply(ctx context.Context) error {
	record, root := r.dest.record, r.dest.root
	if !record.Valid {
		record.InitRecord(root)
		if err := record.Save(); isDiskFull(err) && r.dest.isEmpty() {
			return wrapRecordError(r.Dest, err)
		}
	}
	if err := r.applySteps(ctx, r.restoreRootAttributes); err != nil {
		return err
	}
	current, err := root.FD.Stat()
	if err != nil {
		return root.WrapError("stat", "", err)
	}
	// An ext4 directory never shrinks, and XFS keeps the blocks of deleted attributes. A different stack may need more blocks.
	grownByRun := record.Time == r.stack.Last().Time.Unix() || root.Stat.Blocks > record.Blocks
	grown := r.Mode == ModeExact && record.Finished != 0 && current.Blocks > record.Blocks && grownByRun
	if record.Valid && (r.hasExcessAttributes || grown) {
		if recreated, err := r.recreateRoot(ctx); err != nil || recreated {
			return err
		}
	}
	return r.saveRecord(ctx, root)
}

// restoreRootAttributes restores DEST's recorded attributes. A plain stage of an empty DEST sets only the owner.
func (r *resetter) restoreRootAttributes() error {
	record, root := r.dest.record, r.dest.root
	switch {
	case record.Valid && r.Mode == ModeExact:
		err := root.FD.SetAttributes(record.Attributes)
		if r.hasExcessAttributes = errors.Is(err, syscall.E2BIG); !r.hasExcessAttributes {
			return root.WrapError("restore the attributes of", "", err)
		}
		// The new copies can be renamed only into a directory with their project id.
		return root.WrapError("restore the flags of", "", root.FD.SetFlags(record.Attributes))
	case record.Valid || r.Mode == ModeExact:
		return root.WrapError("chown", "", copier.Chown(root.FD, r.Owner))
	}
	return nil
}

// recreateRoot moves DEST's entries into a new directory that replaces it.
func (r *resetter) recreateRoot(ctx context.Context) (recreated bool, err error) {
	record, old := r.dest.record, r.dest.root
	workingDir, _ := sys.WorkingDir.StatAt(".")
	if old.Stat.MountRoot || old.Stat.Device != record.Parent.Stat.Device || workingDir.IsSameInode(old.Stat) {
		if r.hasExcessAttributes {
			return false, old.WrapError("restore", "", errors.New("too many extended attributes to list, "+
				"and a mount point or the current directory cannot be recreated"))
		}
		r.findings.Add(rules.MetadataNotApplied, rules.Warn, "",
			"keeps the directory size that a run increased, since a mount point or the current directory cannot be recreated",
			"stage into a directory below it")
		return false, nil
	}
	names, err := old.ListNames("")
	if err != nil {
		return false, err
	}
	ctx = context.WithoutCancel(ctx) // An interrupt would delete the moved entries with the temporary directory.
	return true, copier.CreateDirAtomically(ctx, r.Dest, r.Jobs, true, func(temp *disk.Root) error {
		private := record.Attributes
		private.UID, private.Mode = uint32(os.Geteuid()), 0o700
		if err := temp.FD.SetAttributes(private); err != nil {
			return temp.WrapError("set the attributes of", "", err)
		}
		for _, name := range names {
			if err := moveEntry(old.Dir(), temp.Dir(), name); err != nil {
				return err
			}
		}
		if err := temp.FD.SetAttributes(record.Attributes); err != nil {
			return temp.WrapError("set the attributes of", "", err)
		}
		return r.saveRecord(ctx, temp)
	})
}
