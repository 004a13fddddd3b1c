package cli

import (
	"errors"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/workspace"
)

func newCaptureCommand() *command {
	return &command{
		name: "capture", args: "SRC --store STORE", maxArgs: 1, run: runCapture,
		summary: "copy a tree, a commit or an archive into a frozen snapshot named by its digest, and print its path",
		details: "SRC is not modified. Content that the store already has is verified and reused. " +
			"With --lock, each SNAPSHOT may be a name in that file.",
		example: "snapshot=$(snapfreeze capture task --store store --copy data --dependency node_modules)",
		flags: appendPolicyFlags(
			newStringFlag("store", "write the snapshot to the store `DIR`, which is created if it is missing"),
			newStringFlag("archive",
				"capture the zip or tar (plain, gz, bz2, xz or zst) `FILE` instead of SRC; - is standard input"),
			&cli.IntFlag{Name: "strip-components", Usage: "remove the first `N` components of each name in the archive"},
			newStringFlag("rev", "capture SRC as the commit `REV` has it, instead of the work tree"),
			newBoolFlag("fetch", "with --rev, let git download the objects that are missing from a partial clone"),
			newStringFlag("on", "store SRC as a layer whose base is `SNAPSHOT`"),
			newStringFlag("changes-from", "store only how SRC, a workspace, differs from `SNAPSHOT`"),
			newStringSliceFlag("only", "with --changes-from, take only the changes that match `GLOB`"),
			newGitignoreFlag(), newMountsFlag(),
			newBoolFlag("skip-invalid", "with --changes-from, omit the changes that the policy refuses"),
			newStringSliceFlag("ignore", "skip what matches `PATTERN`, in .gitignore syntax; it need not match"),
			newStringSliceFlag("ignore-file", "read --ignore patterns from `FILE`"),
			newStringSliceFlag("replace-path", "take only what matches `GLOB`; staging first removes its matches from the layers below"),
			newStringSliceFlag("copy", "take only `PATH` of SRC"),
			newStringSliceFlag("dependency", "take `SOURCE[=TARGET]` as a dependency, which may contain symlinks"),
			newBoolFlag("dependencies-only", "take nothing of SRC but its --dependency paths"),
			newBoolFlag("preserve-mtime", "record each entry's mtime, for a prebuilt task"),
			newStringFlag("lock", "take names from the lock file `FILE`; with --name, pin the snapshot in it"),
			newStringFlag("name", "add the snapshot to the lock file as `NAME`, or require the digest of that line"),
			newBoolFlag("update", "replace the line of --name in the lock file"),
			newStringSliceFlag("label", "record `KEY=VALUE` in the snapshot"),
			newStringFlag("expect", "publish only a snapshot with the digest `D`"),
			newStringFlag("expect-dependencies", "publish only if the dependencies have the digest `D`"),
			newBoolFlag("world-readable", "make the snapshot readable by a sandbox under another uid"),
			newBoolFlag("allow-unmatched", "only warn of an --exclude, --only or --replace-path pattern that matches nothing"),
			newHashFlag(),
		),
	}
}

func runCapture(c *invocation) error {
	if !c.flags.IsSet("store") {
		return usageErrorf("capture requires --store DIR")
	}
	if (len(c.args) == 1) == c.flags.IsSet("archive") {
		return usageErrorf("capture requires either SRC or --archive FILE")
	}
	if err := errors.Join(c.checkExclusiveFlags("rev", "archive"), c.checkRequiredFlag("fetch", "rev")); err != nil {
		return err
	}
	options, err := c.parseCaptureOptions()
	if err != nil {
		return err
	}
	var result workspace.Captured
	switch store := c.flags.String("store"); {
	case c.flags.IsSet("rev"):
		result, err = workspace.CaptureRevision(c.ctx, c.args[0], c.flags.String("rev"), store, options)
	case c.flags.IsSet("archive"):
		err = c.withArchive(func(source io.Reader) (err error) {
			result, err = workspace.CaptureArchive(c.ctx, source, store, options)
			return err
		})
	default:
		result, err = workspace.Capture(c.ctx, c.args[0], store, options)
	}
	c.result.Findings = result.Findings
	if err != nil {
		return c.summarizeRefusal("not captured", err)
	}
	c.printPath(result.Path)
	c.result.Digest, c.result.DependenciesDigest = result.Digest, result.DependenciesDigest
	c.result.Manifest, c.result.Reused = result.ManifestPath, &result.Reused
	c.reportIgnoredPaths(result.Ignored)
	if options.Lock.Path != "" && options.Lock.Name == "" && options.On == "" && options.Changes.From == "" {
		c.addNote("without --name, the snapshot is neither added to the lock file nor compared with it")
	}
	if result.Reused {
		c.addNote("reused %s", result.Digest)
	} else {
		c.addNote("captured %s", result.Digest)
	}
	return nil
}

func (c *invocation) parseCaptureOptions() (workspace.CaptureOptions, error) {
	flags := c.flags
	options := workspace.CaptureOptions{
		Hash: c.getHash(), WorldReadable: flags.Bool("world-readable"), AllowUnmatched: flags.Bool("allow-unmatched"),
		DependenciesOnly: flags.Bool("dependencies-only"), On: flags.String("on"),
		StripComponents: flags.Int("strip-components"), Fetch: flags.Bool("fetch"), Jobs: c.getJobs(),
		ReplacePaths: flags.StringSlice("replace-path"), PreserveMtime: flags.Bool("preserve-mtime"),
		Ignore: flags.StringSlice("ignore"), IgnoreFiles: flags.StringSlice("ignore-file"),
		Changes: workspace.ChangesOptions{
			From: flags.String("changes-from"), Gitignore: flags.Bool("gitignore"), Mounts: flags.Bool("mounts"),
			SkipInvalid: flags.Bool("skip-invalid"), Only: flags.StringSlice("only"),
		},
		Lock: workspace.LockOptions{
			Path: flags.String("lock"), Name: flags.String("name"),
			Update: flags.Bool("update"),
		},
	}
	if flags.IsSet("name") && options.Lock.Name == "" {
		return options, usageErrorf("--name must not be empty")
	}
	var errs [4]error
	options.Task, errs[0] = c.parseTask()
	options.Policy, errs[1] = c.loadPolicy()
	options.Expect, errs[2] = c.parseDigestFlag("expect")
	options.ExpectDependencies, errs[3] = c.parseDigestFlag("expect-dependencies")
	return options, errors.Join(
		errors.Join(errs[:]...), c.checkRequiredFlag("strip-components", "archive"),
		c.checkRequiredFlag("dependencies-only", "dependency"),
		c.checkRequiredFlag("gitignore", "changes-from"), c.checkRequiredFlag("mounts", "changes-from"),
		c.checkRequiredFlag("skip-invalid", "changes-from"), c.checkRequiredFlag("only", "changes-from"),
		c.checkRequiredFlag("name", "lock"), c.checkRequiredFlag("update", "name"))
}

func (c *invocation) parseTask() (workspace.Task, error) {
	task := workspace.Task{Copy: c.flags.StringSlice("copy"), Labels: map[string]string{}}
	for _, argument := range c.flags.StringSlice("dependency") {
		source, target, found := strings.Cut(argument, "=")
		if found && target == "" {
			return task, usageErrorf("--dependency %q has no target after the =", argument)
		}
		task.Dependencies = append(task.Dependencies, workspace.Dependency{Source: source, Target: target})
	}
	for _, argument := range c.flags.StringSlice("label") {
		key, value, found := strings.Cut(argument, "=")
		if !found {
			return task, usageErrorf("--label %q is not KEY=VALUE", argument)
		}
		if previous, found := task.Labels[key]; found && previous != value {
			return task, usageErrorf("--label has conflicting values for the key %q: %q and %q", key, previous, value)
		}
		task.Labels[key] = value
	}
	return task, nil
}
