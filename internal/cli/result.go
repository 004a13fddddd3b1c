package cli

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/snapfreeze/snapfreeze/display"
	"github.com/snapfreeze/snapfreeze/internal/cli/report"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/tree"
	"github.com/snapfreeze/snapfreeze/workspace"
)

// isRefusal reports whether err maps to exit code 1.
func isRefusal(err error) bool {
	return errors.Is(err, policy.ErrViolation) || errors.Is(err, tree.ErrDiffers)
}

// summarizeRefusal returns err. If it is a violation, the findings are followed by a line with outcome and their counts.
func (c *invocation) summarizeRefusal(outcome string, err error) error {
	if errors.Is(err, policy.ErrViolation) || errors.Is(err, workspace.ErrDamaged) {
		c.result.RefusalSummary = outcome + ": " + report.FormatCounts(c.result.Findings)
	}
	return err
}

// printPath sets the result to path.
func (c *invocation) printPath(path string) {
	c.result.Path, c.result.Lines = path, []string{c.formatPath(path)}
}

// formatPath formats a path for standard output. A script needs the raw bytes, since an escaped path names another
// file. A path that could inject a line, a field or a CI command fails the command instead.
func (c *invocation) formatPath(path string) string {
	if c.style != styleText || report.IsTerminal(c.Stdout) {
		return display.Sanitize(path)
	}
	if strings.ContainsFunc(path, unicode.IsControl) || strings.Contains(path, "##[") {
		c.pathErr = fmt.Errorf("cannot print the path %q: it contains a control character or a CI command; use --json", path)
	}
	return path
}

// checkResultPaths returns an error if the output would contain a path that the caller cannot open.
func (c *invocation) checkResultPaths() error {
	if c.pathErr != nil {
		c.result.Lines = nil
		return c.pathErr
	}
	for _, path := range c.result.ListAbsolutePaths() {
		if c.style == styleJSON && !utf8.ValidString(path) {
			return fmt.Errorf("cannot write the path %q as JSON: it is not valid UTF-8; omit --json, or rename it", path)
		}
	}
	return nil
}

// printChanges sets the result to changes.
func (c *invocation) printChanges(changes tree.Changes) {
	c.result.Changes, c.result.ChangesAreResult = changes, true
	if len(changes) > 0 {
		c.addNote("%s", display.FormatCount(len(changes), "change", "changes"))
	}
}
