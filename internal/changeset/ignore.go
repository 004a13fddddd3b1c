package changeset

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
	"github.com/snapfreeze/snapfreeze/internal/git/ignore"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// omission specifies whether a change is omitted, and how that is reported.
type omission uint8

const (
	notOmitted omission = iota
	omitIgnored
	// omitEnvironment also causes a warning.
	omitEnvironment
)

// ignoreFilter implements --ignore and --gitignore. It deletes ignored additions from After before the trees are
// compared, so a tracked path that an ignored entry replaced counts as removed, as in git.
type ignoreFilter struct {
	*Changeset
	// environment and runMatcher are nil without --gitignore. runMatcher uses the .gitignore files of After.
	environment     *snapshot.Environment
	runMatcher      *ignore.Matcher
	dependencyNames map[string]bool

	mutex              sync.Mutex
	ignoredPaths       []string
	environmentChanges []string
}

func (b *builder) newIgnoreFilter(ctx context.Context) (*ignoreFilter, error) {
	f := &ignoreFilter{Changeset: b.Changeset}
	if !b.options.Gitignore {
		return f, nil
	}
	if b.Before.Files == nil || b.After.Tree != nil && b.After.Files == nil {
		return nil, usage.Errorf("--gitignore reads .gitignore files, whose content is not in a manifest; name the tree instead")
	}
	if b.layerTrees == nil {
		b.layerTrees = []snapshot.LayerTrees{{Own: b.Before.Tree, Merged: b.Before.Tree}}
	}
	f.environment = snapshot.NewEnvironment(ctx, b.layerTrees, b.Before.Files, b.Algorithm)
	f.runMatcher = ignore.NewWithLookup(ctx, b.Algorithm, f.lookUpGitignore)
	f.dependencyNames = map[string]bool{}
	for _, path := range f.environment.DependencyPaths {
		_, name := relpath.Split(path)
		f.dependencyNames[name] = true
	}
	return f, nil
}

// lookUpGitignore returns the run's version of the .gitignore at path or, if path is excluded, the task's version.
func (f *ignoreFilter) lookUpGitignore(path string) (*model.Entry, source.Files, error) {
	switch {
	case f.options.Exclude.Covers(path, false):
		return f.Before.Tree.Lookup(path), f.Before.Files, nil
	case f.After.Root == nil:
		return f.After.Tree.Lookup(path), f.After.Files, nil
	}
	stat, err := f.After.Root.StatPath(path) // The scan that builds After.Tree is still running.
	if _, hasNoParent := errors.AsType[*disk.ComponentError](err); hasNoParent || errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	entry := &model.Entry{Name: ignore.FileName, Kind: disk.GetKind(stat.Type)}
	disk.CopyStat(entry, stat)
	return entry, disk.Source{Root: f.After.Root}, err
}

// isActive reports whether any addition can be omitted.
func (f *ignoreFilter) isActive() bool {
	return f.options.Gitignore || f.options.Ignore != nil
}

// pruneTree calls pruneChildren on after, the directory at dir, and on each directory below it.
func (f *ignoreFilter) pruneTree(dir string, before, after *model.Entry) error {
	if !f.isActive() {
		return nil
	}
	err := f.pruneChildren(dir, before, after)
	for _, child := range after.Children() {
		if child.IsDir() && err == nil {
			err = f.pruneTree(relpath.Join(dir, child.Name), before.FindChild(child.Name), child)
		}
	}
	return err
}

// pruneChildren deletes the omitted additions from after, the directory at dir. before, its counterpart, may be nil.
// It is safe for concurrent use on different directories.
func (f *ignoreFilter) pruneChildren(dir string, before, after *model.Entry) error {
	kept := make([]*model.Entry, 0, len(after.Children()))
	for previous, child := range model.PairChildren(before, after) {
		if child == nil {
			continue
		}
		if previous != nil && previous.IsDir() == child.IsDir() && !child.Kind.IsSpecial() {
			kept = append(kept, child)
			continue
		}
		path := relpath.Join(dir, child.Name)
		reason, err := f.classifyAddition(path, child, before)
		if err != nil {
			return err
		}
		if reason == notOmitted {
			kept = append(kept, child)
		} else if child.IsDir() || f.isSelected(path, false) {
			f.recordOmission(path, reason)
		}
	}
	after.SetChildren(kept)
	return nil
}

// classifyAddition returns the omission for the new entry at path. parent is its directory in Before, or nil.
func (f *ignoreFilter) classifyAddition(path string, entry, parent *model.Entry) (omission, error) {
	switch {
	case f.options.Ignore.Covers(path, entry.IsDir()):
		return omitIgnored, nil
	case !f.options.Gitignore:
		return notOmitted, nil
	}
	if found, err := f.extendsEnvironment(path, entry, parent); found || err != nil {
		return omitEnvironment, err
	}
	if entry.Kind.IsSpecial() || isInRepository(path) {
		return omitIgnored, nil
	}
	if ignored, err := f.runMatcher.IsIgnored(path, entry.IsDir()); ignored || err != nil {
		return omitIgnored, err
	}
	return notOmitted, nil
}

func isInRepository(path string) bool { return strings.Contains("/"+path+"/", "/"+gitinit.DirName+"/") }

func (f *ignoreFilter) recordOmission(path string, reason omission) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.ignoredPaths = append(f.ignoredPaths, path)
	if reason == omitEnvironment {
		f.environmentChanges = append(f.environmentChanges, path)
	}
}
