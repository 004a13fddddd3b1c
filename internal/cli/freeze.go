package cli

import (
	"errors"
	"strings"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/display"
	"github.com/snapfreeze/snapfreeze/freeze"
	"github.com/snapfreeze/snapfreeze/internal/cli/report"
)

func newFreezeCommand() *command {
	return &command{
		name: "freeze", args: "DIR", minArgs: 1, run: runFreeze,
		summary: "audit a tree, make it read-only, write its manifest and print its digest",
		details: "After a violation, an error or an interrupt, the original modes are restored.\n" +
			"The hash, the excludes and --world-readable of the last freeze apply again, unless a flag overrides them.",
		example: "digest=$(snapfreeze freeze assets)",
		flags: appendPolicyFlags(
			newStringFlag("output", "write the manifest to `FILE`, not to DIR.manifest; - prints it instead of the digest",
				"o"),
			newHashFlag(),
			newBoolFlag("dry-run", "audit and print the digest, but change and write nothing"),
			newBoolFlag("world-readable", "use modes 0444 and 0555, for a sandbox under another uid; =false restores 0400 and 0500"),
			newBoolFlag("detach-hardlinks", "replace each file that has hard links outside the tree with a private copy"),
			newBoolFlag("immutable", "also set the immutable flag, which also blocks root's writes"),
		),
	}
}

func runFreeze(c *invocation) (err error) {
	options := freeze.Options{
		Hash: c.getHash(), Jobs: c.getJobs(), DryRun: c.flags.Bool("dry-run"), WorldReadable: c.flags.Bool("world-readable"),
		DetachHardlinks: c.flags.Bool("detach-hardlinks"), Immutable: c.flags.Bool("immutable"),
	}
	options.OwnerOnly = c.flags.IsSet("world-readable") && !options.WorldReadable
	options.Policy, err = c.loadPolicy()
	if err != nil {
		return err
	}
	options.ManifestPath, options.ManifestOutput, err = c.parseOutputFlag(false)
	if err != nil {
		return err
	}
	result, err := freeze.Freeze(c.ctx, c.args[0], options)
	c.result.Findings, c.result.Changes = result.Findings, result.Changes
	if errors.Is(err, digest.ErrDiffers) && !errors.Is(err, audit.ErrViolation) {
		c.result.RefusalSummary = "not frozen again: the tree no longer matches its manifest; to accept these changes, thaw it first"
		return err
	} else if err != nil {
		return c.summarizeRefusal("not frozen", err)
	}
	c.result.Digest, c.result.Manifest, c.result.Summary = result.Digest, result.ManifestPath, &result.Summary
	if options.ManifestOutput != c.Stdout {
		c.result.Lines = []string{result.Digest.String()}
	}
	if flags := formatInheritedFlags(result.Inherited); flags != "" {
		c.addNote("kept from the last freeze:%s", flags)
	}
	if options.DryRun {
		c.addNote("would freeze %s", report.FormatContents(result.Summary))
	} else {
		c.addNote("froze %s", report.FormatContents(result.Summary))
	}
	return nil
}

func formatInheritedFlags(inherited freeze.InheritedOptions) string {
	var flags strings.Builder
	if inherited.Hash != "" {
		flags.WriteString(" --hash " + string(inherited.Hash))
	}
	if inherited.WorldReadable {
		flags.WriteString(" --world-readable")
	}
	for _, pattern := range inherited.Exclude {
		flags.WriteString(" --exclude " + display.QuoteShell(pattern))
	}
	return flags.String()
}
