package cli

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/display"
	"github.com/snapfreeze/snapfreeze/internal/cli/report"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/workspace"
)

func newResolveCommand() *command {
	return &command{
		name: "resolve", args: "ROOT PATH...", minArgs: 2, maxArgs: unlimitedArgs, run: runResolve,
		summary: "print where each path resolves to, if that is inside ROOT",
		details: "Prints one line for each path, or nothing if any is refused. The result is valid only until the tree changes.",
		example: "snapfreeze resolve workspace out/report.json",
		flags:   []cli.Flag{newBoolFlag("write", "check destinations, which need not exist")},
	}
}

func runResolve(c *invocation) error {
	operands := c.args[1:]
	result, err := workspace.Resolve(c.ctx, c.args[0], operands, workspace.ResolveOptions{Write: c.flags.Bool("write")})
	c.result.Findings, c.result.Resolved = result.Findings, []report.Resolved{}
	for i, path := range result.Paths {
		c.result.Resolved = append(c.result.Resolved, report.Resolved{Given: operands[i], Real: path})
		// The path comes from an untrusted tree, and an escaped or transcoded path would name another file.
		if !utf8.ValidString(path) || c.style != styleJSON && display.Sanitize(path) != path {
			c.result.Findings = append(c.result.Findings, policy.Finding{
				Rule: policy.NameUnportable, Severity: policy.Error, Path: operands[i],
				Message: "resolves to " + display.QuoteName(path) + ", which cannot be printed without escaping",
				Hint:    "use --json, and read path_raw if the path is not UTF-8",
			})
			err = cmp.Or(err, policy.ErrViolation)
		}
	}
	slices.SortStableFunc(c.result.Findings, func(a, b policy.Finding) int { return cmp.Compare(a.Path, b.Path) })
	if err == nil {
		c.result.Lines = result.Paths
	}
	return err
}
