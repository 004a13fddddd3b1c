package cli

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/freeze"
)

func newThawCommand() *command {
	return &command{
		name: "thaw", args: "DIR", minArgs: 1, run: runThaw,
		summary: "restore the owner's write bit",
		details: "Keeps the execute bits and the manifest, and skips the paths that the manifest excludes.",
		example: "snapfreeze thaw assets",
		flags:   []cli.Flag{newManifestFlag(), newExcludeFlag()},
	}
}

func runThaw(c *invocation) error {
	options := freeze.ThawOptions{
		ManifestPath: c.getManifestPath(), Exclude: c.flags.StringSlice("exclude"),
		Jobs: c.getJobs(),
	}
	result, err := freeze.Thaw(c.ctx, c.args[0], options)
	c.result.Findings = result.Findings
	if err == nil {
		c.addNote("thawed %s", c.args[0])
	}
	if len(result.Exclude) > 0 {
		c.addNote("skipped the excluded paths: %s", strings.Join(result.Exclude, " "))
	}
	return c.summarizeRefusal("not thawed", err)
}
