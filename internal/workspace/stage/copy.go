package stage

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/workspace/overlay"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// futureAtime is the atime of every copied entry. Under relatime a read does not update
// a future atime, so a dependency that a run only read is still reusable. It fits in 32 bits.
var futureAtime = time.Date(2038, time.January, 18, 0, 0, 0, 0, time.UTC)

// copyJob is the state that the create, merge and reset appliers share.
type copyJob struct {
	*Plan
	// expected is the tree that DEST is to contain. With GitInit, an empty .git represents the repository.
	expected *model.Entry
	// roots contains the paths that the stack owns in DEST.
	roots  relpath.Set
	mtimes *snapshot.Mtimes
	copier *copier.Copier
	// mountSources is nil without Mounts.
	mountSources *overlay.MountSources
	// repository is set once .git has been created.
	repository *gitinit.Repository
}

func (p *Plan) planCopy(ctx context.Context) (applier, error) {
	job, err := p.newCopyJob(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.openDestination(ctx); err != nil {
		return nil, err
	}
	apply, err := job.selectApplier(ctx)
	if err != nil {
		return nil, err
	}
	if err := job.prepareMounts(ctx); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		if err := p.startCurrentMtimes(ctx, job.mtimes, job.expected); err != nil {
			return err
		}
		if err := apply(ctx); err != nil {
			return err
		}
		return job.mtimes.WaitUntilPast(ctx)
	}, nil
}

func (j *copyJob) selectApplier(ctx context.Context) (applier, error) {
	record := j.dest.record
	switch {
	case !j.dest.exists:
		return j.planCreate(), nil
	case record.Overlay != nil && j.Mode == ModeExact:
		return j.planOverlayToCopy(ctx)
	case record.Overlay != nil && !record.Mounted:
		return nil, fmt.Errorf("%s: %w", j.Dest, state.ErrNotMounted)
	}
	if err := j.openRoot(ctx, j.roots); err != nil {
		return nil, err
	}
	if j.Mode == ModeExact || j.dest.isEmpty() && !record.Mounted {
		return j.planReset(ctx)
	}
	return j.planMerge(ctx)
}

// newCopyJob runs every check that does not depend on DEST's content.
func (p *Plan) newCopyJob(ctx context.Context) (_ *copyJob, err error) {
	if err := p.openStack(ctx); err != nil {
		return nil, err
	}
	stack := p.stack
	j := &copyJob{Plan: p, expected: stack.Tree, roots: stack.Roots()}
	if j.mtimes, err = stack.PlanMtimes(ctx, p.Mtime); err != nil {
		return nil, err
	}
	j.copier = &copier.Copier{
		Job: content.NewJob(ctx, stack.Algorithm()), From: stack.Files(), Mode: stack.GetMode, Mtime: j.mtimes.GetMtime,
		Atime: futureAtime, Owner: p.Owner,
	}
	if p.Mounts {
		if j.expected, j.copier.From, err = stack.BuildTreeWithMountPoints(p.findings); err != nil {
			return nil, err
		}
	}
	if p.GitInit {
		if err := gitinit.CheckStack(stack, p.findings); err != nil {
			return nil, err
		}
		j.expected = j.expected.WithEntry(gitinit.DirName, &model.Entry{Kind: model.Dir, Layer: j.expected.Layer})
	}
	err = stack.ForEachLayer(func(layer *snapshot.Layer) error {
		return p.checkSnapshotOverlap(layer.Root, layer.ManifestPath, j.roots)
	})
	if err != nil {
		return nil, err
	}
	if err := stack.CheckLinks(ctx, p.checker, nil, p.findings); err != nil {
		return nil, err
	}
	return j, stack.ForEachLayer(func(layer *snapshot.Layer) error { return j.checkLayer(ctx, layer) })
}

// checkLayer verifies a layer's listing, and in a dry run its files, which are otherwise verified as they are copied.
func (j *copyJob) checkLayer(ctx context.Context, layer *snapshot.Layer) error {
	dest, _ := sys.WorkingDir.StatAt(j.Dest) // A missing DEST overlaps nothing.
	switch err := layer.Check(ctx, dest); {
	case errors.Is(err, snapshot.ErrOverlap):
		return j.refuseOverlap()
	case err == nil && j.DryRun:
		return layer.CheckFiles(ctx, "")
	default:
		return err
	}
}

// planCreate plans a stage to a missing DEST, which is built under a temporary name and then renamed.
func (j *copyJob) planCreate() applier {
	if !j.SkipChanges {
		j.Changes = j.listChanges(&model.Entry{Kind: model.Dir}, j.expected)
	}
	return func(ctx context.Context) error {
		return copier.CreateDirAtomically(ctx, j.Dest, j.Jobs, false, func(temp *disk.Root) error {
			if err := j.copyInto(ctx, j.expected, temp); err != nil {
				return err
			}
			if err := copier.SetModeAndOwner(temp.Dir(), j.stack.GetMode(j.expected, 0), j.Owner); err != nil {
				return err
			}
			j.dest.record.InitRecord(temp)
			j.dest.isModified = true
			return j.saveRecord(ctx, temp)
		})
	}
}

// copyInto creates part, which is a part of j.expected, in the private directory temp.
func (j *copyJob) copyInto(ctx context.Context, part *model.Entry, temp *disk.Root) (err error) {
	if !j.GitInit || part.FindChild(gitinit.DirName) == nil {
		return j.copier.Copy(ctx, part, temp)
	}
	if j.repository, err = gitinit.Create(ctx, j.stack, j.copier, temp); err != nil {
		return err
	}
	return j.copier.Copy(ctx, part.WithEntry(gitinit.DirName, nil), temp)
}

// writeIndex records the files' stat data in a new repository. Call it after their last rename, which changes the ctime.
func (j *copyJob) writeIndex(ctx context.Context, root *disk.Root) error {
	if j.repository == nil {
		return nil
	}
	return j.repository.WriteIndex(ctx, root)
}

// prepareMounts verifies the dependencies that --mounts serves, and lists them.
func (j *copyJob) prepareMounts(ctx context.Context) (err error) {
	if !j.Mounts {
		return nil
	}
	if j.mountSources, err = overlay.PrepareMountSources(ctx, j.stack, j.DryRun, j.findings); err != nil {
		return err
	}
	j.cleanups = append(j.cleanups, j.mountSources.Close)
	for _, target := range j.stack.Targets() {
		j.MountPoints = append(j.MountPoints, Mount{Source: j.mountSources.Sources[target], Target: filepath.Join(j.Dest, target)})
		stat := j.stack.Layers[j.expected.Lookup(target).Layer].Stat
		if j.Owner != nil && j.Owner.UID != int(stat.UID) && stat.Mode&0o005 != 0o005 {
			j.findings.Add(rules.OwnerShutOut, rules.Warn, "",
				"the snapshot is private, so the --owner cannot read the mounts", "capture it again with --world-readable")
		}
	}
	return nil
}
