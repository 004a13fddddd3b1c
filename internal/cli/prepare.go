package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/workspace"
)

func newPrepareCommand() *command {
	return &command{
		name: "prepare", args: "ROOT PATH", minArgs: 2, run: runPrepare,
		summary: "create a mount point or a write target inside ROOT without following symlinks, and print its path",
		details: "Keeps existing entries. Without --dir or --file, creates only the parents.",
		example: "snapfreeze prepare workspace out --dir --owner 1000",
		flags: []cli.Flag{
			newBoolFlag("dir", "create PATH as a directory"), newBoolFlag("file", "create PATH as a file"),
			newOwnerFlag(),
		},
	}
}

func runPrepare(c *invocation) (err error) {
	if err := c.checkExclusiveFlags("dir", "file"); err != nil {
		return err
	}
	var options workspace.PrepareOptions
	if c.flags.Bool("dir") {
		options.Leaf = workspace.LeafDir
	} else if c.flags.Bool("file") {
		options.Leaf = workspace.LeafFile
	}
	options.Owner, err = c.parseOwnerFlag()
	if err != nil {
		return err
	}
	result, err := workspace.Prepare(c.ctx, c.args[0], c.args[1], options)
	c.result.Findings = result.Findings
	if err == nil {
		c.printPath(result.Path)
	}
	return c.summarizeRefusal("not prepared", err)
}
