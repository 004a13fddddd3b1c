package cli

import (
	"cmp"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/freeze"
)

func newVerifyCommand() *command {
	return &command{
		name: "verify", args: "DIR", minArgs: 1, run: runVerify,
		summary: "read every byte, and check that the tree still matches the frozen snapshot",
		details: "Prints each change. With --digest, a manifest is used only if it hashes to that pin.",
		example: `snapfreeze verify assets --digest "$digest"`,
		flags: []cli.Flag{
			newManifestFlag(), newDigestFlag(),
			newBoolFlag("writable", "accept a copy that is not frozen"),
			newStringFlag("format", "read -m as a checksum list in `FORMAT`: b3sum or sha256sum"),
			newExcludeFlag(),
		},
	}
}

func runVerify(c *invocation) error {
	pin, err := c.parsePinFlags()
	if err != nil {
		return err
	}
	result, err := freeze.Verify(c.ctx, c.args[0], freeze.VerifyOptions{
		ManifestPath: pin.ManifestPath, Digest: pin.Digest, Format: c.getListFormat(),
		Exclude: c.flags.StringSlice("exclude"), Writable: c.flags.Bool("writable"), Jobs: c.getJobs(),
	})
	c.result.Findings, c.result.Digest = result.Findings, result.Digest
	c.printChanges(result.Changes)
	if err == nil {
		c.addNote("ok: %s matches %s", c.args[0], cmp.Or(result.Digest.String(), pin.ManifestPath))
	} else if isRefusal(err) && len(result.Changes) > 0 && !slices.ContainsFunc(result.Changes, isContentChange) {
		c.addNote("the content matches, but the tree is not frozen; --writable accepts that")
	}
	return c.summarizeRefusal("not verified", err)
}

func isContentChange(change digest.Change) bool { return change.Kind != digest.Thawed }
