package changeset

import (
	"context"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
	"github.com/snapfreeze/snapfreeze/internal/git/ignore"
)

// patternFilter selects the entries that are not read, and records which patterns matched.
type patternFilter struct {
	only, exclude               relpath.Globs
	onlyTracker, excludeTracker *relpath.Tracker
	// manifestExclude contains the excludes that a manifest on either side was written with.
	manifestExclude relpath.Globs
	mountPoints     []string
	// skipsRepository omits a top-level .git.
	skipsRepository bool
	// readsGitignore is set with --gitignore.
	readsGitignore bool
}

func newPatternFilter(options Options) *patternFilter {
	mustMatch := options.Exclude
	if options.Purpose == ForListing {
		mustMatch = nil // A mistyped --exclude only makes a listing longer.
	}
	return &patternFilter{
		only: options.Only, exclude: options.Exclude, readsGitignore: options.Gitignore,
		onlyTracker: relpath.NewTracker("--only", options.Only), excludeTracker: relpath.NewTracker("--exclude", mustMatch),
	}
}

// skipEntry reports whether the entry name in dir counts as unchanged, regardless of its type and content.
func (f *patternFilter) skipEntry(dir, name string, isDir bool) bool {
	f.recordMatches(dir, name, isDir)
	return dir == "" && name == gitinit.DirName && f.skipsRepository ||
		f.exclude.Match(dir, name, isDir) || f.manifestExclude.Match(dir, name, isDir) ||
		len(f.mountPoints) > 0 && slices.Contains(f.mountPoints, relpath.Join(dir, name)) ||
		len(f.only) > 0 && !f.only.MayCover(relpath.Join(dir, name))
}

// skipUnlessGitignore is like skipEntry, but returns false for a .gitignore file that --gitignore must read.
func (f *patternFilter) skipUnlessGitignore(dir, name string, isDir bool) bool {
	isNeeded := f.readsGitignore && name == ignore.FileName && !isDir
	return f.skipEntry(dir, name, isDir) && !isNeeded
}

// pruneTree deletes the skipped entries of tree, after it has recorded the matches among them.
func (f *patternFilter) pruneTree(tree *model.Entry) {
	f.recordTree("", tree)
	tree.PruneByFilter(f.skipUnlessGitignore)
}

func (f *patternFilter) allMatched() bool {
	return f.onlyTracker.AllMatched() && f.excludeTracker.AllMatched()
}

func (f *patternFilter) recordMatches(dir, name string, isDir bool) {
	f.onlyTracker.RecordEntry(dir, name, isDir)
	f.excludeTracker.RecordEntry(dir, name, isDir)
}

// mayMatchBelow reports whether a pattern that has not matched yet could match in the directory at path.
func (f *patternFilter) mayMatchBelow(path string) bool {
	return f.onlyTracker.ListPendingPatterns().MayCover(path) || f.excludeTracker.ListPendingPatterns().MayCover(path)
}

func (f *patternFilter) recordTree(path string, dir *model.Entry) {
	if len(dir.Children()) == 0 || !f.mayMatchBelow(path) {
		return
	}
	for _, child := range dir.Children() {
		if f.recordMatches(path, child.Name, child.IsDir()); child.IsDir() {
			f.recordTree(relpath.Join(path, child.Name), child)
		}
	}
}

// recordDirectory lists root, without the directories in skipped, until all patterns have matched.
// An entry that cannot be listed matches nothing.
func (f *patternFilter) recordDirectory(ctx context.Context, root *disk.Root, skipped relpath.Set) {
	if root == nil || f.allMatched() {
		return
	}
	_, _ = root.Scan(ctx, disk.Scan{
		MaxEntries: model.DefaultMaxEntries, CrossMounts: true, File: disk.SkipStat,
		Skip: func(dir, name string, isDir bool) bool {
			f.recordMatches(dir, name, isDir)
			return !isDir || skipped.CoversIn(dir, name) || !f.mayMatchBelow(relpath.Join(dir, name))
		},
	})
}

// checkPatterns reports each pattern that matches in neither Before nor After. Both trees are searched, so a run
// cannot cause the error by deleting a path.
func (b *builder) checkPatterns(ctx context.Context) error {
	f := b.patterns
	f.recordTree("", b.Before.Tree)
	f.recordTree("", b.After.Tree)
	// The trees omit excluded and ignored entries and, for an overlay, unchanged entries.
	// Dependencies are searched last, since they are large and rarely contain the first match.
	for _, skipped := range []relpath.Set{relpath.NewSet(append(slices.Clone(b.Targets), taskfile.DependenciesDir)...), {}} {
		f.recordDirectory(ctx, b.After.Root, skipped)
		f.recordDirectory(ctx, b.Before.Root, skipped)
	}
	if b.loadFullTree != nil && !f.allMatched() {
		tree, err := b.loadFullTree()
		if err != nil {
			return err
		}
		f.recordTree("", tree)
	}
	if err := ctx.Err(); err != nil || f.allMatched() {
		return err
	}
	// A pattern may match below an entry that could not be read.
	isIncomplete := b.options.Purpose == ForListing && b.ReadErr != nil || b.findings.Err() != nil
	allowUnmatched := b.options.AllowUnmatched || isIncomplete || b.options.Purpose == ForListing && f.hasOnlyUnmatchedWildcards()
	warnings, err := rules.CheckPatternsMatched(allowUnmatched, b.listNames, f.onlyTracker, f.excludeTracker)
	*b.findings = append(*b.findings, warnings...)
	return err
}

// hasOnlyUnmatchedWildcards reports whether a pattern of --only matched, and each of the others can name several paths.
func (f *patternFilter) hasOnlyUnmatchedWildcards() bool {
	pending := f.onlyTracker.ListPendingPatterns()
	return len(pending) < len(f.only) && !slices.ContainsFunc(pending, func(pattern string) bool {
		_, isLiteral := relpath.ParseLiteralPath(pattern)
		return isLiteral
	})
}

// listNames lists dir on both sides, including the skipped entries of a directory on disk.
func (c *Changeset) listNames(dir string) (names []string) {
	for _, side := range []Side{c.Before, c.After} {
		names = append(names, side.Tree.ListNames(dir)...)
		if side.Root != nil {
			names = append(names, side.Root.TryListNames(dir)...)
		}
	}
	return names
}
