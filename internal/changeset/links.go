package changeset

import (
	"maps"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
)

// maxAliasSteps limits the number of entries tested for one changeset. Above the limit, every symlink counts as an alias.
const maxAliasSteps = 2_000_000

// linkResolver resolves paths in one tree.
type linkResolver struct {
	tree  *model.Entry
	cache model.ResolveCache
}

func (r *linkResolver) resolve(path string) model.Resolution {
	resolution, _ := model.Resolver{Cache: &r.cache}.Resolve([]*model.Entry{r.tree}, path) // Only Resolver.Load can fail.
	return resolution
}

// omitLinksOverExcludes omits each changed symlink through which an excluded path would exist. Otherwise
// "mv pkg real; ln -s real pkg" would let real/conftest.py bypass --exclude ./pkg/conftest.py.
func (c *Changeset) omitLinksOverExcludes() error {
	// An unanchored pattern matches the real path too.
	anchored := slices.DeleteFunc(slices.Clone(c.options.Exclude), func(pattern string) bool {
		return !strings.Contains(pattern, "/")
	})
	if len(anchored) == 0 || !slices.ContainsFunc(c.Differences, involvesSymlink) {
		return nil
	}
	below, err := c.loadContext()
	if err != nil {
		return err
	}
	finder := aliasFinder{linkResolver: linkResolver{tree: c.BuildChangesLayer().ApplyTo(below)}, exclude: anchored}
	var omitted []string
	for _, d := range c.Differences {
		if !isLink(d.After) {
			continue
		}
		if excluded := finder.findExcludedPath(d.Path, d.After, nil); excluded != "" {
			omitted = append(omitted, d.Path)
			c.findings.Add(rules.ChangeOmitted, rules.Warn, d.Path,
				"is a symlink through which the excluded path "+text.QuoteName(excluded)+" would exist; the change was skipped",
				"narrow --exclude, if the change should count")
		}
	}
	c.omitPaths(omitted)
	return nil
}

// aliasFinder finds the excluded paths that exist only through a symlink.
type aliasFinder struct {
	linkResolver
	exclude relpath.Globs
	steps   int
}

// findExcludedPath returns an excluded path at or below path, the location of entry, or "". It follows symlinks.
// ancestors contains the directories on the current search path.
func (f *aliasFinder) findExcludedPath(path string, entry *model.Entry, ancestors []*model.Entry) string {
	if !f.exclude.MayCover(path) {
		return ""
	}
	if isLink(entry) {
		if entry = f.resolve(path).Entry; entry == nil {
			return ""
		}
	}
	if f.steps++; f.exclude.MatchPath(path, entry.IsDir()) || f.steps > maxAliasSteps && entry.IsDir() {
		return path
	}
	// A cycle adds only longer paths, and a pattern without ** has a fixed number of components.
	if slices.Contains(ancestors, entry) && !f.hasLongerPattern(path) {
		return ""
	}
	for _, child := range entry.Children() {
		if excluded := f.findExcludedPath(relpath.Join(path, child.Name), child, append(ancestors, entry)); excluded != "" {
			return excluded
		}
	}
	return ""
}

func (f *aliasFinder) hasLongerPattern(path string) bool {
	return slices.ContainsFunc(f.exclude, func(pattern string) bool {
		return strings.Count(pattern, "/") > strings.Count(path, "/")
	})
}

// findEscapeCauses returns the changed paths to omit so that the symlinks at escaping, in merged, no longer escape.
// chained lists the other symlinks that resolve to those symlinks through more hops than the kernel follows.
// Omitting both lists at once keeps the number of policy checks independent of a chain's length.
func (c *Changeset) findEscapeCauses(merged *model.Entry, escaping []string) (causes, chained []string) {
	if len(escaping) == 0 {
		return nil, nil
	}
	resolver := linkResolver{tree: merged}
	isChanged, dependents := map[string]bool{}, map[string][]string{}
	for _, d := range c.Differences {
		if !involvesSymlink(d) {
			continue
		}
		isChanged[d.Path] = true
		if resolution := resolver.resolve(d.Path); isLink(d.After) && resolution.Outcome == model.Loop {
			for _, hop := range resolution.Hops {
				dependents[hop.Path] = append(dependents[hop.Path], d.Path)
			}
		}
	}
	isOmitted := map[string]bool{}
	for _, path := range escaping {
		// An unchanged symlink escapes through a changed symlink, or because a symlink was removed.
		hops := append([]model.Hop{{Path: path}}, resolver.resolve(path).Hops...)
		index := slices.IndexFunc(hops, func(hop model.Hop) bool { return isChanged[hop.Path] })
		if index < 0 {
			return slices.Collect(maps.Keys(isChanged)), nil
		}
		causes, isOmitted[hops[index].Path] = append(causes, hops[index].Path), true
	}
	for queue := slices.Clone(causes); len(queue) > 0; queue = queue[1:] {
		for _, path := range dependents[queue[0]] {
			if !isOmitted[path] {
				queue, chained, isOmitted[path] = append(queue, path), append(chained, path), true
			}
		}
	}
	return causes, chained
}
