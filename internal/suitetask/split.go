package suitetask

import (
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/format/suitefile"
)

// partition divides a directory task. None of its trees has an empty directory, so git and the disk produce equal trees.
type partition struct {
	// visible is the tree of the snapshot NAME, and solved is that tree with the solution files.
	visible, solved *model.Entry
	solution, tests *model.Entry
	// withoutSolution is the tree from which NAME:tests selects its matches.
	withoutSolution *model.Entry
	// retainedPatterns lists the solution patterns with a file that NAME:tests would remove. The other patterns are omitted, so
	// that they do not exempt a file which a run creates, such as a conftest.py in the solution's directory.
	retainedPatterns []string
}

func splitDirectory(root *model.Entry, table *suitefile.Table) (p partition) {
	p.solution = filterTree(root, table.Solution, true)
	p.withoutSolution = filterTree(root, table.Solution, false)
	p.tests = filterTree(p.withoutSolution, table.Tests, true)
	p.visible = filterTree(p.withoutSolution, table.Tests, false)
	p.solved = model.Merge(p.visible, p.solution)
	overlap := filterTree(p.solution, table.ListReplacePatterns(), true)
	for _, pattern := range table.Solution {
		if len(filterTree(overlap, relpath.Globs{pattern}, true).Children()) > 0 {
			p.retainedPatterns = append(p.retainedPatterns, pattern)
		}
	}
	return p
}

// filterTree returns the files of root that patterns cover if keepMatches is set, and otherwise the rest.
// It omits empty directories.
func filterTree(root *model.Entry, patterns relpath.Globs, keepMatches bool) *model.Entry {
	var filter func(path string, dir *model.Entry, parentMatches bool) *model.Entry
	filter = func(path string, dir *model.Entry, parentMatches bool) *model.Entry {
		var children []*model.Entry
		for _, child := range dir.Children() {
			matches := parentMatches || patterns.Match(path, child.Name, child.IsDir())
			if child.IsDir() {
				if child = filter(relpath.Join(path, child.Name), child, matches); len(child.Children()) > 0 {
					children = append(children, child)
				}
			} else if matches == keepMatches {
				children = append(children, child)
			}
		}
		return dir.WithChildren(children)
	}
	return filter("", root, false)
}

// selectFiles returns the tree of root's regular files that satisfy isSelected.
func selectFiles(root *model.Entry, isSelected func(*model.Cursor) bool) *model.Entry {
	var paths []string
	for cursor := range root.All() {
		if cursor.Kind == model.File && isSelected(cursor) {
			paths = append(paths, cursor.Path())
		}
	}
	return root.SelectPaths(relpath.NewSet(paths...))
}
