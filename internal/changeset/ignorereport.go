package changeset

import (
	"maps"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
)

const (
	// maxPathWarnings limits the warnings of one kind, and maxNamedPaths limits the paths in one message.
	maxPathWarnings = 20
	maxNamedPaths   = 5
)

// reportOmissions sets Ignored, and warns of omitted changes to the environment and of un-ignored additions.
func (f *ignoreFilter) reportOmissions() error {
	f.Ignored = listTopmostPaths(f.ignoredPaths)
	if !f.options.Gitignore {
		return nil
	}
	if err := f.warnOfEnvironmentChanges(); err != nil {
		return err
	}
	return f.warnOfUnignoredAdditions()
}

// warnOfEnvironmentChanges adds one warning for each topmost path of the environment that has omitted changes.
func (f *ignoreFilter) warnOfEnvironmentChanges() error {
	const hint = "omit --gitignore, if these changes should count"
	changesByRoot := map[string][]string{}
	for _, path := range listTopmostPaths(f.environmentChanges) {
		root := path
		for {
			parent, _ := relpath.Split(root)
			if found, err := f.isEnvironment(parent); err != nil {
				return err
			} else if !found {
				break
			}
			root = parent
		}
		changesByRoot[root] = append(changesByRoot[root], path)
	}
	f.warnOfPaths(rules.ChangeOmitted, slices.Sorted(maps.Keys(changesByRoot)), hint, func(root string) string {
		return "belongs to the task's environment or would shadow it, so --gitignore omits the changes to " +
			formatPaths(changesByRoot[root])
	})
	return nil
}

func (f *ignoreFilter) warnOfUnignoredAdditions() error {
	var unignored []string
	for _, d := range f.Differences {
		if d.Kind != compare.Added || len(unignored) > 0 && relpath.IsWithin(d.Path, unignored[len(unignored)-1]) {
			continue
		}
		if ignored, err := f.environment.IsIgnoredByTask(d.Path, d.After.IsDir()); err != nil {
			return err
		} else if ignored {
			unignored = append(unignored, d.Path)
		}
	}
	f.warnOfPaths(rules.InputSuspicious, unignored, "to omit it, pass --ignore for it, or --exclude .gitignore", func(string) string {
		return "is included, since the run changed the .gitignore files that ignored it"
	})
	return nil
}

// warnOfPaths adds a warning for each of the first maxPathWarnings paths. The last warning also names the remaining paths.
func (c *Changeset) warnOfPaths(rule rules.Rule, paths []string, hint string, formatMessage func(path string) string) {
	for index, path := range paths[:min(len(paths), maxPathWarnings)] {
		message := formatMessage(path)
		if index == maxPathWarnings-1 && len(paths) > maxPathWarnings {
			message += "; the same applies to " + formatPaths(paths[maxPathWarnings:])
		}
		c.findings.Add(rule, rules.Warn, path, message, hint)
	}
}

// formatPaths joins the first maxNamedPaths elements of paths, and counts the others.
func formatPaths(paths []string) string {
	var names []string
	for _, path := range paths[:min(len(paths), maxNamedPaths)] {
		names = append(names, text.QuoteName(path))
	}
	if len(paths) > maxNamedPaths {
		names = append(names, "and "+text.FormatCount(len(paths)-maxNamedPaths, "other path", "other paths"))
	}
	return strings.Join(names, ", ")
}

// listTopmostPaths returns the elements of paths that have no ancestor in paths, sorted and deduplicated.
func listTopmostPaths(paths []string) []string {
	all := relpath.NewSet(paths...)
	topmost := slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		parent, _ := relpath.Split(path)
		return all.Covers(parent)
	})
	slices.Sort(topmost)
	return slices.Compact(topmost)
}
