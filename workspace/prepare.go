package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// Leaf is the type of entry that Prepare creates as a path's last component.
type Leaf uint8

// The Leaf values.
const (
	ParentsOnly Leaf = iota // no entry; an existing entry must be a file or a directory
	LeafDir
	LeafFile
)

// PrepareOptions are the settings of Prepare.
type PrepareOptions struct {
	Leaf Leaf
	// Owner owns the entries that are created. Existing entries are not changed.
	Owner *Owner
}

// Prepared is the result of Prepare.
type Prepared struct {
	// Path is absolute.
	Path     string
	Findings audit.Findings
}

// Prepare creates a mount point or a write target at path inside root. It creates missing directories with mode 0700, and a
// missing file with mode 0600. It preserves existing entries, and rejects a path in which any component is a symlink.
func Prepare(ctx context.Context, root, path string, options PrepareOptions) (result Prepared, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer findings.Finalize(&err)
	p := &preparer{PrepareOptions: options, findings: findings}
	if _, err := snapshot.ResolveDestination(ctx, root, findings); err != nil {
		return result, err
	}
	workspace, err := state.OpenWorkspace(root, 0)
	if err != nil {
		return result, err
	}
	p.root = workspace.Root
	defer p.root.Close()
	clean, err := cleanRelativePath(path, findings)
	if err != nil {
		return result, err
	}
	err = p.preparePath(ctx, clean)
	if err == nil {
		result.Path = p.root.Abs(clean)
		return result, nil
	}
	for _, created := range slices.Backward(p.created) {
		_ = p.root.WithParent(created, func(d *disk.Dir, name string) error {
			if created == clean && p.Leaf == LeafFile {
				return d.FD.Unlink(name)
			}
			return d.FD.Rmdir(name)
		})
	}
	return result, err
}

// cleanRelativePath validates and cleans a user's path, which is relative to a root.
func cleanRelativePath(path string, findings *rules.Findings) (string, error) {
	clean, inside := relpath.Clean(path)
	switch {
	case path == "":
		return "", usage.Errorf("PATH must not be empty")
	case !inside:
		return "", findings.AddViolation(rules.PathEscapes, path, "is absolute or has a .. component",
			"use a path relative to the root, without ..")
	case len(clean) > model.MaxPathBytes:
		return "", findings.AddViolation(rules.PathTooLong, path, fmt.Sprintf("is longer than %d bytes", model.MaxPathBytes), "shorten it")
	}
	return clean, nil
}

type preparer struct {
	PrepareOptions
	root     *disk.Root
	findings *rules.Findings
	created  []string
}

func (p *preparer) preparePath(ctx context.Context, path string) error {
	if path == "" && p.Leaf == LeafFile {
		return p.findings.AddTypeViolation(path, model.Dir, model.File)
	}
	for end := 1; end <= len(path); end++ {
		leaf := LeafDir
		if end == len(path) {
			leaf = p.Leaf
		} else if path[end] != '/' {
			continue
		}
		if err := p.root.WithParent(path[:end], func(d *disk.Dir, name string) error { return p.prepareComponent(ctx, d, name, leaf) }); err != nil {
			return err
		}
	}
	return nil
}

func (p *preparer) prepareComponent(ctx context.Context, d *disk.Dir, name string, leaf Leaf) error {
	path := relpath.Join(d.Path, name)
	stat, err := d.FD.StatAt(name)
	if errors.Is(err, fs.ErrNotExist) {
		err = p.createEntry(d, name, leaf)
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		stat, err = d.FD.StatAt(name) // Another process created the entry concurrently.
	}
	actual, expected := disk.GetKind(stat.Type), model.File
	if leaf == LeafDir || leaf == ParentsOnly && actual == model.Dir {
		expected = model.Dir
	}
	switch {
	case err != nil:
		return d.WrapError("stat", name, err)
	case actual != expected:
		return p.findings.AddTypeViolation(path, actual, expected)
	case actual == model.File && stat.Links > 1:
		return checkHardLink(ctx, p.root, path, p.findings)
	}
	return nil
}

func (p *preparer) createEntry(d *disk.Dir, name string, leaf Leaf) error {
	path := relpath.Join(d.Path, name)
	switch leaf {
	case LeafFile:
		return (&copier.Copier{Owner: (*copier.Owner)(p.Owner)}).CreateFileWithMode(d, name, 0o600, func(sys.FD) error {
			p.created = append(p.created, path)
			return nil
		})
	case LeafDir:
		if err := d.FD.Mkdir(name, 0o700); err != nil {
			return d.WrapError("mkdir", name, err)
		}
		p.created = append(p.created, path)
		dir, err := p.root.OpenDir(path)
		if err != nil {
			return err
		}
		defer dir.Close()
		return copier.SetModeAndOwner(dir, 0o700, (*copier.Owner)(p.Owner))
	}
	return nil
}

// checkHardLink adds a finding if the file at path has a hard link outside root, since a write would change that link's
// content too.
func checkHardLink(ctx context.Context, root *disk.Root, path string, findings *rules.Findings) error {
	checker, err := rules.Compile(audit.Policy{}, rules.ForPrepare)
	if err != nil {
		return err
	}
	// An unreadable directory can only lower the count of links inside root, so it cannot hide an external hard link.
	var found rules.Findings
	tree, err := scan.Run(ctx, disk.Source{Root: root}, scan.Job{Checker: checker}, &found)
	if tree == nil && !errors.Is(err, rules.ErrViolation) {
		return err
	}
	isShared := func(finding rules.Finding) bool { return finding.Path == path && finding.Rule == rules.HardlinkEscapes }
	if entry := tree.Lookup(path); entry != nil && !entry.Incomplete && !slices.ContainsFunc(found, isShared) {
		return nil
	}
	return findings.AddViolation(rules.HardlinkEscapes, path,
		"has a hard link outside the root, which a write would change too", "delete it first")
}
