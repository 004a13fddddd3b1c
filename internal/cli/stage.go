package cli

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/workspace"
)

func newStageCommand() *command {
	return &command{
		name: "stage", args: "SNAPSHOT... DEST", minArgs: 2, maxArgs: unlimitedArgs, run: runStage,
		summary: "give a run its own writable, verified copy of a snapshot",
		details: "Each snapshot is applied, after its bases, on those before it. Prints DEST; " +
			"with --mounts, each mount as SOURCE, a tab and TARGET; with --dry-run, the changes.",
		example: `snapfreeze stage "$snapshot" workspace --exact`,
		flags: append([]cli.Flag{
			newBoolFlag("replace", "overwrite the snapshot's own paths in DEST, and keep the others"),
			newBoolFlag("exact", "as --replace, and delete everything else in DEST, which must be new, empty or a workspace"),
			newBoolFlag("overlay", "as --exact, but through an overlayfs mount, whose cost depends only on the last run's changes"),
			newBoolFlag("resume", "with --overlay, mount the last run's changes again after their mount namespace has ended"),
			newBoolFlag("git-init", "add a git repository with one commit of the tracked files"),
			newBoolFlag("force", "let --exact or --overlay make a workspace of a directory that stage did not create"),
			newBoolFlag("mounts", "create empty mount points for the dependencies, and list the directories to bind there"),
			newBoolFlag("dry-run", "list what would change, and change nothing"),
			newMtimeFlag(), newOwnerFlag(), newManifestFlag(), newDigestFlag(), newAllowTargetFlag(),
		}, newStoreFlags()...),
	}
}

func newMtimeFlag() cli.Flag {
	return newStringFlag("mtime", "set mtimes by `MODE`: fixed (from the digests) or now (current, except dependencies)")
}

func runStage(c *invocation) (err error) {
	options := workspace.StageOptions{
		Replace: c.flags.Bool("replace"), Exact: c.flags.Bool("exact"), Overlay: c.flags.Bool("overlay"),
		Resume: c.flags.Bool("resume"), Force: c.flags.Bool("force"), Mounts: c.flags.Bool("mounts"),
		GitInit: c.flags.Bool("git-init"), Mtime: workspace.MtimeMode(c.flags.String("mtime")),
		DryRun: c.flags.Bool("dry-run"), AllowTarget: c.flags.StringSlice("allow-target"), Jobs: c.getJobs(),
	}
	if err := errors.Join(c.checkExclusiveFlags("overlay", "mounts"), c.checkRequiredFlag("resume", "overlay")); err != nil {
		return err
	}
	options.SkipChanges = !options.DryRun && c.style != styleJSON
	if options.Mounts {
		c.result.Mounts = []workspace.Mount{}
	}
	if options.Pin, err = c.parsePinFlags(); err != nil {
		return err
	}
	if options.Owner, err = c.parseOwnerFlag(); err != nil {
		return err
	}
	last := len(c.args) - 1
	snapshots, err := c.resolveSnapshots(c.args[:last]...)
	if err != nil {
		return err
	}
	result, err := workspace.StageLayers(c.ctx, snapshots, c.args[last], options)
	c.result.Findings, c.result.Changes = result.Findings, result.Changes
	if err != nil {
		return c.summarizeRefusal("not staged", err)
	}
	c.result.Layers = result.Layers
	c.result.Path, c.result.Digest, c.result.Mounts = result.Path, result.Digest, append(c.result.Mounts, result.Mounts...)
	switch {
	case options.DryRun:
		c.printChanges(result.Changes)
		return nil
	case !options.Mounts:
		c.printPath(result.Path)
	}
	for _, mount := range result.Mounts {
		c.result.Lines = append(c.result.Lines, c.formatPath(mount.Source)+"\t"+c.formatPath(mount.Target))
	}
	c.addNote("staged %s", result.Digest)
	return nil
}
