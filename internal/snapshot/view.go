package snapshot

import (
	"slices"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// Files returns the files of s.Tree, each of which is verified against its entry as it is read.
func (s *Stack) Files() source.Layered {
	var files source.Layered
	for _, layer := range s.Layers {
		files = append(files, source.MapPaths(layer.Files(), layer.Layout.ToStored))
	}
	return files
}

// GetFixedMtime returns the fixed mtime of the last layer that contains entry.
func (s *Stack) GetFixedMtime(_ string, entry *model.Entry) time.Time {
	return s.Layers[entry.Layer].Time
}

// GetMode returns an entry's mode in a workspace. The group and other bits come from its
// snapshot's root and, for a file, from original, its stored mode.
func (s *Stack) GetMode(entry *model.Entry, original uint16) uint16 {
	dirMode := 0o700 | s.Layers[entry.Layer].Stat.Mode&0o055
	if entry.Kind == model.Dir {
		return dirMode
	}
	mode := 0o600 | dirMode&original&0o044
	if entry.IsExecutable() {
		mode |= mode & 0o444 >> 2
	}
	return mode
}

// ListRoots returns the paths that the stack owns in a destination that also has other content. They include the paths
// that a layer removes, except a directory that was only an ancestor of other roots: the stack does not own its other entries.
func (s *Stack) ListRoots() (roots []string) {
	for index, layer := range s.Layers {
		lowerRoots := relpath.NewSet(roots...)
		if task := layer.Layout.Task; task.Changes == "" {
			roots = append(roots, layer.Layout.listRoots()...)
		} else {
			roots = append(roots, listChangedPaths(s.Layers[index-1].Merged, layer.Layout.Tree)...)
		}
		roots = append(roots, slices.DeleteFunc(slices.Clone(layer.Layout.Task.Removed), lowerRoots.HasDescendant)...)
	}
	return roots
}

// Roots returns the result of ListRoots as a set.
func (s *Stack) Roots() relpath.Set { return relpath.NewSet(s.ListRoots()...) }

// listChangedPaths returns the paths of a changes layer's tree, except the directories that are only ancestors of changes.
func listChangedPaths(base, changes *model.Entry) (paths []string) {
	for cursor := range changes.All() {
		replaced := base.Lookup(cursor.Path())
		isNewLeaf := replaced == nil && len(cursor.Children()) == 0
		if !cursor.IsDir() || isNewLeaf || replaced != nil && !replaced.IsDir() {
			paths = append(paths, cursor.Path())
			cursor.SkipChildren()
		}
	}
	return paths
}

// Targets returns the sorted dependency targets of all layers.
func (s *Stack) Targets() []string { return s.Tasks().ListTargets() }

// ListDependencyPaths returns the paths that count as dependencies, given a stack's targets.
func ListDependencyPaths(targets []string) []string {
	if len(targets) == 0 {
		return []string{taskfile.DependenciesDir}
	}
	return targets
}

// BuildTreeWithMountPoints returns s.Tree with an empty mount point for each dependency, and its files.
// It adds a violation for a dependency that a later layer changes, since no directory of the store contains the result.
func (s *Stack) BuildTreeWithMountPoints(findings *rules.Findings) (*model.Entry, source.Files, error) {
	tree, emptyPaths := s.Tree, relpath.Map{}
	for _, layer := range s.Layers {
		for _, target := range layer.Layout.Task.ListTargets() {
			dependency := layer.Layout.Tree.Lookup(target)
			if s.Tree.Lookup(target) != dependency {
				findings.Add(rules.PathsOverlap, rules.Error, target,
					"is a dependency that another layer changes, so it cannot be mounted from the store",
					"omit --mounts, or capture the changes with --mounts or --gitignore")
				continue
			}
			point := &model.Entry{
				Kind: dependency.Kind, Mode: 0o644, Layer: dependency.Layer,
				Sum: content.HashBytes(s.Algorithm(), nil), Hashed: true,
			}
			tree, emptyPaths[target] = tree.WithEntry(target, point), ""
		}
	}
	return tree, source.MapPaths(s.Files(), emptyPaths), findings.Err()
}
