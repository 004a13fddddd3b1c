package snapshot

import (
	"context"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/git/ignore"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// LayerTrees contains the trees of one layer that NewEnvironment requires. The trees may be partial, as for an overlay:
// they must contain each path that is queried, its parents, and the .gitignore files in those parents.
type LayerTrees struct {
	Task taskfile.File
	// Own contains the layer's entries. Merged contains the entries of the stack up to and including this layer.
	Own, Merged *model.Entry
}

// Environment divides a stack into tracked paths and the task's environment: its dependencies and
// untracked files, such as a venv or a build. It is safe for concurrent use.
type Environment struct {
	// TaskTree is the tree before the first submission, or the stack's full tree if there is no submission.
	TaskTree *model.Entry
	// DependencyPaths lists the topmost paths of Dependencies.
	DependencyPaths []string
	Dependencies    relpath.Set

	layers []LayerTrees
	// matchers[i] uses the .gitignore files of layers[i].Merged.
	matchers  []*ignore.Matcher
	taskIndex int
}

// NewEnvironment classifies the entries of layers. It reads file content from files.
func NewEnvironment(ctx context.Context, layers []LayerTrees, files source.Files, algorithm model.Algorithm) *Environment {
	e := &Environment{layers: layers, taskIndex: len(layers) - 1}
	var tasks Tasks
	for index, layer := range layers {
		tasks = append(tasks, layer.Task)
		e.matchers = append(e.matchers, ignore.New(ctx, layer.Merged, files, algorithm))
		if layer.Task.IsSubmission() {
			e.taskIndex = min(e.taskIndex, max(index-1, 0))
		}
	}
	e.TaskTree = layers[e.taskIndex].Merged
	if e.DependencyPaths = tasks.ListTargets(); len(e.DependencyPaths) == 0 {
		e.addImplicitDependencies(taskfile.DependenciesDir, e.TaskTree.FindChild(taskfile.DependenciesDir))
	}
	e.Dependencies = relpath.NewSet(e.DependencyPaths...)
	return e
}

// BuildEnvironment classifies the entries of the stack.
func (s *Stack) BuildEnvironment(ctx context.Context) *Environment {
	var layers []LayerTrees
	for _, layer := range s.Layers {
		layers = append(layers, LayerTrees{Task: layer.Layout.Task, Own: layer.Layout.Tree, Merged: layer.Merged})
	}
	return NewEnvironment(ctx, layers, s.Files(), s.Algorithm())
}

// addImplicitDependencies adds the topmost entries at or below path that did not come from a commit.
func (e *Environment) addImplicitDependencies(path string, entry *model.Entry) {
	if entry == nil {
		return
	}
	if !e.isCommitted(path) {
		e.DependencyPaths = append(e.DependencyPaths, path)
		return
	}
	for _, child := range entry.Children() {
		e.addImplicitDependencies(relpath.Join(path, child.Name), child)
	}
}

func (e *Environment) isCommitted(path string) bool {
	return slices.ContainsFunc(e.layers, func(layer LayerTrees) bool {
		return layer.Task.HasCommit() && layer.Own.Lookup(path) != nil
	})
}

// IsIgnoredByTask reports whether the .gitignore files of TaskTree ignore path, which need not exist.
func (e *Environment) IsIgnoredByTask(path string, isDir bool) (bool, error) {
	return e.matchers[e.taskIndex].IsIgnored(path, isDir)
}

// IsSubmitted reports whether entry comes from a submission layer.
func (e *Environment) IsSubmitted(entry *model.Entry) bool {
	return e.layers[entry.Layer].Task.IsSubmission()
}

// IsAdded reports whether the layer of entry adds path, which is then absent from the lower layers.
func (e *Environment) IsAdded(path string, entry *model.Entry) bool {
	return entry.Layer == 0 || e.layers[entry.Layer-1].Merged.Lookup(path) == nil
}

// IsTracked reports whether the stack's entry at path is in no dependency, and is committed or not ignored.
// A submission's additions use the .gitignore files of that submission, and all other entries use those of TaskTree.
func (e *Environment) IsTracked(path string, entry *model.Entry) (bool, error) {
	switch {
	case e.Dependencies.Covers(path):
		return false, nil
	case e.isCommitted(path):
		return true, nil
	}
	matcher := e.matchers[e.taskIndex]
	if e.IsSubmitted(entry) && e.TaskTree.Lookup(path) == nil {
		matcher = e.matchers[entry.Layer]
	}
	ignored, err := matcher.IsIgnored(path, entry.IsDir())
	return !ignored && err == nil, err
}

// Contains reports whether the stack's entry at path belongs to the environment. A submission's entry never does.
func (e *Environment) Contains(path string, entry *model.Entry) (bool, error) {
	if e.IsSubmitted(entry) {
		return false, nil
	}
	tracked, err := e.IsTracked(path, entry)
	return !tracked && err == nil, err
}

// FilterTracked returns the stack's tree without its untracked entries.
func (e *Environment) FilterTracked() (*model.Entry, error) {
	tree := e.layers[len(e.layers)-1].Merged
	var untracked []string
	for cursor := range tree.All() {
		path := cursor.Path()
		// A submission can un-ignore a file below a directory that the task ignores.
		if cursor.IsDir() && e.IsSubmitted(cursor.Entry) && !e.Dependencies.Covers(path) {
			continue
		}
		if tracked, err := e.IsTracked(path, cursor.Entry); err != nil {
			return nil, err
		} else if !tracked {
			untracked = append(untracked, path)
			cursor.SkipChildren()
		}
	}
	return tree.WithoutPaths(relpath.NewSet(untracked...)), nil
}
