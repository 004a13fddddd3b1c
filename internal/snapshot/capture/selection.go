package capture

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/git/ignore"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// selection decides which entries of an input a capture includes.
type selection struct {
	task taskfile.Task
	// namedPaths contains the paths of --copy and the sources of --dependency.
	namedPaths []string
	// onlyNamed is nil unless only namedPaths are included.
	onlyNamed *relpath.Set
	// omitted contains the store, and the targets of the dependencies.
	omitted relpath.Set
	// storePath is the store's path, if it is inside the input.
	storePath string

	// exclude includes the patterns of the preset, which excludeTracker does not require to match.
	exclude, replace               relpath.Globs
	excludeTracker, replaceTracker *relpath.Tracker
	ignore                         *ignore.Patterns

	omittedPaths []string
	mutex        sync.Mutex
	ignoredPaths []string
}

func newSelection(ctx context.Context, request *Request, exclude relpath.Globs) (*selection, error) {
	s := &selection{task: request.Task, exclude: exclude}
	requiredExcludes, err := relpath.ParseGlobs(request.Policy.Exclude)
	if err != nil {
		return nil, err
	}
	if s.replace, err = relpath.ParseGlobs(request.ReplacePaths); err != nil {
		return nil, err
	}
	if index := slices.IndexFunc(s.replace, func(pattern string) bool { return !utf8.ValidString(pattern) }); index >= 0 {
		return nil, usage.Errorf("--replace-path must be valid UTF-8, got %.100q", s.replace[index])
	}
	if s.ignore, err = ignore.LoadPatterns(ctx, request.Ignore, request.IgnoreFiles); err != nil {
		return nil, err
	}
	s.excludeTracker, s.replaceTracker = relpath.NewTracker("--exclude", requiredExcludes), relpath.NewTracker("--replace-path", s.replace)

	for _, dependency := range s.task.Dependencies {
		s.namedPaths = append(s.namedPaths, dependency.Source)
	}
	for _, target := range s.task.ListTargets() {
		overlaps := func(source string) bool { return relpath.IsWithin(source, target) || relpath.IsWithin(target, source) }
		if !slices.ContainsFunc(s.namedPaths, overlaps) {
			s.omittedPaths = append(s.omittedPaths, target)
		}
	}
	s.omitted, s.namedPaths = relpath.NewSet(s.omittedPaths...), append(s.namedPaths, s.task.Copy...)
	if len(s.task.Copy) > 0 || request.DependenciesOnly {
		s.onlyNamed = new(relpath.NewSet(s.namedPaths...))
	}
	for _, path := range s.namedPaths {
		if s.exclude.Covers(path, true) {
			return nil, usage.Errorf("%s is named by --copy or --dependency, but matches --exclude", text.QuoteName(path))
		} else if s.ignore.Covers(path, true) {
			return nil, usage.Errorf("%s is named by --copy or --dependency, but matches --ignore", text.QuoteName(path))
		}
	}
	return s, nil
}

// omitStore skips the store, which is at path in the input.
func (s *selection) omitStore(path string) {
	s.storePath, s.omitted = path, relpath.NewSet(append(s.omittedPaths, path)...)
}

// isPartial reports whether any filter other than the exclude patterns may skip an entry.
func (s *selection) isPartial() bool {
	return s.onlyNamed != nil || len(s.omittedPaths)+len(s.replace) > 0 || s.ignore != nil
}

// isUnselected applies every filter except --exclude and --ignore. A task file is always listed, so that it can be rejected.
func (s *selection) isUnselected(dir, name string, isDir bool) bool {
	switch {
	case s.omitted.CoversIn(dir, name):
		return true
	case dir == "" && name == taskfile.Name:
		return false
	case s.onlyNamed != nil:
		return !s.onlyNamed.CoversIn(dir, name) && !s.onlyNamed.HasDescendant(relpath.Join(dir, name))
	case len(s.replace) > 0:
		path := relpath.Join(dir, name)
		return !s.replace.Covers(path, isDir) && (!isDir || !s.replace.MayCover(path))
	}
	return false
}

// skipEntry is a relpath.Filter for the entries that the capture omits.
func (s *selection) skipEntry(dir, name string, isDir bool) bool {
	return s.exclude.Match(dir, name, isDir) || s.isUnselected(dir, name, isDir) || s.ignore.Match(dir, name, isDir)
}

// skipAndRecord is like skipEntry, but also records the matched patterns and the ignored paths.
func (s *selection) skipAndRecord(dir, name string, isDir bool) bool {
	if !s.skipEntry(dir, name, isDir) {
		s.replaceTracker.RecordEntry(dir, name, isDir)
		return false
	}
	if s.excludeTracker.Match(dir, name, isDir) || s.exclude.Match(dir, name, isDir) {
		return true
	}
	if isDir {
		s.excludeTracker.RecordSkippedDir(dir, name)
	}
	if !s.isUnselected(dir, name, isDir) {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.ignoredPaths = append(s.ignoredPaths, strings.Clone(relpath.Join(dir, name)))
	}
	return true
}

// finishTree completes tree, which was listed with skipAndRecord, and checks that each pattern and named path matched.
func (s *selection) finishTree(tree *Tree, j *job) error {
	tree.Ignored = slices.Sorted(slices.Values(slices.Concat(tree.Ignored, s.ignoredPaths)))
	if len(s.replace) > 0 {
		tree.Root = removeEmptyDirs("", tree.Root, func(path string) bool { return s.replace.Covers(path, true) })
	}
	if tree.changes != nil || tree.Root.Incomplete { // A changeset checks its own patterns; a truncated listing is refused.
		return nil
	}
	if err := s.checkPatternsMatched(tree, j); err != nil {
		return cmp.Or(tree.readErr, err)
	}
	return s.checkNamedPaths(tree, &j.findings)
}

func (s *selection) checkPatternsMatched(tree *Tree, j *job) error {
	if j.SkipPatternCheck {
		for _, unmatched := range s.excludeTracker.FindUnmatched(tree.listNames) {
			tree.UnmatchedExcludes = append(slices.Clip(tree.UnmatchedExcludes), unmatched.Pattern)
		}
		return nil
	}
	if j.base != nil && !s.replaceTracker.AllMatched() { // A pattern that only removes files of the base has an effect.
		for cursor := range j.base.Tree.All() {
			s.replaceTracker.RecordPath(cursor.Path(), cursor.IsDir())
		}
	}
	warnings, err := rules.CheckPatternsMatched(j.AllowUnmatched, tree.listNames, s.excludeTracker, s.replaceTracker)
	j.findings = append(j.findings, warnings...)
	return err
}

// checkNamedPaths verifies that each of namedPaths exists, and has no symlink among its ancestors.
func (s *selection) checkNamedPaths(tree *Tree, findings *rules.Findings) error {
	for _, path := range s.namedPaths {
		isTarget := slices.ContainsFunc(s.task.Dependencies,
			func(d taskfile.Dependency) bool { return d.Target == path && d.Source != path })
		isSource := slices.ContainsFunc(s.task.Dependencies, func(d taskfile.Dependency) bool { return d.Source == path })
		switch entry := tree.Root.Lookup(path); {
		case !snapshot.CheckParents(tree.Root, path, findings):
			return rules.ErrViolation
		case entry == nil && !isTarget:
			return cmp.Or(tree.readErr, newMissingPathError(tree, path))
		case entry != nil && entry.Kind == model.Link && isSource:
			return findings.AddTypeViolation(path, entry.Kind, model.Dir)
		}
	}
	return nil
}

// newMissingPathError returns the error for the missing path. It suggests a similar name from the same directory, if any.
func newMissingPathError(tree *Tree, path string) error {
	err := &fs.PathError{Op: "stat", Path: tree.name + "/" + path, Err: syscall.ENOENT}
	dir, name := relpath.Split(path)
	switch similar, found := usage.FindSimilar(name, tree.listNames(dir)); {
	case !found || similar == name:
		return err
	case norm.NFC.String(similar) == norm.NFC.String(name):
		return fmt.Errorf("%w; %+q differs from the existing %+q only in Unicode normalization (NFC and NFD)", err, name, similar)
	default:
		return fmt.Errorf("%w; did you mean %s?", err, text.QuoteShell(relpath.Join(dir, similar)))
	}
}

// arrangeTree returns the tree to store, in which each dependency is below DependenciesDir, and the map from its paths
// to the paths in listed.
func (s *selection) arrangeTree(listed *model.Entry, findings *rules.Findings) (stored *model.Entry, toSource relpath.Map) {
	stored, toSource = listed, relpath.Map{}
	if parent, _ := relpath.Split(s.storePath); !slices.Contains(s.task.Copy, parent) {
		stored = stored.WithoutEmptyDirs(parent)
	}
	if s.onlyNamed != nil {
		copied := relpath.NewSet(s.task.Copy...)
		stored = filterTree(stored, func(dir, name string, _ bool) bool {
			return !copied.CoversIn(dir, name) && !copied.HasDescendant(relpath.Join(dir, name))
		})
	}
	stored = stored.WithoutPaths(relpath.NewSet(s.task.ListTargets()...))
	if len(s.task.Dependencies) > 0 && stored.FindChild(taskfile.DependenciesDir) != nil {
		findings.Add(rules.TargetExists, rules.Error, taskfile.DependenciesDir,
			"cannot be copied with --dependency, which stores the dependencies under that name",
			"name the other paths with --copy, or add --dependency "+taskfile.DependenciesDir)
	}
	for _, dependency := range s.task.Dependencies {
		if entry := listed.Lookup(dependency.Source); entry != nil {
			if dependency.Source != dependency.Target {
				entry = entry.Clone()
			}
			storedPath := taskfile.GetDependencyPath(dependency.Target)
			stored, toSource[storedPath] = stored.WithEntry(storedPath, entry), dependency.Source
		}
	}
	return stored, toSource
}
