package capture

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/source/archive"
)

// Archive is the Input for a zip or tar archive. It requires a store, in which the archive's content is spooled.
type Archive struct {
	Reader          io.Reader
	StripComponents int
}

// open returns the archive as a source. The caller must close its Spool.
func (a Archive) open(ctx context.Context, j *job) (*archive.Source, error) {
	if a.StripComponents < 0 {
		return nil, usage.Errorf("--strip-components must not be negative, got %d", a.StripComponents)
	}
	opened, err := j.session.openStore(ctx, &j.Request)
	if err != nil {
		return nil, err
	}
	spoolDir, err := opened.CreateTempDir(ctx)
	if err != nil {
		return nil, err
	}
	spool, err := spoolDir.FD.Create("content", 0o600)
	return &archive.Source{Input: a.Reader, Strip: a.StripComponents, Spool: spool}, spoolDir.WrapError("create", "content", err)
}

func (a Archive) list(ctx context.Context, j *job) (*Tree, error) {
	members, err := a.open(ctx, j)
	if err != nil {
		return nil, err
	}
	tree := &Tree{name: "the archive", files: members, beforeWrite: members.WillCopy, release: func() { members.Spool.Close() }}
	members.ExcludeAs = newWorkspacePathMapper()
	listing, err := members.List(ctx, source.Request{ScanLimits: j.getArchiveLimits()})
	if listing == nil {
		return tree, err
	}
	tree.listing, tree.readErr, tree.listNames = *listing, err, listing.Root.ListNames
	for _, warning := range members.Warnings {
		j.findings.Add(rules.InputSuspicious, rules.Warn, warning.Path, warning.Message, warning.Hint)
	}
	// The source already applied the exclude patterns, to avoid spooling the matching members.
	j.selection.excludeTracker = relpath.NewTracker("--exclude", slices.DeleteFunc(j.selection.excludeTracker.ListPendingPatterns(),
		func(pattern string) bool { return !slices.Contains(members.UnmatchedExcludes, pattern) }))
	j.selection.exclude = nil
	tree.Root = filterTree(listing.Root, j.selection.skipAndRecord)

	// After a limit was exceeded nothing more was spooled, so a task file may be unreadable or name missing paths.
	if task := tree.Root.FindChild(taskfile.Name); task != nil && task.Kind == model.File && (tree.Root.Incomplete || !archive.HasContent(task)) {
		tree.Root = tree.Root.WithEntry(taskfile.Name, nil)
	}
	if a.StripComponents > 0 { // The pack of a snapshot has no component to strip, so this is a workspace.
		j.checker.CheckTaskFile(tree.Root, &j.findings)
	}
	return tree, checkNoMountPoint(tree.Root)
}

// getArchiveLimits returns the limits at which spooling stops. They are higher than those of the policy, which is applied
// afterwards and counts neither a pack's task file and dependency parents, nor the entries that are not selected.
func (j *job) getArchiveLimits() model.ScanLimits {
	limits := j.checker.ScanLimits()
	limits.MaxFiles = model.AddSizes(limits.MaxFiles, 1)
	limits.MaxEntries = model.AddSizes(limits.MaxEntries, taskfile.MaxDependencies)
	limits.MaxFileSize = max(limits.MaxFileSize, taskfile.MaxTaskBytes)
	limits.MaxTotalSize = model.AddSizes(limits.MaxTotalSize, taskfile.MaxTaskBytes)
	if j.selection.isPartial() {
		limits.MaxFiles, limits.MaxFileSize = int64(rules.NoLimit), limits.MaxTotalSize
	}
	return limits
}

// newWorkspacePathMapper returns a function that maps each member of a pack to its workspace path.
// Exclude patterns then match as they did when the packed snapshot was captured.
func newWorkspacePathMapper() func(memberPath string) string {
	isPack := false
	return func(path string) string {
		isPack = isPack || path == taskfile.Name
		switch {
		case path == taskfile.Name, isPack && path == taskfile.DependenciesDir:
			return ""
		case isPack:
			return strings.TrimPrefix(path, taskfile.DependenciesDir+"/")
		}
		return path
	}
}
