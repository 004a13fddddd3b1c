package gitinit

import (
	"context"
	"regexp"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/ignore"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// tagLabel is the label whose value names the tag of the commit.
const tagLabel = "tag"

// invalidTagPattern matches what git-check-ref-format(1) or git-tag(1) rejects in the name of a tag.
const invalidTagPattern = `[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[/.]$|^$`

// CheckStack adds a finding if stack has a .git at its root, and returns an error if its label "tag" is not a valid tag name.
func CheckStack(stack *snapshot.Stack, findings *rules.Findings) error {
	if stack.Tree.FindChild(DirName) != nil {
		return findings.AddViolation(rules.TargetExists, DirName,
			"is part of the snapshot, so --git-init cannot create a repository there",
			"omit --git-init, or capture the task with --exclude .git")
	}
	if tag, found := stack.Tasks().FindLabel(tagLabel); found && regexp.MustCompile(invalidTagPattern).MatchString(tag) {
		return usage.Errorf("--git-init: the label %s=%q is not a valid git tag name; see git-check-ref-format(1)", tagLabel, tag)
	}
	return nil
}

// Create writes a repository of the stack's tracked files to .git in the private directory parent, with the modes,
// the owner and the mtimes that copying assigns. Its index has no stat data until Repository.WriteIndex.
func Create(ctx context.Context, stack *snapshot.Stack, copying *copier.Copier, parent *disk.Root) (*Repository, error) {
	return createRepository(ctx, stack, copying, parent, nil)
}

// CreateWithCopy is like Create, and also copies entries, a subset of the stack's tree, into worktree, which may be parent.
// It reads each file once. copying must have an Mtime and an Atime.
func CreateWithCopy(ctx context.Context, stack *snapshot.Stack, copying *copier.Copier, parent *disk.Root,
	entries *model.Entry, worktree *disk.Root,
) (*Repository, error) {
	return createRepository(ctx, stack, copying, parent, &worktreeCopy{copier: copying, entries: entries, root: worktree})
}

func createRepository(ctx context.Context, stack *snapshot.Stack, copying *copier.Copier, parent *disk.Root,
	sharedCopy *worktreeCopy,
) (*Repository, error) {
	environment := stack.BuildEnvironment(ctx)
	in := input{files: stack.Files(), algorithm: stack.Algorithm(), copy: sharedCopy}
	in.tag, _ = stack.Tasks().FindLabel(tagLabel)
	var err error
	if in.tree, err = environment.FilterTracked(); err != nil {
		return nil, err
	}
	matcher := ignore.New(ctx, stack.Tree, in.files, in.algorithm)
	for _, path := range listUntrackedPaths("", stack.Tree, in.tree) {
		// A dependency is listed even if it is ignored now, since a run may edit .gitignore.
		if ignored, err := matcher.IsIgnored(path, stack.Tree.Lookup(path).IsDir()); err != nil {
			return nil, err
		} else if !ignored || environment.Dependencies.Has(path) {
			in.excludedPaths = append(in.excludedPaths, path)
		}
	}
	repository, err := writeRepository(ctx, parent, in)
	if err != nil {
		return nil, err
	}
	written, err := parent.Scan(ctx, disk.Scan{NameFilter: map[string][]string{"": {DirName}}})
	if err != nil {
		return nil, err
	}
	written.Root.SetLayer(int(stack.Tree.Layer))
	return repository, copying.ApplyMetadata(ctx, written.Root, parent)
}

// listUntrackedPaths returns the topmost paths that are in all but not in tracked. path is the path of both directories.
func listUntrackedPaths(path string, all, tracked *model.Entry) (paths []string) {
	for entry, trackedEntry := range model.PairChildren(all, tracked) {
		if trackedEntry == nil {
			paths = append(paths, relpath.Join(path, entry.Name))
		} else if entry != trackedEntry {
			paths = append(paths, listUntrackedPaths(relpath.Join(path, entry.Name), entry, trackedEntry)...)
		}
	}
	return paths
}
