package audit

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// Dir audits a directory, by default under the Snapshot preset. A snapshot that has a task file is audited with its
// bases, merged as in a workspace. A bare git repository is an error that matches [io/fs.ErrInvalid]; use [Commit].
func Dir(ctx context.Context, dir string, options Options) (Report, error) {
	return runAudit(options, rules.ForAudit, func(a *auditor) (err error) {
		workspace, err := state.OpenWorkspace(dir, options.Jobs)
		if err != nil {
			return err
		}
		root := workspace.Root
		defer root.Close()
		defer a.findings.AddErrorFindings(root.Path, &err)
		if _, err := root.FD.StatAt(taskfile.Name); !errors.Is(err, fs.ErrNotExist) {
			if isSnapshot, err := snapshot.IsSnapshot(ctx, root); err != nil {
				return err
			} else if isSnapshot {
				return a.checkSnapshot(ctx, root.Path, options)
			}
		}
		if workspace.Record == nil && !root.IsFrozen() && git.IsGitDirectory(root.Path) {
			return usage.Errorf("%s is a bare git repository or a .git directory; audit its files with: "+
				"snapfreeze audit --rev HEAD %s", text.QuoteName(dir), text.QuoteShell(dir))
		}
		var from source.Source = disk.Source{Root: root}
		if workspace.Record != nil && workspace.Record.Overlay != nil {
			from = overlaySource{from}
		}
		_, err = a.checkSource(ctx, from)
		return err
	})
}

// overlaySource lists an overlay workspace. Overlayfs can show the names of one copied-up file with different inode
// numbers, so hard links are matched by their times and link count alone. No hard link can cross the overlay's mount.
type overlaySource struct{ source.Source }

func (s overlaySource) List(ctx context.Context, request source.Request) (*model.Tree, error) {
	listed, err := s.Source.List(ctx, request)
	if listed != nil {
		for _, file := range listed.Root.ListByKind(model.File) {
			file.Stamp.Device, file.Stamp.Inode = 0, 0
		}
	}
	return listed, err
}

// checkSnapshot checks the snapshot at path, applied on its bases.
func (a *auditor) checkSnapshot(ctx context.Context, path string, options Options) error {
	stack, err := snapshot.OpenStack(ctx, []string{path}, snapshot.Pin{}, options.Jobs, a.findings)
	if err != nil {
		return err
	}
	defer stack.Close()
	a.checker.LinksUnder = stack.Targets()
	root, err := a.checkSource(ctx, stackSource{Files: stack.Files(), stack: stack, findings: a.findings})
	if root == nil || options.Policy.SymlinksUnder != nil {
		return err
	}
	// As in capture, the default of symlinks-under does not apply to a snapshot of a commit or to a changes layer.
	*a.findings = slices.DeleteFunc(*a.findings, func(finding Finding) bool {
		if finding.Rule != rules.SymlinkForbidden || a.checker.HasSubtreeSymlinkDirectories(finding.Path) {
			return false
		}
		task := stack.Layers[root.Lookup(finding.Path).Layer].Layout.Task
		return task.HasCommit() || task.Changes != ""
	})
	return err
}

// stackSource lists a stack from its directories. The manifests would not show an edit, a setuid bit or a hard link.
type stackSource struct {
	source.Files
	stack    *snapshot.Stack
	findings *rules.Findings
}

func (s stackSource) List(ctx context.Context, request source.Request) (*model.Tree, error) {
	layerRequest := source.Request{ScanLimits: request.ScanLimits}
	layerRequest.Exclude = nil // The patterns match workspace paths, not stored paths.
	var merged, previous *model.Entry
	for index, layer := range s.stack.Layers {
		listed, err := disk.Source{Root: layer.Root}.List(ctx, layerRequest)
		if err != nil {
			return nil, err
		} else if listed.Limit != nil {
			return listed, nil //nolint:nilerr // The check reports Limit as a finding.
		}
		layout, err := snapshot.NewLayout(listed.Root, layer.Layout.Task, s.findings)
		if err != nil {
			return nil, err
		}
		layout.Tree.SetLayer(index)
		if merged != nil {
			merged = merged.WithoutPaths(relpath.NewSet(appendRemovedPaths(nil, "", previous, layer.Merged)...))
		}
		merged, previous = layout.ApplyTo(merged), layer.Merged
	}
	merged.PruneByFilter(request.Skips)
	return &model.Tree{Root: merged}, nil
}

// appendRemovedPaths appends the topmost paths that exist in the directory before but not in after.
func appendRemovedPaths(paths []string, dir string, before, after *model.Entry) []string {
	for oldEntry, newEntry := range model.PairChildren(before, after) {
		switch {
		case oldEntry == nil || oldEntry == newEntry:
		case newEntry == nil:
			paths = append(paths, relpath.Join(dir, oldEntry.Name))
		default:
			paths = appendRemovedPaths(paths, relpath.Join(dir, oldEntry.Name), oldEntry, newEntry)
		}
	}
	return paths
}
