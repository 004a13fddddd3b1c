package changeset

import (
	"context"
	"errors"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
	"github.com/snapfreeze/snapfreeze/internal/workspace/overlay"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// readOverlayView sets Before to the part of the stack that the upper directory of After can have changed.
// It reads no manifest. It reports false if the full trees must be compared.
func (b *builder) readOverlayView(ctx context.Context) (found bool, err error) {
	if !b.isOverlay || !b.before.isSnapshot || b.options.Mounts || b.options.PreserveMtime {
		return false, nil
	}
	snapshotPath := b.before.workspace.Root.Path
	view, err := overlay.OpenView(ctx, b.after.workspace, snapshotPath, b.skip, b.findings)
	if view == nil || err != nil {
		return false, err
	}
	b.closers = append(b.closers, view.Close)
	b.Before, b.layerTrees, b.nameFilter = Side{Tree: view.Before, Files: view.Files}, view.LayerTrees, view.NameFilter
	b.setStack(view.Digests, view.Tasks)
	b.loadFullTree = sync.OnceValues(func() (*model.Entry, error) {
		stack, err := b.openStack(ctx, snapshotPath)
		if err != nil {
			return nil, err
		}
		return stack.Tree, nil
	})
	return true, nil
}

// ListRunChanges returns the hashed parts of the stack and of the overlay mounted at path in which the two can differ.
// In after, a directory that is missing from before is Incomplete and has no children.
func ListRunChanges(ctx context.Context, path string, jobs int) (before, after *model.Entry, err error) {
	workspace, err := state.OpenWorkspace(path, jobs)
	if err != nil {
		return nil, nil, err
	}
	defer workspace.Root.Close()
	skip := func(dir, name string, _ bool) bool {
		return dir == "" && name == gitinit.DirName && workspace.Record.GitInit
	}
	findings := new(rules.Findings)
	view, err := overlay.OpenView(ctx, workspace, "", skip, findings)
	if err != nil {
		return nil, nil, err
	} else if view == nil {
		return nil, nil, errors.New("the extended attributes of the upper directory are not readable")
	}
	defer view.Close()
	mounted := disk.Source{Root: workspace.Root, NameFilter: view.NameFilter, Listed: func(d *disk.Dir) error {
		for _, child := range d.Entry.Children() {
			child.Incomplete = child.Incomplete || child.IsDir() && !d.Reference.FindChild(child.Name).IsDir()
		}
		return nil
	}}
	c := &Changeset{
		Before: Side{Tree: view.Before, Files: view.Files}, After: Side{Files: mounted},
		Algorithm: view.Digests[0].Algorithm, options: Options{Jobs: jobs},
	}
	job := scan.Job{Skip: skip, Hash: c.Algorithm, Expected: view.Before, Jobs: jobs}
	if c.After.Tree, err = scan.Run(ctx, mounted, job, findings); err != nil {
		return nil, nil, err
	}
	return view.Before, c.After.Tree, c.hashSameSizeFiles(ctx)
}
