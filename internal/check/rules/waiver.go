package rules

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// waiver is a compiled Waiver.
type waiver struct {
	Waiver
	// paths is nil for the entire tree.
	paths relpath.Globs
}

func (w waiver) covers(rule Rule, path string) bool {
	return w.Rule == rule && (w.paths == nil || path != "." && w.paths.Covers(path, true))
}

// compileWaivers compiles waivers, which must be valid. It omits the waivers whose rule has a fixed severity for
// operation, so that the same policy works with every command.
func compileWaivers(waivers []Waiver, operation Operation) (compiled []waiver) {
	for _, source := range waivers {
		if _, isFixed := definitions[source.Rule].fixedFor[operation]; isFixed {
			continue
		}
		parsed := waiver{Waiver: source}
		if !relpath.IsRootPattern(source.Path) {
			parsed.paths, _ = relpath.ParseGlobs([]string{source.Path})
		}
		compiled = append(compiled, parsed)
	}
	return compiled
}

// WithDisplayPaths returns a checker for a tree in another layout, whose findings the caller renames with displayPath.
// Waivers are matched against the results of displayPath, since those are the paths that the user sees.
func (c *Checker) WithDisplayPaths(displayPath func(string) string) *Checker {
	copied := *c
	copied.displayPath = displayPath
	return &copied
}

// applyWaivers returns Allowed if a waiver covers rule at path, and otherwise level.
func (c *Checker) applyWaivers(rule Rule, level Severity, path string) Severity {
	if c.displayPath != nil && len(c.waivers) > 0 {
		path = c.displayPath(path)
	}
	if level != Off && slices.ContainsFunc(c.waivers, func(w waiver) bool { return w.covers(rule, path) }) {
		return Allowed
	}
	return level
}

// formatNormalizationHint returns a suffix for the hint of a finding that a waiver would accept
// in another Unicode normalization form, or "". The two spellings look identical.
func (c *Checker) formatNormalizationHint(rule Rule, path string) string {
	if c.displayPath != nil && len(c.waivers) > 0 {
		path = c.displayPath(path)
	}
	for _, w := range c.waivers {
		if w.Rule != rule {
			continue
		}
		for _, form := range []norm.Form{norm.NFC, norm.NFD} {
			if normalized := form.String(path); normalized != path && w.covers(rule, normalized) {
				return fmt.Sprintf("; the waiver's path %+q differs from %+q only in Unicode normalization (NFC and NFD)",
					w.Path, path)
			}
		}
	}
	return ""
}

// relaxScanLimits prevents a source from stopping at a limit that a waiver may override, since the listing would be incomplete.
func (c *Checker) relaxScanLimits(limits *model.ScanLimits) {
	for _, w := range c.waivers {
		switch {
		case w.Rule == FileTooLarge:
			limits.MaxFileSize = int64(NoLimit)
		case w.Rule == MountPoint:
			limits.CrossMounts = true
		case w.Rule == TooManyFiles && w.paths == nil:
			limits.MaxFiles = int64(NoLimit)
		case w.Rule == TreeTooLarge && w.paths == nil:
			limits.MaxTotalSize = int64(NoLimit)
		}
	}
}

// checkOverwritten checks the size of overwritten members. After relaxScanLimits, an archive does not report a large member
// that a later member replaces.
func (c *check) checkOverwritten() {
	limit := *c.values.MaxFileSize
	waivesSize := func(w waiver) bool { return w.Rule == FileTooLarge }
	if c.tree.Overwritten > int64(limit) && slices.ContainsFunc(c.waivers, waivesSize) {
		c.addFinding(FileTooLarge, "", "its overwritten members total "+formatOverLimit(c.tree.Overwritten, limit),
			"rebuild the archive without duplicate names")
	}
}

// WarnAboutUnmatched adds a warning for each waiver and subtree that matched nothing in an audit of the entire tree
// root.
func (c *Checker) WarnAboutUnmatched(root *model.Entry, findings *Findings) {
	for _, w := range c.waivers {
		used := slices.ContainsFunc(*findings,
			func(f Finding) bool { return f.Severity == Allowed && w.covers(f.Rule, f.Path) })
		// A waiver for a rule that this audit does not apply may be used by another command, provided that its path exists.
		if !used && (definitions[w.Rule].needsMoreThanListing || c.getLevel(w.Rule) == Off) {
			used = containsEntry(root, func(cursor *model.Cursor) bool { return w.covers(w.Rule, cursor.Path()) })
		}
		if !used {
			findings.Add(PolicyUnmatched, Warn, "",
				"the waiver for "+string(w.Rule)+" at "+text.QuoteName(w.Path)+" matches nothing", "correct its path, or delete it")
		}
	}
	for _, sub := range c.subtrees {
		matches := func(cursor *model.Cursor) bool {
			return cursor.Kind == model.Dir && sub.path.MatchPath(cursor.Path(), true)
		}
		if !containsEntry(root, matches) {
			findings.Add(PolicyUnmatched, Warn, "",
				"the [[tree]] at "+text.QuoteName(strings.TrimPrefix(sub.path[0], "./"))+" matches no directory",
				"correct its path, or delete it")
		}
	}
}

func containsEntry(root *model.Entry, test func(*model.Cursor) bool) bool {
	for cursor := range root.All() {
		if test(cursor) {
			return true
		}
	}
	return false
}
