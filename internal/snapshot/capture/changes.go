package capture

import (
	"cmp"
	"context"
	"fmt"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/changeset"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// WorkspaceChanges is the Input for the differences between the snapshot From and a run's workspace. It requires a store.
type WorkspaceChanges struct {
	From manifest.Digest
	// Dir is the workspace, unless Archive is set.
	Dir     string
	Archive *Archive

	Only                           []string
	Gitignore, Mounts, SkipInvalid bool
}

func (w WorkspaceChanges) validate(request *Request) error {
	switch {
	case !request.Base.IsZero():
		return usage.Errorf("--changes-from and --on are mutually exclusive")
	case len(request.Task.Copy) > 0:
		return usage.Errorf("--changes-from and --copy are mutually exclusive; use --only")
	case len(request.Task.Dependencies) > 0:
		return usage.Errorf("--changes-from and --dependency are mutually exclusive")
	case len(request.ReplacePaths) > 0:
		return usage.Errorf("--changes-from and --replace-path are mutually exclusive")
	case request.PreserveMtime && w.Gitignore:
		return usage.Errorf("--preserve-mtime and --gitignore are mutually exclusive: a prebuilt task needs its ignored files")
	case request.PreserveMtime && len(w.Only) > 0:
		return usage.Errorf("--preserve-mtime and --only are mutually exclusive: a prebuilt task needs every mtime")
	}
	return nil
}

func (w WorkspaceChanges) list(ctx context.Context, j *job) (*Tree, error) {
	if err := w.validate(&j.Request); err != nil {
		return nil, err
	}
	tree := new(Tree)
	changes, err := w.openChangeset(ctx, j, tree)
	if err != nil {
		return tree, err
	}
	if root := changes.After.Root; root != nil {
		if disk.ContainsPath(root.Stat, j.session.storePath) {
			return tree, usage.Errorf("--store %s is inside the workspace %s, where the run can modify it", j.session.storePath, w.Dir)
		}
		tree.absolutePaths = listAbsolutePaths(w.Dir, root)
	} else if w.Archive == nil {
		return tree, usage.Errorf("--changes-from requires a workspace, but %s is a snapshot or a manifest", w.Dir)
	}
	if len(changes.Layers) == 0 {
		return tree, fmt.Errorf("the base %s is not a frozen snapshot with a manifest; capture it again", w.From)
	}
	if err := cmp.Or(j.setBase(changes.Layers), j.allowInnerSymlinks()); err != nil {
		return tree, err
	}
	// With SkipInvalid the policy selects the changes, so it is applied here and not in the check step.
	j.checker.LinksUnder = changes.Targets
	if err := changes.ApplyPolicy(ctx, j.checker, w.SkipInvalid); err != nil {
		return tree, err
	}
	layer := changes.BuildChangesLayer()
	tree.Root, tree.Ignored, tree.files = layer.Tree, changes.Ignored, changes.After.Files
	tree.changes = &layerChanges{author: taskfile.ByRun, removed: layer.Task.Removed}
	tree.verifyUnchanged = func(ctx context.Context) error { return changes.VerifyUnchanged(ctx, layer.Tree) }
	return tree, nil
}

// openChangeset compares the workspace with its base, and registers the opened resources for release by tree.Close.
func (w WorkspaceChanges) openChangeset(ctx context.Context, j *job, tree *Tree) (*changeset.Changeset, error) {
	only, err := relpath.ParseGlobs(w.Only)
	if err != nil {
		return nil, err
	}
	after, closeSpool := changeset.Operand{Path: w.Dir}, func() {}
	if w.Archive != nil {
		members, err := w.Archive.open(ctx, j)
		if err != nil {
			return nil, err
		}
		after, closeSpool = changeset.Operand{Archive: members}, func() { members.Spool.Close() }
		tree.beforeWrite, tree.release = members.WillCopy, closeSpool
	}
	before := changeset.Operand{Path: snapshot.Store{Path: j.session.storePath}.GetSnapshotPath(w.From)}
	changes, err := changeset.Open(ctx, before, after, changeset.Options{
		Purpose: changeset.ForLayer, Only: only, Exclude: j.selection.exclude, Ignore: j.selection.ignore,
		AllowUnmatched: j.AllowUnmatched, Gitignore: w.Gitignore, Mounts: w.Mounts, PreserveMtime: j.PreserveMtime,
		Limits: j.checker.ScanLimits(), Jobs: j.Jobs,
	}, &j.findings)
	if err != nil {
		return nil, err
	}
	tree.wrapError = func(ctx context.Context, err error, _ *rules.Findings) error { return changes.WrapError(ctx, err) }
	tree.release = func() {
		changes.Close()
		closeSpool()
	}
	return changes, nil
}

// TreeChanges is the Input for a reference solution: the changes from Before to After, as a layer on Request.Base.
type TreeChanges struct {
	Before, After *Tree
	// Skip, if set, selects paths that count as unchanged, unless a directory above them is removed.
	Skip relpath.Filter
}

func (t TreeChanges) list(ctx context.Context, j *job) (*Tree, error) {
	if j.Base.IsZero() {
		return nil, usage.Errorf("Request.Base must be set for TreeChanges")
	}
	skip := t.Skip
	if skip == nil {
		skip = func(string, string, bool) bool { return false }
	}
	before := filterTree(t.Before.Root, skip).Clone()
	after := removeEmptyDirs("", filterTree(t.After.Root, skip), func(path string) bool {
		return before.Lookup(path).IsDir() || len(t.After.Root.Lookup(path).Children()) == 0
	}).Clone()
	tree := t.After.WithRoot(after)
	if err := t.Before.hashFiles(ctx, before, t.Before.files, j.Hash, j.Jobs); err != nil {
		return tree, err
	}
	if err := t.After.hashFiles(ctx, after, t.After.files, j.Hash, j.Jobs); err != nil {
		return tree, err
	}
	layer := changeset.BuildLayer(compare.Comparison{}, before, after)
	tree.Root, tree.CommitID = layer.Tree, ""
	tree.changes = &layerChanges{author: taskfile.BySolution, removed: layer.Task.Removed, before: t.Before.Root}
	return tree, nil
}
