package cli

import (
	"errors"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/display"
	"github.com/snapfreeze/snapfreeze/internal/cli/report"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/workspace"
)

func newDiffCommand() *command {
	return &command{
		name: "diff", args: "A B", minArgs: 2, run: runDiff,
		summary: "list the changes from A to B, each a tree, a manifest or an archive",
		details: "Exits 1 if they differ. A snapshot is compared as stage would apply it. An archive named - is read from standard input.",
		example: `snapfreeze diff "$snapshot" workspace --patch --gitignore`,
		flags: append([]cli.Flag{
			newStringSliceFlag("only", "compare only the paths that match `GLOB`"),
			newExcludeFlag(),
			newBoolFlag("allow-unmatched", "warn of an --only or --exclude pattern that matches nothing, instead of failing"),
			newStringSliceFlag("ignore", "omit the additions that match `PATTERN`, in .gitignore syntax"),
			newStringSliceFlag("ignore-file", "read --ignore patterns from `FILE`"),
			newGitignoreFlag(), newMountsFlag(),
			newStringFlag("rev", "take A from the commit `REV` of its repository"),
			newBoolFlag("fetch", "with --rev, let git download the objects that a partial clone lacks"),
			&cli.IntFlag{Name: "strip-components", Usage: "remove the first `N` components of each name in an archive"},
			newBoolFlag("patch", "print a patch for git apply, and exit 0 if it is complete"),
			newStringFlag("output", "with --patch, write the patch to `FILE`", "o"),
			newStringFlag("max-total-size", "with --patch, refuse more than `SIZE` of changed content (default 100MiB)"),
		}, newStoreFlags()...),
	}
}

func runDiff(c *invocation) error {
	err := errors.Join(c.checkRequiredFlag("output", "patch"), c.checkRequiredFlag("max-total-size", "patch"), c.checkRequiredFlag("fetch", "rev"))
	if err != nil {
		return err
	}
	if c.flags.IsSet("rev") && c.flags.String("rev") == "" {
		return usageErrorf("--rev must not be empty")
	}
	from, to, err := c.resolveDiffArguments()
	if err != nil {
		return err
	}
	flags := c.flags
	options := workspace.DiffOptions{
		Only: flags.StringSlice("only"), Exclude: flags.StringSlice("exclude"), AllowUnmatched: flags.Bool("allow-unmatched"),
		Ignore: flags.StringSlice("ignore"), IgnoreFiles: flags.StringSlice("ignore-file"),
		Gitignore: flags.Bool("gitignore"), Mounts: flags.Bool("mounts"), Revision: flags.String("rev"), Fetch: flags.Bool("fetch"),
		StripComponents: flags.Int("strip-components"), Input: c.Stdin, Jobs: c.getJobs(),
	}
	if flags.Bool("patch") {
		return runPatch(c, from, to, workspace.PatchOptions{DiffOptions: options})
	}
	result, err := workspace.Diff(c.ctx, from, to, options)
	c.result.Findings, c.result.Changes = result.Findings, result.Changes
	if !errors.Is(err, workspace.ErrDamaged) {
		c.printChanges(result.Changes)
	}
	c.reportIgnoredPaths(result.Ignored)
	return c.summarizeRefusal("not compared", err)
}

// resolveDiffArguments applies --store and --lock. B is usually a workspace, which may have the name of its task,
// so it is resolved only if no such path exists, and never to A itself.
func (c *invocation) resolveDiffArguments() (from, to string, err error) {
	from, to = c.args[0], c.args[1]
	if c.flags.IsSet("rev") {
		to, err = c.resolveSnapshot(to)
		return from, to, err
	}
	if from, err = c.resolveSnapshot(from); err != nil {
		return "", "", err
	}
	if _, statErr := os.Lstat(to); errors.Is(statErr, os.ErrNotExist) && to != "-" {
		if resolved, err := c.resolveSnapshot(to); err == nil && resolved != from {
			to = resolved
		}
	}
	return from, to, nil
}

func runPatch(c *invocation, from, to string, options workspace.PatchOptions) (err error) {
	options.OutputPath, options.Output, err = c.parseOutputFlag(true)
	if err != nil {
		return err
	}
	if c.flags.IsSet("max-total-size") {
		options.MaxTotalSize, err = policy.ParseSize(c.flags.String("max-total-size"))
		if err != nil {
			return usageErrorf("--max-total-size: %v", err)
		}
	}
	terminalLines := &lineCollector{}
	if report.IsTerminal(options.Output) {
		options.Output = terminalLines
	}
	result, err := workspace.Patch(c.ctx, from, to, options)
	c.result.Findings, c.result.Changes = result.Findings, result.Changes
	if terminalLines.Len() > 0 { // A run's content must not send control sequences to the terminal.
		for _, line := range terminalLines.splitLines() {
			c.result.Lines = append(c.result.Lines, display.Sanitize(strings.ReplaceAll(line, "\t", "    ")))
		}
	}
	c.reportIgnoredPaths(result.Ignored)
	return c.summarizeRefusal("no patch", err)
}

// reportIgnoredPaths adds the omitted paths to the JSON result, and names the first few in the summary.
func (c *invocation) reportIgnoredPaths(paths []string) {
	const maxNamedPaths = 5
	c.result.Ignored = append([]string{}, paths...)
	var names []string
	for _, path := range paths[:min(len(paths), maxNamedPaths)] {
		names = append(names, display.QuoteName(path))
	}
	if len(paths) > maxNamedPaths {
		names = append(names, "...")
	}
	if len(paths) > 0 {
		c.addNote("ignored %s: %s", display.FormatCount(len(paths), "path", "paths"), strings.Join(names, ", "))
	}
}
