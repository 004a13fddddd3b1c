package snapshot

import (
	"fmt"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
)

// Layout is a snapshot's tree as it appears in a workspace. It shares its entries with the stored tree.
type Layout struct {
	Task taskfile.File
	Tree *model.Entry
	// ToStored maps a workspace path to its path in the snapshot.
	ToStored relpath.Map
	// copied is Tree without the dependencies.
	copied *model.Entry
}

// NewLayout moves each dependency to its target, and drops the task file.
func NewLayout(stored *model.Entry, task taskfile.File, findings *rules.Findings) (*Layout, error) {
	l := &Layout{Task: task, Tree: stored.WithEntry(taskfile.Name, nil), ToStored: relpath.Map{}}
	for _, dependency := range task.Dependencies {
		parent, _ := relpath.Split(taskfile.GetDependencyPath(dependency.Target))
		l.Tree = l.Tree.WithEntry(taskfile.GetDependencyPath(dependency.Target), nil).WithoutEmptyDirs(parent)
	}
	l.copied = l.Tree
	for _, dependency := range task.Dependencies {
		entry := stored.Lookup(taskfile.GetDependencyPath(dependency.Target))
		switch {
		case entry == nil:
			refuseMissingPath(taskfile.GetDependencyPath(dependency.Target), findings)
		case entry.Kind == model.Link:
			_ = findings.AddTypeViolation(taskfile.GetDependencyPath(dependency.Target), entry.Kind, model.Dir)
		case l.Tree.Lookup(dependency.Target) != nil:
			findings.Add(rules.PathsOverlap, rules.Error, dependency.Target,
				"is a dependency's target, but another entry is stored at that path", "remove one of them")
		case CheckParents(l.Tree, dependency.Target, findings):
			l.Tree, l.ToStored[dependency.Target] = l.Tree.WithEntry(dependency.Target, entry), taskfile.GetDependencyPath(dependency.Target)
		}
	}
	for _, path := range task.Copy {
		if CheckParents(l.Tree, path, findings) && l.Tree.Lookup(path) == nil {
			refuseMissingPath(path, findings)
		}
	}
	if expected := l.Tree.CountDescendants() + 1; task.PreservesMtimes() && int64(len(task.Mtimes)) != expected {
		return nil, fmt.Errorf(`%s is malformed: "mtimes" has %d elements, expected %d`, taskfile.Name, len(task.Mtimes), expected)
	}
	return l, findings.Err()
}

func refuseMissingPath(path string, findings *rules.Findings) {
	findings.Add(rules.PathMissing, rules.Error, path, "is named by "+taskfile.Name+", but is not in the tree",
		"add it, or correct the task file")
}

// CheckParents reports whether each parent of path is a directory or missing.
func CheckParents(tree *model.Entry, path string, findings *rules.Findings) bool {
	for parent, _ := relpath.Split(path); parent != ""; parent, _ = relpath.Split(parent) {
		if entry := tree.Lookup(parent); entry != nil && entry.Kind != model.Dir {
			_ = findings.AddTypeViolation(parent, entry.Kind, model.Dir)
			return false
		}
	}
	return true
}

// listRoots returns the copy paths, or the top-level entries if there are none, and the dependency targets.
func (l *Layout) listRoots() []string {
	if len(l.Task.Copy) > 0 {
		return slices.Concat(l.Task.Copy, l.Task.ListTargets())
	}
	return slices.Concat(l.copied.ListNames(""), l.Task.ListTargets())
}

// ApplyTo deletes the removed paths from below, which may be nil, and merges the layout into it.
// It ignores --replace-path patterns; Stack.Apply applies those too.
func (l *Layout) ApplyTo(below *model.Entry) *model.Entry {
	if below == nil {
		return l.Tree
	}
	return model.Merge(below.WithoutPaths(relpath.NewSet(l.Task.Removed...)), l.Tree)
}
