package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/display"
	"github.com/snapfreeze/snapfreeze/internal/cli/report"
)

func newAuditCommand() *command {
	return &command{
		name: "audit", args: "[DIR]", maxArgs: 1, run: runAudit,
		summary: "check a tree, a repository or an archive against the policy",
		details: "Modifies nothing. DIR defaults to the current directory; with a git source it only selects the repository.\n" +
			"Only --staged, --since and --push read .snapfreeze.toml; otherwise, name it with --policy.",
		example: "snapfreeze audit assets --max-file-size 50MiB",
		flags: appendPolicyFlags(
			newBoolFlag("git", "audit all tracked files, as they are in git's index"),
			newStringFlag("rev", "audit the git revision `REV`; with --since, the last commit instead of HEAD"),
			newBoolFlag("staged", "report only what the next commit would introduce"),
			newStringFlag("since", "report only what the commits since the merge base with `REV` introduce"),
			newStringFlag("push", "report only what a push to `REMOTE` introduces; reads a pre-push hook's standard input"),
			newStringFlag("archive", "audit the zip or tar (plain, gz, bz2, xz or zst) `FILE`; - is standard input"),
			newBoolFlag("fetch", "let git download the objects that are missing from a partial clone"),
			newStringFlag("format", "print findings as `FORMAT`: text, json, sarif or github"),
		),
	}
}

func runAudit(c *invocation) error {
	if err := c.setAuditFormat(); err != nil {
		return err
	}
	if err := c.validateAuditFlags(); err != nil {
		return err
	}
	policy, err := c.loadPolicy()
	if err != nil {
		return err
	}
	dir := c.getArg(0, ".")
	if dir == "" {
		return usageErrorf("DIR must not be empty")
	}
	c.result.FindingsAreResult = true
	options := audit.Options{Policy: policy, Jobs: c.getJobs(), Fetch: c.flags.Bool("fetch")}
	switch {
	case c.flags.IsSet("since"):
		return c.auditSince(dir, c.flags.String("since"), c.flags.String("rev"), options)
	case c.flags.IsSet("push"):
		updates, err := parseRefUpdates(c.Stdin)
		if err != nil {
			return err
		}
		return c.auditPush(dir, c.flags.String("push"), updates, options)
	case c.flags.Bool("staged"):
		return c.auditStaged(dir, options)
	}
	return c.printTreeAudit(c.auditTree(dir, options))
}

func (c *invocation) validateAuditFlags() error {
	for _, revisionFlag := range []string{"rev", "since"} {
		if err := c.checkExclusiveFlags("git", revisionFlag, "staged", "push", "archive"); err != nil {
			return err
		}
		if c.flags.IsSet(revisionFlag) && c.flags.String(revisionFlag) == "" {
			return usageErrorf("--%s must not be empty", revisionFlag)
		}
	}
	if c.isEnabled("fetch") && !slices.ContainsFunc([]string{"git", "rev", "staged", "since", "push"}, c.isEnabled) {
		return usageErrorf("--fetch requires --git, --rev, --staged, --since or --push")
	}
	if c.isEnabled("archive") && len(c.args) > 0 {
		return usageErrorf("--archive and DIR are mutually exclusive")
	}
	return nil
}

func (c *invocation) setAuditFormat() error {
	if !c.flags.IsSet("format") {
		return nil
	}
	format := style(strings.ToLower(c.flags.String("format")))
	formats := []style{styleText, styleJSON, styleSARIF, styleGitHub}
	if !slices.Contains(formats, format) {
		return newUnknownError("format", format, formats)
	}
	if c.style == styleJSON && format != styleJSON {
		return usageErrorf("--json and --format %s are mutually exclusive", format)
	}
	c.style = format
	return nil
}

// auditTree audits an entire tree: the index, a revision, an archive or a directory.
func (c *invocation) auditTree(dir string, options audit.Options) (result audit.Report, err error) {
	switch {
	case c.flags.Bool("git"):
		return audit.Index(c.ctx, dir, options)
	case c.flags.IsSet("rev"):
		return audit.Commit(c.ctx, dir, c.flags.String("rev"), options)
	case c.flags.IsSet("archive"):
		err = c.withArchive(func(input io.Reader) (err error) {
			result, err = audit.Archive(c.ctx, input, options)
			return err
		})
		return result, err
	}
	c.result.Base = getLocalPath(dir)
	result, err = audit.Dir(c.ctx, dir, options)
	if info, statErr := os.Stat(dir); err != nil && statErr == nil && info.Mode().IsRegular() {
		err = fmt.Errorf("%w; if it is an archive, name it with --archive", err)
	}
	return result, err
}

// getLocalPath returns dir relative to the working directory, or "" unless it is strictly below the working directory.
func getLocalPath(dir string) string {
	if workingDir, err := os.Getwd(); err == nil {
		dir = strings.TrimPrefix(dir, workingDir+"/")
	}
	if dir = filepath.Clean(dir); dir == "." || !filepath.IsLocal(dir) {
		return ""
	}
	return dir
}

// printTreeAudit sets the result to the audit of an entire tree, and returns err.
func (c *invocation) printTreeAudit(result audit.Report, err error) error {
	c.result.Findings = result.Findings
	if err == nil || isRefusal(err) && result.Summary.Entries > 0 {
		c.result.Summary = &result.Summary
		c.addNote("audited %s: %s", report.FormatContents(result.Summary), report.FormatCounts(result.Findings))
		if len(result.Summary.Largest) > 0 {
			c.addNote("%s", report.FormatLargest(result.Summary))
		}
		c.printUncheckedPaths(result.NotChecked)
	}
	isCheckout := func(finding audit.Finding) bool { return finding.Rule == audit.GitDirectory && finding.Path == ".git" }
	if isRefusal(err) && !c.isEnabled("archive") && slices.ContainsFunc(result.Findings, isCheckout) {
		c.addNote("this checkout was audited as a task's snapshot; to audit it as a repository, use --git or --preset repo")
	}
	return err
}

// printUncheckedPaths adds to the summary the submodules, LFS objects and policy file that a git audit skipped.
func (c *invocation) printUncheckedPaths(notChecked audit.NotChecked) {
	if filepath.Base(c.flags.String("policy")) == audit.RepoPolicyName {
		notChecked.PolicyFile = ""
	}
	if len(notChecked.Submodules)+len(notChecked.LFSFiles) > 0 || notChecked.PolicyFile != "" {
		c.result.NotChecked = &notChecked
	}
	notePaths := func(paths []string, singular, plural string) {
		const maxPaths = 3
		names := display.QuoteName(strings.Join(paths[:min(len(paths), maxPaths)], ", "))
		if len(paths) > maxPaths {
			names += ", ..."
		}
		if len(paths) > 0 {
			c.addNote("not read: %s (%s)", display.FormatCount(len(paths), singular, plural), names)
		}
	}
	notePaths(notChecked.Submodules, "submodule", "submodules")
	notePaths(notChecked.LFSFiles, "Git LFS object", "Git LFS objects")
	if notChecked.PolicyFile != "" {
		c.addNote("not applied: the repository's %s; to apply it, add --policy %[1]s", notChecked.PolicyFile)
	}
}

func (c *invocation) auditSince(dir, base, tip string, options audit.Options) error {
	result, err := audit.Since(c.ctx, dir, base,
		audit.SinceOptions{Options: options, Revision: tip, IgnoreRepoPolicy: c.flags.IsSet("policy")})
	return c.printRangeAudit("since "+base, result, err)
}

func (c *invocation) auditPush(dir, remote string, updates []audit.RefUpdate, options audit.Options) error {
	result, err := audit.Push(c.ctx, dir, remote, updates,
		audit.PushOptions{Options: options, IgnoreRepoPolicy: c.flags.IsSet("policy")})
	return c.printRangeAudit("of this push", result, err) // A remote's URL may contain a password.
}

// printRangeAudit sets the result to the audit of the commits that description names, and returns err.
func (c *invocation) printRangeAudit(description string, result audit.Report, err error) error {
	c.result.Findings = result.Findings
	if err == nil || isRefusal(err) {
		c.addNote("audited %s %s: %s", display.FormatCount(result.Commits, "commit", "commits"), description,
			report.FormatCounts(result.Findings))
		c.printUncheckedPaths(result.NotChecked)
	}
	return err
}

// auditStaged audits the next commit, unless a hook framework runs this process for other commits or files.
func (c *invocation) auditStaged(dir string, options audit.Options) error {
	var request frameworkRequest
	if dir == "." {
		request = detectFrameworkRequest()
	}
	switch {
	case request.remote != "":
		return c.auditPush(dir, request.remote, []audit.RefUpdate{{Local: request.toRef, RemoteID: request.fromRef}}, options)
	case request.fromRef != "":
		return c.auditSince(dir, request.fromRef, request.toRef, options)
	}
	result, err := audit.Staged(c.ctx, dir,
		audit.StagedOptions{Options: options, IgnoreRepoPolicy: c.flags.IsSet("policy"), WholeIndex: request.allFiles})
	if request.allFiles {
		return c.printTreeAudit(result, err)
	}
	c.result.Findings = result.Findings
	if isRefusal(err) { // The hook prints no summary unless it fails.
		c.addNote("snapfreeze: this commit would introduce %s", report.FormatCounts(result.Findings))
		c.addNote("to accept a finding, add an [[allow]] table with its rule, its path and a reason to %s, or set a flag's "+
			"name as a key there; then stage that file", audit.RepoPolicyName)
	}
	return err
}
