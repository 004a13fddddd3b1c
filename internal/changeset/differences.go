package changeset

import (
	"context"
	"slices"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// mtimeChanged is the kind of difference for an entry that differs only in its mtime. It occurs only in a layer.
const mtimeChanged compare.ChangeKind = "mtime"

// compareTrees sets c.Differences, and returns the paths of Before that the patterns keep unchanged.
func (c *Changeset) compareTrees() (retained []string) {
	comparison := compare.Comparison{Skip: func(dir, name string, isDir bool) bool {
		skipped := c.skip != nil && c.skip(dir, name, isDir)
		if skipped && c.Before.Tree.Lookup(dir).FindChild(name) != nil {
			retained = append(retained, relpath.Join(dir, name))
		}
		return skipped
	}}
	for d := range comparison.IterateDifferences(c.Before.Tree, c.After.Tree) {
		if c.isSelected(d.Path, d.Before.IsDir() || d.After.IsDir()) {
			c.Differences = append(c.Differences, d)
		} else if d.Before != nil {
			retained = append(retained, d.Path)
		}
	}
	return retained
}

func (c *Changeset) isSelected(path string, isDir bool) bool {
	return len(c.options.Only) == 0 || c.options.Only.Covers(path, isDir)
}

// retainParents omits the differences that cannot be applied while the retained paths of Before remain unchanged.
// It returns a warning for each omitted change other than the removal of a directory.
func (c *Changeset) retainParents(retained []string) (warnings rules.Findings) {
	retainedSet := relpath.NewSet(retained...)
	var blocked []string
	c.omitIf(func(d compare.Difference) bool {
		switch {
		case len(blocked) > 0 && relpath.IsWithin(d.Path, blocked[len(blocked)-1]):
		case d.Kind == compare.Retyped && retainedSet.HasDescendant(d.Path):
			blocked = append(blocked, d.Path)
			warnings.Add(rules.TargetType, rules.Warn, d.Path,
				"replaces a directory that contains omitted paths, which count as unchanged; the change was skipped",
				"narrow --exclude or omit --gitignore, if the change should count")
		case d.Kind == compare.Added:
			parent := c.findRetainedFile(d.Path, retainedSet)
			if parent == "" {
				return false
			}
			blocked = append(blocked, parent)
			warnings.Add(rules.TargetType, rules.Warn, parent,
				"became a directory, but that change is omitted, so the additions below it were skipped",
				"add this path to --only, if the change should count")
		default:
			return d.Kind == compare.Removed && retainedSet.HasDescendant(d.Path)
		}
		return true
	})
	return warnings
}

// findRetainedFile returns the parent of path that is retained and is not a directory in Before, or "".
func (c *Changeset) findRetainedFile(path string, retained relpath.Set) string {
	for path != "" {
		if path, _ = relpath.Split(path); retained.Has(path) && !c.Before.Tree.Lookup(path).IsDir() {
			return path
		}
	}
	return ""
}

// addMtimeDifferences adds each otherwise unchanged entry whose mtime would differ if the new layer were staged on
// stack. Two mtimes are equal if they are in the same interval of length resolution.
func (c *Changeset) addMtimeDifferences(ctx context.Context, stack *snapshot.Stack, resolution time.Duration) error {
	mtimes, err := stack.PlanMtimesBelowPreserved(ctx)
	if err != nil {
		return err
	}
	for cursor := range c.After.Tree.All() {
		path, after := cursor.Path(), cursor.Entry
		if dir, name := relpath.Split(path); c.skip(dir, name, after.IsDir()) {
			cursor.SkipChildren()
			continue
		}
		if after.Kind == model.Link && c.After.Root != nil { // A scan does not stat symlinks.
			stat, err := c.After.Root.StatPath(path)
			if err != nil {
				return err
			}
			after.Stamp.Mtime = stat.Mtime
		}
		before := c.Before.Tree.Lookup(path)
		isImpliedDir := after.IsDir() && after.Stamp.Mtime == 0 && c.After.Root == nil
		if before == nil || isImpliedDir || !compare.Equal(before, after) {
			continue
		}
		actual := time.Unix(0, after.Stamp.Mtime).Truncate(resolution)
		if mtimes.IsCurrent(path, before) || !mtimes.GetMtime(path, before).Truncate(resolution).Equal(actual) {
			change := compare.Change{Kind: mtimeChanged, Path: path}
			c.Differences = append(c.Differences, compare.Difference{Change: change, Before: before, After: after})
		}
	}
	return nil
}

// involvesSymlink reports whether d adds, changes or removes a symlink. No other difference can make a symlink escape.
func involvesSymlink(d compare.Difference) bool {
	return slices.ContainsFunc([]*model.Entry{d.Before, d.After}, isLink)
}

func isLink(entry *model.Entry) bool { return entry != nil && entry.Kind == model.Link }

func isFile(entry *model.Entry) bool { return entry != nil && entry.Kind == model.File }
