package capture

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/changeset"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// Directory is the Input for a directory on disk.
type Directory struct{ Path string }

func (d Directory) list(ctx context.Context, j *job) (*Tree, error) {
	root, err := scan.OpenWithFindings(d.Path, j.Jobs, &j.findings)
	if err != nil {
		return nil, err
	}
	files := disk.Source{Root: root}
	tree := &Tree{
		name: root.Path, files: files, listNames: root.TryListNames, absolutePaths: listAbsolutePaths(d.Path, root),
		release: root.Close,
		wrapError: func(_ context.Context, err error, findings *rules.Findings) error {
			findings.AddErrorFindings(root.Path, &err)
			return err
		},
	}
	if _, err := state.LoadWorkspace(root); err != nil {
		return tree, err
	}
	isSnapshot, err := j.verifyIfSnapshot(ctx, root)
	if err == nil {
		err = j.omitInnerStore(ctx, root)
	}
	if err != nil {
		return tree, err
	}
	listing, err := files.List(ctx, source.Request{ScanLimits: j.getLimitsWithoutExcludes(), Skip: j.selection.skipAndRecord})
	if listing == nil {
		return tree, err
	}
	tree.Root, tree.listing, tree.readErr = listing.Root, *listing, err
	tree.verifyUnchanged = func(ctx context.Context) error {
		return root.Visit(ctx, listing.Root, disk.Pass{
			Enter: func(w *pool.Worker, dir *disk.Dir) error { return dir.CheckListing(w, j.selection.skipEntry) },
			Each: func(w *pool.Worker, dir *disk.Dir, entry *model.Entry) error {
				return dir.CheckEntry(w, entry, entry.Mode)
			},
		})
	}
	if err := checkNoMountPoint(tree.Root); err != nil {
		return tree, err
	}
	if !isSnapshot {
		j.checker.CheckTaskFile(tree.Root, &j.findings)
	}
	if j.PreserveMtime && tree.readErr == nil {
		tree.readErr = readSymlinkMtimes(root, tree.Root)
	}
	return tree, j.checkWorkspaceHardlinks(ctx, root, tree.Root)
}

// checkNoMountPoint fails if root or a directory below it is the mount point of an overlay that is not mounted, since
// the snapshot would lack that workspace's files. A snapshot with a task file is exempt: a run may create the marker.
func checkNoMountPoint(root *model.Entry) error {
	isMountPoint := func(dir *model.Entry) bool {
		return len(dir.Children()) == 1 && dir.Children()[0].Name == state.MountPointMarker
	}
	if isMountPoint(root) {
		return fmt.Errorf("capture the source directory: %w", state.ErrNotMounted)
	} else if root.FindChild(taskfile.Name) != nil {
		return nil
	}
	for cursor := range root.All() {
		if isMountPoint(cursor.Entry) {
			return fmt.Errorf("capture %s: %w", text.QuoteName(cursor.Path()), state.ErrNotMounted)
		}
	}
	return nil
}

// getLimitsWithoutExcludes returns scan limits without exclude patterns, since j.selection applies them and records matches.
func (j *job) getLimitsWithoutExcludes() model.ScanLimits {
	limits := j.checker.ScanLimits()
	limits.Exclude = nil
	return limits
}

// listAbsolutePaths returns root's resolved path, and the absolute form of the argument that named it.
func listAbsolutePaths(argument string, root *disk.Root) []string {
	if absolute, err := filepath.Abs(argument); err == nil {
		return slices.Compact([]string{root.Path, absolute})
	}
	return []string{root.Path}
}

// verifyIfSnapshot reports whether root is a snapshot, and adds a violation if it is a damaged stored snapshot.
func (j *job) verifyIfSnapshot(ctx context.Context, root *disk.Root) (isSnapshot bool, err error) {
	if snapshot.ClassifyPath(ctx, root.Path).Kind != snapshot.KindStored {
		return snapshot.IsSnapshot(ctx, root)
	}
	loaded, err := snapshot.Load(ctx, root, snapshot.Pin{}, &j.findings)
	if err != nil {
		return false, err
	}
	if _, err = loaded.Verify(ctx, false, &j.findings); errors.Is(err, compare.ErrDiffers) {
		err = j.findings.AddViolation(rules.DigestMismatch, "", "is a stored snapshot whose content does not match its digest",
			"snapfreeze verify lists the changes")
	}
	return true, err
}

func (j *job) omitInnerStore(ctx context.Context, root *disk.Root) error {
	storePath := j.session.storePath
	if storePath == root.Path {
		return usage.Errorf("--store %s is the source itself; name a directory inside or outside it", storePath)
	}
	if !j.session.hasStore() || !relpath.IsWithin(storePath, root.Path) {
		return nil
	}
	j.selection.omitStore(strings.TrimPrefix(storePath[len(root.Path):], "/"))
	_, err := j.session.openStore(ctx, &j.Request) // Creating the store after the listing would count as a change of the source.
	return err
}

// readSymlinkMtimes sets Stamp.Mtime of each symlink, for which a scan makes no stat call.
func readSymlinkMtimes(root *disk.Root, tree *model.Entry) error {
	for cursor := range tree.All() {
		if cursor.Kind != model.Link {
			continue
		}
		stat, err := root.StatPath(cursor.Path())
		if err != nil {
			return err
		}
		cursor.Stamp.Mtime = stat.Mtime
	}
	return nil
}

// checkWorkspaceHardlinks adds a finding for each workspace file that has a hard link outside root.
// A run can link to a file that it cannot read, so that file must not be copied.
func (j *job) checkWorkspaceHardlinks(ctx context.Context, root *disk.Root, tree *model.Entry) error {
	if !tree.ContainsMatch(func(entry *model.Entry) bool { return entry.Kind == model.File && entry.Stamp.Links > 1 }) {
		return nil
	}
	if _, found := state.FindEnclosingWorkspace(root.Path); !found {
		return nil
	}
	findings, err := changeset.FindEscapingHardlinks(ctx, root, tree)
	j.findings = append(j.findings, findings...)
	return err
}
