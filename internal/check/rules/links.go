package rules

import (
	"path"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// checkLinkTarget resolves a symlink once, and applies all the rules on its target.
func (c *check) checkLinkTarget(cursor *model.Cursor) {
	s, linkPath := c.getScope(), cursor.Path()
	if cursor.Incomplete {
		if cursor.Size > model.MaxPathBytes {
			c.addFinding(PathTooLong, linkPath, "its target is too long for any filesystem", "delete it")
		}
		return
	}
	if c.versionFindings == nil && s.levels[SymlinkAbsolute] == Off && s.levels[SymlinkEscapes] == Off &&
		s.levels[SymlinkDangling] == Off && s.levels[SymlinkLoop] == Off {
		return
	}
	result := c.resolveLink(model.Resolver{IsForbidden: c.isForbiddenName, Cache: &s.exactCache}, cursor)
	if c.isForbiddenEscape(result) {
		c.reportEscape(linkPath, result, "")
	} else if result.Outcome != model.Found {
		foldedResult := c.resolveLink(model.Resolver{IsForbidden: c.isForbiddenName, FindEquivalent: c.foldedIndex.findEntry, Cache: &s.foldedCache}, cursor)
		if c.isForbiddenEscape(foldedResult) {
			c.reportEscape(linkPath, foldedResult, "where letter case or Unicode normalization is ignored, it ")
		}
	}
	if c.versionFindings != nil {
		c.recordSymlinkResolution(cursor, result)
	}
	switch result.Outcome {
	case model.Loop:
		c.addFinding(SymlinkLoop, linkPath, "is part of a loop, or of a chain too long to follow: "+result.FormatHops(),
			"change its target to an existing entry, or delete it")
	case model.Missing, model.Unreachable:
		c.addFinding(SymlinkDangling, linkPath, "has no target: "+result.FormatHops(),
			"add its target or delete it, unless a build creates the target")
	case model.Found:
		if result.Entry.Kind == model.Dir && c.enterSubtree(s.settings, linkPath) != nil {
			c.findings.Add(RootSymlink, Error, linkPath, "is a symlink, where the policy expects the root of a subtree",
				"replace it with a real directory")
		}
	}
}

func (c *check) resolveLink(resolver model.Resolver, cursor *model.Cursor) model.Resolution {
	result, _ := resolver.Resolve(cursor.Parents[c.getScope().depth:], cursor.Name) // Only Resolver.Load can fail.
	c.used.addLinkSteps(result.Steps)
	return result
}

// formatAllowLinkHint returns a hint with the option that would allow the symlink at linkPath and others in its subtree.
func (c *check) formatAllowLinkHint(linkPath string) string {
	dir := path.Dir(c.getScope().getRelativePath(linkPath))
	if before, _, found := strings.Cut("/"+dir+"/", "/node_modules/"); found {
		dir = (before + "/node_modules")[1:]
	} else {
		dir, _, _ = strings.Cut(dir, "/")
	}
	switch {
	case c.getScope().linkBase != "":
		return "add " + text.QuoteShell(relpath.EscapeGlob(dir)) + " to symlinks-under in the policy's [[tree]] table"
	case c.operation == ForCollect:
		return "skip it with --skip-invalid"
	case c.operation == ForCapture && dir != ".":
		return "declare its directory as a dependency with --dependency " +
			text.QuoteShell(dir) + ", or allow symlinks there with --symlinks-under"
	}
	return "allow symlinks there with --symlinks-under " + text.QuoteShell(relpath.EscapeGlob(dir))
}

// CheckEscape adds the finding for a symlink that resolved outside the tree, unless the policy accepts its target.
func (c *Checker) CheckEscape(linkPath string, result model.Resolution, findings *Findings) {
	run := c.newCheck(nil)
	if run.isForbiddenEscape(result) {
		run.reportEscape(linkPath, result, "")
	}
	*findings = append(*findings, run.findings...)
}

// isForbiddenEscape reports whether a symlink resolves outside the tree, to a target that the policy does not accept.
func (c *check) isForbiddenEscape(result model.Resolution) bool {
	accepts := func(target string) bool {
		cleaned, isMatchable := cleanExternalTarget(target)
		return isMatchable && c.getScope().AllowsTarget(cleaned)
	}
	if result.Outcome != model.Escapes && result.Outcome != model.Forbidden || accepts(result.Path) {
		return false
	}
	return len(result.Hops) != 1 || !accepts(result.Hops[0].Target)
}

// reportEscape adds the finding for the escaping symlink at linkPath. The message starts with condition, which is set
// if the symlink escapes only on some filesystems.
func (c *check) reportEscape(linkPath string, result model.Resolution, condition string) {
	outside, isMatchable := cleanExternalTarget(result.Path)
	hint := "point it inside the tree with a relative path, or replace it with a copy"
	if isMatchable && c.operation != ForCollect {
		hint += "; to accept it, add --allow-target " + text.QuoteShell(relpath.EscapeGlob(outside))
	}
	switch root := c.getScope().path; {
	case len(result.Hops) == 0: // The symlink's own path is forbidden.
		c.addFinding(SymlinkEscapes, linkPath, "is a symlink named .git, or at an excluded path", "delete it")
	case strings.HasPrefix(result.Hops[0].Target, "/"):
		c.addFinding(SymlinkAbsolute, linkPath, "has the absolute target "+text.QuoteName(result.Hops[0].Target), hint)
	case result.Outcome == model.Forbidden:
		c.addFinding(SymlinkEscapes, linkPath, condition+"resolves into .git or an excluded path: "+result.FormatHops(), hint)
	case root != "":
		c.addFinding(SymlinkEscapes, linkPath, condition+"resolves outside "+text.QuoteName(root)+": "+result.FormatHops(), hint)
	default:
		c.addFinding(SymlinkEscapes, linkPath, condition+"resolves outside the tree: "+result.FormatHops(), hint)
	}
}

// cleanExternalTarget normalizes a target outside the tree. isMatchable is false if ".." follows a name: that name may be
// a symlink, so a glob match would not determine the resolved path.
func cleanExternalTarget(target string) (cleaned string, isMatchable bool) {
	if len(target) > model.MaxPathBytes {
		return "", false
	}
	named := false
	for name := range strings.SplitSeq(target, "/") {
		if name == ".." && named {
			return target, false
		}
		named = named || name != ".." && name != "." && name != ""
	}
	return path.Clean(target), true
}

// AllowsTarget reports whether an allow-target pattern matches target.
func (s *settings) AllowsTarget(target string) bool {
	return slices.ContainsFunc(s.values.AllowTarget, func(pattern string) bool {
		return relpath.MatchGlob(pattern, target)
	})
}

// isForbiddenName reports whether a symlink is forbidden to enter name in dir, a path from the scope's root.
func (c *check) isForbiddenName(dir, name string) bool {
	s := c.getScope()
	if isGitName(name) || s.depth > 0 && c.isExcludedBySubtree(relpath.Join(relpath.Join(s.path, dir), name), true) {
		return true
	}
	if len(c.exclude) == 0 {
		return false
	}
	// A captured dependency may be at a path that is excluded from the source.
	dir = relpath.Join(s.path, dir)
	return c.exclude.Match(dir, name, true) && c.tree.Root.Lookup(relpath.Join(dir, name)) == nil
}

func (c *check) isLinkAllowed(linkPath string) bool {
	s := c.getScope()
	dir, _ := relpath.Split(linkPath)
	if s.linksAnywhere || slices.ContainsFunc(c.LinksUnder,
		func(allowed string) bool { return relpath.IsWithin(dir, allowed) }) {
		return true
	}
	return s.linkDirs.Covers(strings.TrimPrefix(dir[len(s.linkBase):], "/"), true)
}

func (s *scope) formatAllowedLinkDirs() string {
	if len(s.linkDirs) == 0 {
		return "symlinks are not allowed"
	}
	var formatted []string
	for _, pattern := range s.linkDirs {
		formatted = append(formatted, text.QuoteName(relpath.Join(s.linkBase, strings.TrimPrefix(pattern, "./")))+"/")
	}
	return "symlinks are allowed only below " + strings.Join(formatted, ", ")
}
