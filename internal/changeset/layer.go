package changeset

import (
	"context"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// BuildChangesLayer returns the layer that applies the differences to Before: the added and
// changed entries with their parents, and the topmost removed paths.
func (c *Changeset) BuildChangesLayer() *snapshot.Layout {
	var changed, removed []string
	lastDeleted := ""
	for _, d := range c.Differences {
		switch {
		case d.After != nil:
			changed = append(changed, d.Path)
			if d.Kind == compare.Retyped {
				lastDeleted = d.Path // The new entry replaces the old subtree.
			}
		case lastDeleted == "" || !relpath.IsWithin(d.Path, lastDeleted):
			removed, lastDeleted = append(removed, d.Path), d.Path
		}
	}
	slices.Sort(removed)
	return &snapshot.Layout{Tree: c.After.Tree.SelectPaths(relpath.NewSet(changed...)), Task: taskfile.File{Removed: removed}}
}

// BuildLayer returns the layer that turns the hashed tree before into after, except for the paths that comparison omits.
func BuildLayer(comparison compare.Comparison, before, after *model.Entry) *snapshot.Layout {
	c := &Changeset{
		Before: Side{Tree: before}, After: Side{Tree: after}, skip: comparison.Skip,
		options: Options{Purpose: ForLayer, Only: comparison.Only},
	}
	c.retainParents(c.compareTrees())
	return c.BuildChangesLayer()
}

// VerifyUnchanged fails if an entry of tree, a part of After.Tree, has changed on disk since it was scanned.
func (c *Changeset) VerifyUnchanged(ctx context.Context, tree *model.Entry) error {
	if c.After.Root == nil {
		return ctx.Err()
	}
	return c.After.Root.Visit(ctx, tree, disk.Pass{Each: func(w *pool.Worker, d *disk.Dir, entry *model.Entry) error {
		mode, isNormalized := c.actualModes[relpath.Join(d.Path, entry.Name)]
		if !isNormalized {
			mode = entry.Mode
		}
		return d.CheckEntry(w, entry, mode)
	}})
}
