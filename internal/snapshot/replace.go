package snapshot

import (
	"context"
	"iter"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
)

// maxAliasSteps bounds the search for matching paths below all of a run's symlinks.
const maxAliasSteps = 2_000_000

// Apply returns the result of applying layout to the stack, which may be empty. The layout's removals and the matches of its
// --replace-path patterns are deleted first. The warnings name the run's symlinks that were removed.
func (s *Stack) Apply(ctx context.Context, layout *Layout) (*model.Entry, rules.Findings, error) {
	if s.Tree == nil || len(layout.Task.Replace) == 0 {
		return layout.ApplyTo(s.Tree), nil, nil
	}
	r := &replacer{patterns: layout.Task.Replace, retained: layout.Task.Retain, environment: s.BuildEnvironment(ctx)}
	remaining, err := r.removeMatches("", s.Tree, false)
	if err != nil {
		return nil, nil, err
	}
	r.merged = layout.ApplyTo(remaining)
	var aliases []string
	var warnings rules.Findings
	for cursor := range s.iterateRunSymlinks(remaining) {
		if path := cursor.Path(); layout.Tree.Lookup(path) == nil && r.reachesMatch(path, path, map[*model.Entry]bool{}) {
			aliases = append(aliases, path)
			warnings.Add(rules.ChangeOmitted, rules.Warn, path,
				"is a symlink of the run that resolves to a path matched by --replace-path, so it was removed",
				"do not link to a directory that contains tests")
		}
	}
	return r.merged.WithoutPaths(relpath.NewSet(aliases...)), warnings, ctx.Err()
}

// iterateRunSymlinks yields the symlinks of tree that come from a run's changes layer.
func (s *Stack) iterateRunSymlinks(tree *model.Entry) iter.Seq[*model.Cursor] {
	isRun := func(task taskfile.File) bool { return task.IsSubmission() && task.Changes == taskfile.ByRun }
	return func(yield func(*model.Cursor) bool) {
		tasks := s.Tasks()
		if !slices.ContainsFunc(tasks, isRun) {
			return
		}
		for cursor := range tree.All() {
			if cursor.Kind == model.Link && isRun(tasks[cursor.Layer]) && !yield(cursor) {
				return
			}
		}
	}
}

type replacer struct {
	patterns    relpath.Globs
	retained    relpath.Globs
	environment *Environment
	// merged is the tree in which symlinks are resolved.
	merged    *model.Entry
	cache     model.ResolveCache
	stepCount int
}

// removeMatches returns entry without the matches at or below path, or nil if entry is removed entirely.
func (r *replacer) removeMatches(path string, entry *model.Entry, parentMatches bool) (*model.Entry, error) {
	matches := parentMatches || path != "" && r.patterns.MatchPath(path, entry.IsDir())
	isIntactDependency := r.environment.Dependencies.Has(path) && r.environment.TaskTree.Lookup(path) == entry
	isRetained := path != "" && r.retained.MatchPath(path, entry.IsDir())
	if isIntactDependency || isRetained || !matches && (!entry.IsDir() || !r.patterns.MayCover(path)) {
		return entry, nil
	}
	var children []*model.Entry
	for _, child := range entry.Children() {
		remaining, err := r.removeMatches(relpath.Join(path, child.Name), child, matches)
		if err != nil {
			return nil, err
		} else if remaining != nil {
			children = append(children, remaining)
		}
	}
	if matches && len(children) == 0 {
		original := entry
		if r.environment.IsSubmitted(entry) {
			original = r.environment.TaskTree.Lookup(path)
		}
		if original == nil {
			return nil, nil
		} else if isEnvironment, err := r.environment.Contains(path, original); !isEnvironment {
			return nil, err
		} else if original != entry && (!original.IsDir() || !entry.IsDir()) {
			return r.removeMatches(path, original, true) // Discard the run's entry, and restore the task's original.
		}
	}
	if slices.Equal(children, entry.Children()) {
		return entry, nil // Callers compare pointers to find unchanged subtrees.
	}
	return entry.WithChildren(children), nil
}

// reachesMatch reports whether a pattern matches an existing path at or below alias, which is a path to
// realPath through symlinks. It returns true where that cannot be decided, so that the symlink is removed.
func (r *replacer) reachesMatch(alias, realPath string, visited map[*model.Entry]bool) bool {
	if !r.patterns.MayCover(alias) {
		return false
	}
	target, _ := model.Resolver{Cache: &r.cache}.Resolve([]*model.Entry{r.merged}, realPath) // Only Resolver.Load can fail.
	if !target.Entry.IsDir() || visited[target.Entry] {
		return target.Entry.IsDir() && r.patterns.MatchPath(alias, true)
	}
	visited[target.Entry] = true
	if r.patterns.MatchPath(alias, true) {
		return true
	}
	for _, child := range target.Entry.Children() {
		r.stepCount++
		childAlias := relpath.Join(alias, child.Name)
		if r.stepCount > maxAliasSteps || r.patterns.MatchPath(childAlias, child.IsDir()) ||
			child.Kind != model.File && r.reachesMatch(childAlias, relpath.Join(target.Path, child.Name), visited) {
			return true
		}
	}
	return false
}
