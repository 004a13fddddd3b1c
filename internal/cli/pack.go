package cli

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/internal/cli/report"
	"github.com/snapfreeze/snapfreeze/workspace"
)

func newPackCommand() *command {
	return &command{
		name: "pack", args: "SNAPSHOT...", minArgs: 1, maxArgs: unlimitedArgs, run: runPack,
		summary: "write a snapshot or a workspace as an uncompressed tar, verifying each byte",
		details: "The same snapshot always gives the same bytes. capture --archive reads it back. " +
			"Only --workspace takes several snapshots, and includes their bases.",
		example: `snapfreeze pack "$snapshot" -o task.tar`,
		flags: append([]cli.Flag{
			newStringFlag("output", "write the tar to `FILE`, and print the snapshot's digest", "o"),
			newBoolFlag("workspace", "write the tree that stage would create, with its modes and mtimes"),
			newStringFlag("prefix", "with --workspace, put it at `PATH` in the tar"),
			newBoolFlag("git-init", "with --workspace, add a git repository with one commit of the tracked files"),
			newMtimeFlag(), newOwnerFlag(), newAllowTargetFlag(), newManifestFlag(), newDigestFlag(),
		}, newStoreFlags()...),
	}
}

func runPack(c *invocation) (err error) {
	err = errors.Join(c.checkRequiredFlag("prefix", "workspace"), c.checkRequiredFlag("owner", "workspace"),
		c.checkRequiredFlag("allow-target", "workspace"), c.checkRequiredFlag("git-init", "workspace"), c.checkRequiredFlag("mtime", "workspace"))
	if err != nil {
		return err
	}
	options := workspace.PackOptions{Jobs: c.getJobs()}
	if options.Pin, err = c.parsePinFlags(); err != nil {
		return err
	}
	if options.OutputPath, options.Output, err = c.parseOutputFlag(true); err != nil {
		return err
	}
	if report.IsTerminal(options.Output) {
		return usageErrorf("standard output is a terminal; pipe the tar, or name a file with -o")
	}
	result, err := c.callPack(options)
	c.result.Findings, c.result.Changes, c.result.Digest = result.Findings, result.Changes, result.Digest
	if err == nil && options.Output != c.Stdout {
		c.result.Lines = []string{result.Digest.String()}
	}
	return c.summarizeRefusal("not packed", err)
}

func (c *invocation) callPack(options workspace.PackOptions) (workspace.Packed, error) {
	snapshots, err := c.resolveSnapshots(c.args...)
	if err != nil {
		return workspace.Packed{}, err
	}
	if !c.flags.Bool("workspace") {
		if len(c.args) > 1 {
			return workspace.Packed{}, usageErrorf("pack takes one SNAPSHOT, got %d; to merge several, add --workspace", len(c.args))
		}
		return workspace.Pack(c.ctx, snapshots[0], options)
	}
	owner, err := c.parseOwnerFlag()
	if err != nil {
		return workspace.Packed{}, err
	}
	return workspace.PackWorkspace(c.ctx, snapshots, workspace.PackWorkspaceOptions{
		PackOptions: options, Prefix: c.flags.String("prefix"), Owner: owner,
		GitInit: c.flags.Bool("git-init"), Mtime: workspace.MtimeMode(c.flags.String("mtime")),
		AllowTarget: c.flags.StringSlice("allow-target"),
	})
}
