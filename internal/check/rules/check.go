package rules

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

const setIDBits = 0o6000

// check is the state of one call of Checker.Check.
type check struct {
	*Checker
	tree     *model.Tree
	findings Findings
	// scopes contains the root and the subtrees that enclose the current entry, the innermost last.
	scopes      []*scope
	collisions  collisionFinder
	foldedIndex foldedIndex
	used        limitUsage
	// The next two fields are set only by CheckVersion.
	versionFindings *VersionFindings
	pathFilter      *PathFilter
}

// scope is the root, or a subtree that is checked as a separate root.
type scope struct {
	*settings
	path  string
	depth int
	// checks contains the per-entry rules that are enabled in the scope.
	checks []*definition

	totals
	hardLinks hardLinks
	// Symlinks are resolved bytewise and then, if a name was missing, case-insensitively.
	exactCache, foldedCache model.ResolveCache
}

func newScope(within *settings, path string, depth int) *scope {
	s := &scope{settings: within, path: path, depth: depth}
	for i := range table {
		if rule := &table[i]; rule.check != nil && within.getLevel(rule.id) != Off {
			s.checks = append(s.checks, rule)
		}
	}
	return s
}

// getRelativePath converts a path from the outermost root to a path from the scope's root.
func (s *scope) getRelativePath(path string) string {
	return strings.TrimPrefix(path[len(s.path):], "/")
}

func (c *Checker) newCheck(t *model.Tree) *check {
	scale := max(1, c.getScanLimit(TooManyEntries, c.values.MaxEntries)/int64(DefaultMaxEntries))
	return &check{Checker: c, tree: t, scopes: []*scope{newScope(&c.settings, "", 0)}, used: limitUsage{scale: scale}}
}

// Check applies every rule to t, in which the source has already skipped ScanLimits().Exclude. It fails only if part
// of the tree was not checked: with the context's error, or with ErrViolation at a limit. The findings then contain an
// error too, but a caller that filters findings must not drop this failure.
func (c *Checker) Check(ctx context.Context, t *model.Tree) (Findings, error) {
	return c.newCheck(t).checkTree(ctx)
}

func (c *check) checkTree(ctx context.Context) (Findings, error) {
	t := c.tree
	if t.Limit != nil {
		err := c.findings.addLimitViolation(t.Limit)
		return c.findings, err
	}
	c.getScope().bytes = t.Overwritten
	for _, record := range t.Unsafe {
		c.addFinding(ArchiveUnsafePath, record.Name, record.Reason, "do not extract it; rebuild the archive without this entry")
	}
	c.checkOverwritten()
	c.checkSiblings(t.Root, func() string { return "" })
	if isBareRepository(t.Root) {
		c.addFinding(GitDirectory, "", bareRepositoryMessage, "audit it with --rev HEAD, or name a checkout of it")
	}
	for cursor := range t.Root.AllSelected(c.selectChildren) {
		if ctx.Err() != nil || c.used.exceeded != nil {
			break
		}
		c.leaveScopes(len(cursor.Parents))
		c.checkEntry(cursor)
	}
	if err := ctx.Err(); err != nil {
		c.findings.Add(Unchecked, Error, "", "the check was interrupted", "rerun the command")
		return c.findings, err
	}
	if c.used.exceeded == nil {
		c.leaveScopes(0)
	}
	err := c.reportOmissions()
	return c.findings, err
}

// reportOmissions adds findings for the warnings that were not listed and the entries that were not checked.
func (c *check) reportOmissions() error {
	if count := c.used.unlistedWarnings; count > 0 {
		c.findings.Add(Unchecked, Warn, "",
			"has "+text.FormatCount(count, "more warning", "more warnings")+" than can be listed",
			"fix the listed warnings, or set their rule to off")
	}
	if c.used.exceeded != nil {
		return c.findings.addLimitViolation(c.used.exceeded)
	}
	if c.tree.StoppedEarly {
		level := Warn
		if c.findings.Err() == nil {
			level = Error // Unread content must not pass the check.
		}
		c.findings.Add(Unchecked, level, "", "the rest of the archive was not read, as it is already over a limit",
			"reduce the archive to within the limit, and rerun the audit")
	}
	return nil
}

func (c *check) getScope() *scope { return c.scopes[len(c.scopes)-1] }

func (c *check) addFinding(rule Rule, path, message, hint string) {
	level := c.applyWaivers(rule, c.getScope().getLevel(rule), path)
	if level == Allowed { // Allowed findings share one message string, so no size limit applies.
		c.findings.Add(rule, level, path, "is allowed by the policy", "")
		return
	}
	if level != Off {
		hint += c.formatNormalizationHint(rule, path)
	}
	// Freeze may replace each of these files with a copy, so it needs the complete list.
	toDetach := rule == HardlinkEscapes && c.operation == ForFreeze
	if !toDetach && !c.used.tryReserve(level, len(path)+len(message)+len(hint)) {
		return
	}
	// Many findings repeat the text of earlier findings; sharing the strings saves memory.
	for _, earlier := range c.findings[max(0, len(c.findings)-3):] {
		if earlier.Message == message {
			message = earlier.Message
		}
		if earlier.Hint == hint {
			hint = earlier.Hint
		}
	}
	c.findings.Add(rule, level, path, message, hint)
}

func (c *check) checkEntry(cursor *model.Cursor) {
	if len(c.scopes) > 1 && c.isExcludedBySubtree(cursor.Path(), cursor.IsDir()) {
		cursor.SkipChildren()
		return
	}
	c.countEntry(cursor)
	if !c.checkPathLimits(cursor) {
		cursor.SkipChildren()
		return
	}
	group := getKindSet(cursor.Kind)
	for _, rule := range c.getScope().checks {
		if rule.kinds&group == 0 {
			continue
		}
		if message, hint := rule.check(c, cursor); message != "" {
			c.addFinding(rule.id, cursor.Path(), message, hint)
		}
	}
	switch cursor.Kind {
	case model.Dir:
		c.enterDir(cursor)
	case model.Link:
		c.checkLinkTarget(cursor)
	}
}

// isExcludedBySubtree reports whether an enclosing subtree excludes the entry at path.
func (c *check) isExcludedBySubtree(path string, isDir bool) bool {
	return slices.ContainsFunc(c.scopes[1:], func(s *scope) bool {
		return s.exclude.MatchPath(s.getRelativePath(path), isDir)
	})
}

func (c *check) countEntry(cursor *model.Cursor) {
	for _, s := range c.scopes {
		s.entries++
		if cursor.Kind == model.File {
			s.files, s.bytes = s.files+1, model.AddSizes(s.bytes, cursor.Size)
			if cursor.Stamp.Links > 1 && (s.levels[HardlinkEscapes] != Off || len(c.subtrees) > 0) {
				s.hardLinks.addLink(cursor, s == c.getScope() && s.levels[HardlinkEscapes] != Off)
			}
		}
	}
}

// checkPathLimits reports whether the entry is within the depth and length limits, and adds a finding if not.
func (c *check) checkPathLimits(cursor *model.Cursor) bool {
	switch {
	case len(cursor.Parents) > model.MaxDepth:
		c.addFinding(TooDeep, cursor.Path(), fmt.Sprintf("is over %d levels deep", model.MaxDepth),
			"flatten the tree, or exclude a parent directory")
		return false
	case len(cursor.PathBytes()) > model.MaxPathBytes:
		c.addFinding(PathTooLong, cursor.Path(), fmt.Sprintf("its path is over %d bytes long", model.MaxPathBytes),
			"shorten the names, or exclude a parent directory")
		return false
	}
	return true
}

func isGitName(name string) bool { return len(name) == 4 && strings.EqualFold(name, ".git") }

const bareRepositoryMessage = "is a bare git repository, whose history can leak a task's answers"

// isBareRepository detects a bare repository by git's criteria. An archive may have omitted an empty refs directory.
func isBareRepository(dir *model.Entry) bool {
	head := dir.FindChild("HEAD")
	return head != nil && head.Kind != model.Dir && dir.FindChild("objects") != nil &&
		(dir.FindChild("refs") != nil || dir.FindChild("packed-refs") != nil)
}

func hasExtension(name string, extensions []string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(extensions,
		func(extension string) bool { return strings.HasSuffix(name, "."+extension) })
}

func (c *check) enterDir(cursor *model.Cursor) {
	if len(c.subtrees) > 0 {
		if inner := c.enterSubtree(c.getScope().settings, cursor.Path()); inner != nil {
			c.scopes = append(c.scopes, newScope(inner, cursor.Path(), len(cursor.Parents)))
		}
	}
	c.checkSiblings(cursor.Entry, cursor.Path)
}

// leaveScopes checks the totals of each scope that does not enclose an entry at depth, and pops it.
func (c *check) leaveScopes(depth int) {
	for len(c.scopes) > 0 && c.getScope().depth >= depth {
		s := c.getScope()
		if s.entries > int64(*s.values.MaxEntries) {
			c.addFinding(TooManyEntries, s.path, "contains over "+text.FormatCount(int64(*s.values.MaxEntries), "entry", "entries"),
				raiseEntriesHint)
		}
		if s.files > int64(*s.values.MaxFiles) {
			c.addFinding(TooManyFiles, s.path, fmt.Sprintf("contains %s, over the limit of %d",
				text.FormatCount(s.files, "file", "files"), *s.values.MaxFiles),
				"remove files, or raise --max-files")
		}
		if s.bytes > int64(*s.values.MaxTotalSize) {
			c.addFinding(TreeTooLarge, s.path, "contains "+formatOverLimit(s.bytes, *s.values.MaxTotalSize),
				"exclude unneeded paths, or raise --max-total-size")
		}
		if c.versionFindings != nil {
			c.versionFindings.totals[cmp.Or(s.path, ".")] = s.totals
		}
		c.checkHardLinks(s.hardLinks)
		c.scopes = c.scopes[:len(c.scopes)-1]
	}
}

func formatOverLimit(size int64, limit Limit) string {
	actual, allowed := text.FormatSize(size), text.FormatSize(int64(limit))
	if actual == allowed {
		actual, allowed = text.FormatCount(size, "byte", "bytes"), text.FormatCount(int64(limit), "byte", "bytes")
	}
	return actual + ", over the limit of " + allowed
}

func formatExcludeHint(path string) string {
	return "exclude it with --exclude " + text.QuoteShell("./"+relpath.EscapeGlob(path))
}
