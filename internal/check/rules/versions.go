package rules

import (
	"context"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// totalsCacheLifetime is the number of checks after which the cache of directory totals is cleared,
// because it keeps the directories of earlier versions in memory.
const totalsCacheLifetime = 1024

// VersionChecker checks the versions of one tree, each in time proportional to its differences from another version.
// It is not safe for concurrent use.
type VersionChecker struct {
	checker *Checker
	// base is the reference version. addedPaths contains the paths that only other versions have.
	base       *model.Entry
	addedPaths map[string]bool
	// addedNames contains the last component of each of addedPaths, by the path of its directory.
	addedNames map[string][]*model.Entry
	// mayCollide caches, for each directory path, whether two names from any versions may collide.
	mayCollide map[string]bool
	// symlinksByName maps a folded name to the paths of the symlinks whose target has that component in any version.
	symlinksByName map[string]map[string]bool
	baseCount      int64
	totalsCache    map[*model.Entry]totals
	checkCount     int
}

// NewVersionChecker returns a checker for base. Call AddChangedPath and AddSymlink for all versions before any check.
func (c *Checker) NewVersionChecker(base *model.Entry) *VersionChecker {
	return &VersionChecker{
		checker: c, base: base, baseCount: base.CountDescendants(), addedPaths: map[string]bool{},
		addedNames: map[string][]*model.Entry{}, mayCollide: map[string]bool{},
		symlinksByName: map[string]map[string]bool{}, totalsCache: map[*model.Entry]totals{},
	}
}

// AddChangedPath declares a path at which some version differs from the base.
func (v *VersionChecker) AddChangedPath(path string) {
	entry, dirPath, end := v.base, "", -1
	for name := range strings.SplitSeq(path, "/") {
		entry, end = entry.FindChild(name), end+1+len(name)
		if entry == nil && !v.addedPaths[path[:end]] {
			v.addedPaths[path[:end]] = true
			v.addedNames[dirPath] = append(v.addedNames[dirPath], &model.Entry{Name: name})
		}
		dirPath = path[:end]
	}
}

// AddSymlink declares a symlink that exists in at least one version.
func (v *VersionChecker) AddSymlink(path, target string) {
	for name := range strings.SplitSeq(target, "/") {
		if name == "" || name == "." || name == ".." {
			continue
		}
		folded := string(appendFoldedName(nil, name))
		if v.symlinksByName[folded] == nil {
			v.symlinksByName[folded] = map[string]bool{}
		}
		v.symlinksByName[folded][path] = true
	}
}

// PathFilter contains the paths at which some versions can have different findings, and their parents.
type PathFilter struct {
	versions *VersionChecker
	paths    map[string]bool
	// namesByDir contains the same paths, split at their last slash.
	namesByDir map[string][]string
}

// NewPathFilter returns the filter for comparing roots, which differ only at changedPaths. It includes each symlink
// whose resolution may differ: a resolution looks up only the names that occur in the symlink targets that it follows.
func (v *VersionChecker) NewPathFilter(changedPaths []string, roots []*model.Entry) *PathFilter {
	filter := &PathFilter{versions: v, paths: map[string]bool{}, namesByDir: map[string][]string{}}
	var pendingNames []string
	for _, changedPath := range changedPaths {
		filter.addPath(changedPath, func(path, name string) {
			if len(v.symlinksByName) > 0 && differsForResolution(path, roots) {
				pendingNames = append(pendingNames, name)
			}
		})
	}
	visitedNames := map[string]bool{}
	for index := 0; index < len(pendingNames); index++ {
		folded := string(appendFoldedName(nil, pendingNames[index]))
		if visitedNames[folded] {
			continue
		}
		visitedNames[folded] = true
		for path := range v.symlinksByName[folded] {
			_, name := relpath.Split(path)
			pendingNames = append(pendingNames, name)
			filter.addPath(path, func(_, _ string) {})
		}
	}
	return filter
}

// addPath adds path and its parents, and calls onAdded for those that are new.
func (f *PathFilter) addPath(path string, onAdded func(path, name string)) {
	for path != "" && !f.paths[path] {
		f.paths[path] = true
		dir, name := relpath.Split(path)
		f.namesByDir[dir] = append(f.namesByDir[dir], name)
		onAdded(path, name)
		path = dir
	}
}

// differsForResolution reports whether the entries at path differ in existence, in kind or in symlink target.
func differsForResolution(path string, roots []*model.Entry) bool {
	first := roots[0].Lookup(path)
	return slices.ContainsFunc(roots[1:], func(root *model.Entry) bool {
		other := root.Lookup(path)
		if first == nil || other == nil {
			return first != other
		}
		return first.Kind != other.Kind || first.Incomplete != other.Incomplete ||
			first.Kind == model.Link && first.Sum != other.Sum
	})
}

// CheckVersion is like Checker.Check, for one version, restricted to filter. A nil filter selects every path.
// Entries outside the filter still count towards the limits on totals.
func (v *VersionChecker) CheckVersion(ctx context.Context, t *model.Tree, filter *PathFilter) (*VersionFindings, error) {
	if v.checkCount++; v.checkCount%totalsCacheLifetime == 0 {
		clear(v.totalsCache)
	}
	result := &VersionFindings{
		resolvedSymlinks: map[string]model.Sum{}, brokenSymlinks: map[string]model.Sum{}, totals: map[string]totals{},
	}
	run := v.checker.newCheck(t)
	run.versionFindings, run.pathFilter = result, filter
	findings, err := run.checkTree(ctx)
	for _, finding := range findings {
		result.Findings = append(result.Findings, v.checker.addCause(finding, t.Root, result.totals[finding.Path]))
	}
	return result, err
}

// selectChildren returns the entries of dir that the walk visits, and adds the others to the totals of the scopes.
func (c *check) selectChildren(dirPath []byte, dir *model.Entry) []*model.Entry {
	if c.pathFilter == nil {
		return dir.Children()
	}
	versions := c.pathFilter.versions
	needsTotals := slices.ContainsFunc(c.scopes, (*scope).limitsTotals) ||
		versions.baseCount+int64(len(versions.addedPaths)) > int64(*c.values.MaxEntries)
	if needsTotals && slices.ContainsFunc(c.subtrees, func(sub subtree) bool { return len(sub.standaloneSettings.exclude) > 0 }) {
		return dir.Children() // Only the walk applies a subtree's excludes.
	}
	var selected []*model.Entry
	names := c.pathFilter.namesByDir[string(dirPath)]
	slices.Sort(names)
	for _, name := range names {
		if child := dir.FindChild(name); child != nil {
			selected = append(selected, child)
		}
	}
	if needsTotals {
		var skipped totals
		remaining := selected
		for _, child := range dir.Children() {
			if len(remaining) > 0 && remaining[0] == child {
				remaining = remaining[1:]
			} else {
				skipped = addTotals(skipped, versions.getTotals(child))
			}
		}
		for _, s := range c.scopes {
			s.totals = addTotals(s.totals, skipped)
		}
	}
	return selected
}

// totals counts the contents of a scope.
type totals struct{ entries, files, bytes int64 }

func addTotals(a, b totals) totals {
	return totals{a.entries + b.entries, a.files + b.files, model.AddSizes(a.bytes, b.bytes)}
}

// getTotals counts entry and its descendants.
func (v *VersionChecker) getTotals(entry *model.Entry) totals {
	if entry.Kind == model.File {
		return totals{entries: 1, files: 1, bytes: entry.Size}
	}
	sum, isCached := v.totalsCache[entry]
	if !isCached {
		sum.entries = 1
		for _, child := range entry.Children() {
			sum = addTotals(sum, v.getTotals(child))
		}
		v.totalsCache[entry] = sum
	}
	return sum
}

// mayCollide is like collisionFinder.mayCollide, but skips a directory whose names cannot collide in any combination of versions.
func (c *check) mayCollide(dir *model.Entry, getPath func() string) bool {
	if c.pathFilter != nil && len(dir.Children()) > 1 {
		versions, path := c.pathFilter.versions, getPath()
		mayCollide, isCached := versions.mayCollide[path]
		if !isCached {
			var union model.Entry
			union.SetChildren(slices.Concat(versions.base.Lookup(path).Children(), versions.addedNames[path]))
			mayCollide = c.collisions.mayCollide(&union)
			versions.mayCollide[path] = mayCollide
		}
		if !mayCollide {
			return false
		}
	}
	return c.collisions.mayCollide(dir)
}

func (s *scope) limitsTotals() bool {
	return *s.values.MaxFiles != NoLimit || s.limitsTotalSize() ||
		s.depth > 0 && *s.values.MaxEntries != model.DefaultMaxRecords
}

// recordSymlinkResolution records whether a symlink that does not escape the tree resolves.
func (c *check) recordSymlinkResolution(at *model.Cursor, result model.Resolution) {
	switch result.Outcome {
	case model.Found, model.Unknown:
		c.versionFindings.resolvedSymlinks[at.Path()] = at.Sum
	case model.Missing, model.Unreachable, model.Loop:
		c.versionFindings.brokenSymlinks[at.Path()] = at.Sum
		c.addFinding(SymlinkBroken, at.Path(), "resolved before, and no longer does: "+result.FormatHops(),
			"update its target, restore the target, or delete the symlink")
	}
}

// LimitsTotalSize reports whether a limit needs the size of every file.
func (c *Checker) LimitsTotalSize() bool {
	return c.limitsTotalSize() ||
		slices.ContainsFunc(c.subtrees, func(sub subtree) bool { return sub.standaloneSettings.limitsTotalSize() })
}

func (s *settings) limitsTotalSize() bool {
	return *s.values.MaxTotalSize != NoLimit && *s.values.MaxTotalSize != DefaultMaxTotalSize
}

// GetMinFileSizeLimit returns the lowest max-file-size of the policy and its subtrees.
func (c *Checker) GetMinFileSizeLimit() int64 {
	limit := *c.values.MaxFileSize
	for _, sub := range c.subtrees {
		limit = min(limit, *sub.standaloneSettings.values.MaxFileSize)
	}
	return int64(limit)
}
