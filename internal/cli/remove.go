package cli

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/freeze"
	"github.com/snapfreeze/snapfreeze/tree"
)

func newRemoveCommand() *command {
	return &command{
		name: "remove", args: "DIR", minArgs: 1, run: runRemove,
		summary: "delete a snapshot, then its manifest",
		details: "Refuses a tree that has no manifest, is not frozen, or has edited or added files. " +
			"Refuses a stored snapshot that is the base of another, or that a workspace has mounted.",
		example: "snapfreeze remove assets",
		flags:   []cli.Flag{newManifestFlag(), newBoolFlag("force", "also delete a thawed snapshot, and edited or added files")},
	}
}

func runRemove(c *invocation) error {
	result, err := freeze.Remove(c.ctx, c.args[0],
		freeze.RemoveOptions{ManifestPath: c.getManifestPath(), Force: c.flags.Bool("force"), Jobs: c.getJobs()})
	c.result.Findings, c.result.Changes, c.result.Digest = result.Findings, result.Changes, result.Digest
	if errors.Is(err, tree.ErrDiffers) {
		c.result.RefusalSummary = "not removed: the tree differs from its manifest as listed; " +
			"copy what you need, then delete it with --force"
	} else if err == nil {
		c.addNote("removed %s", c.args[0])
	}
	return c.summarizeRefusal("not removed", err)
}
