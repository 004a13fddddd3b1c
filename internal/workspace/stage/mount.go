package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/changeset"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/workspace/overlay"
)

// mountJob is the state of the mount applier.
type mountJob struct {
	*Plan
	layers *overlay.Layers
	// mtimes is nil if the stack is mounted without its manifests.
	mtimes *snapshot.Mtimes
}

// planMount plans an overlay stage. Once the stack's layers are cached, its cost does not depend on their size.
func (p *Plan) planMount(ctx context.Context) (applier, error) {
	if !sys.CanMount() {
		return nil, overlay.ErrMountNotPermitted
	}
	chain, err := p.openChain(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.openDestination(ctx); err != nil {
		return nil, err
	}
	if p.Resume {
		return p.planResume(ctx, chain)
	}
	j := &mountJob{Plan: p}
	j.layers, err = overlay.FindLayers(ctx, overlay.Request{
		Chain: chain, Owner: p.Owner, AllowTarget: p.AllowTarget, GitInit: p.GitInit, Mtime: p.Mtime, Atime: futureAtime,
	})
	if err != nil {
		return nil, err
	}
	p.cleanups = append(p.cleanups, j.layers.Close)
	for _, check := range []func(context.Context) error{j.checkSystem, j.checkDestination, j.checkStack, j.listDiscardedChanges} {
		if err := check(ctx); err != nil {
			return nil, err
		}
	}
	return j.apply, nil
}

// openChain opens the snapshots without their manifests.
func (p *Plan) openChain(ctx context.Context) (*snapshot.Chain, error) {
	chain := snapshot.OpenChain(ctx, p.Paths, p.Jobs)
	if chain == nil {
		err := p.openStack(ctx)
		if err == nil {
			err = p.stack.ForEachLayer(func(layer *snapshot.Layer) error { return layer.Check(ctx, sys.Stat{}) })
		}
		return nil, cmp.Or(err, errors.New("--overlay caches its layers in a store, so each SNAPSHOT must be in one; capture it first"))
	}
	p.cleanups = append(p.cleanups, chain.Close)
	for _, root := range chain.Roots {
		if err := p.checkSnapshotOverlap(root, cmp.Or(p.Pin.ManifestPath, snapshot.GetManifestPath(root.Path)), relpath.Set{}); err != nil {
			return nil, err
		}
	}
	return chain, nil
}

// checkSystem fails early if no overlay can be mounted. A dry run also predicts the errors of the first writes.
func (j *mountJob) checkSystem(context.Context) error {
	record := j.dest.record
	if !j.DryRun {
		if record.Dir == nil {
			return fmt.Errorf("--overlay needs a record directory next to %s for its upper directory: %s", j.Dest, record.Unavailable.Error())
		}
		return overlay.CheckUpperFilesystem(record.Parent)
	}
	path := j.Dest
	parent, err := disk.Open(filepath.Dir(path), j.Jobs)
	for errors.Is(err, fs.ErrNotExist) { // The real stage creates the missing parents.
		path = filepath.Dir(path)
		parent, err = disk.Open(filepath.Dir(path), j.Jobs)
	}
	if err != nil {
		return err
	}
	defer parent.Close()
	if record.Dir == nil {
		err = disk.CheckWritable(path)
	}
	return cmp.Or(err, overlay.CheckUpperFilesystem(parent), overlay.CheckMountPermitted(parent.Path), j.layers.CheckStoreWritable())
}

func (j *mountJob) checkDestination(ctx context.Context) error {
	if err := refuseMountsIn(j.Dest, j.findings); err != nil || !j.dest.exists || j.dest.record.Mounted {
		return err
	}
	return j.openRoot(ctx, relpath.Set{})
}

// checkStack reads the manifests only if a layer is missing, or if a check depends on more than the cached layers.
func (j *mountJob) checkStack(ctx context.Context) (err error) {
	if j.layers.IsComplete() && j.Pin.ManifestPath == "" && len(j.Paths) == 1 {
		j.Layers = j.layers.Digests()
		return j.checkPin()
	}
	if err := j.openStack(ctx); err != nil {
		return err
	}
	if err := j.stack.CheckLinks(ctx, j.checker, nil, j.findings); err != nil {
		return err
	}
	if j.GitInit {
		if err := gitinit.CheckStack(j.stack, j.findings); err != nil {
			return err
		}
	}
	j.mtimes, err = j.stack.PlanMtimes(ctx, j.Mtime)
	return err
}

func (p *Plan) checkPin() error {
	return p.findings.RequirePin(p.Pin.Digest, p.Layers[len(p.Layers)-1], "",
		"a store snapshot's name is its digest; use the snapshot that the pin names")
}

// listDiscardedChanges sets j.Changes to all differences for a dry run or a copy, and otherwise to the last run's changes.
func (j *mountJob) listDiscardedChanges(ctx context.Context) error {
	record := j.dest.record
	if replacesCopy := record.Overlay == nil && !j.dest.isEmpty(); j.DryRun || replacesCopy && !j.SkipChanges {
		job, err := j.newCopyJob(ctx)
		if err != nil {
			return err
		}
		return j.compareDestination(ctx, job.expected)
	}
	if !j.SkipChanges && record.Mounted && record.Overlay != nil {
		if staged, mounted, err := changeset.ListRunChanges(ctx, j.Dest, j.Jobs); err == nil {
			j.Changes = j.listChanges(mounted, staged)
		} else {
			j.findings.Add(rules.ChangeOmitted, rules.Warn, "",
				"the changes of the last run cannot be listed: "+text.Sanitize(err.Error()),
				"no action is needed: the reset does not depend on the list")
		}
	}
	return nil
}
