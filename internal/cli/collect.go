package cli

import (
	"fmt"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/display"
	"github.com/snapfreeze/snapfreeze/workspace"
)

func newCollectCommand() *command {
	return &command{
		name: "collect", args: "SRC [DEST]", minArgs: 1, maxArgs: 2, run: runCollect,
		summary: "copy the artifacts of an untrusted run, under limits",
		details: "Prints each file's digest, size, type and name. DEST, new or empty, is created atomically, and synced.",
		example: "snapfreeze collect workspace --from out results/run-1",
		flags: appendPolicyFlags(
			newStringFlag("from", "collect the directory or file `PATH` below SRC, reached without a symlink"),
			newBoolFlag("skip-invalid", "keep the files that pass, and warn about the rest"),
			newBoolFlag("inline", "with --json, add each file's content in base64"),
			newHashFlag(),
		),
	}
}

func runCollect(c *invocation) (err error) {
	c.result.Artifacts = []workspace.Artifact{}
	options := workspace.CollectOptions{
		From: c.flags.String("from"), Dest: c.getArg(1, ""), Hash: c.getHash(),
		SkipInvalid: c.flags.Bool("skip-invalid"), Inline: c.flags.Bool("inline"), Jobs: c.getJobs(),
	}
	if options.Inline && c.style != styleJSON {
		return usageErrorf("--inline needs --json")
	}
	if len(c.args) == 2 && options.Dest == "" {
		return usageErrorf("DEST must not be empty")
	}
	options.Policy, err = c.loadPolicy()
	if err != nil {
		return err
	}
	result, err := workspace.Collect(c.ctx, c.args[0], options)
	c.result.Findings = result.Findings
	if err != nil {
		for i, finding := range result.Findings {
			if finding.Rule == audit.RootSymlink && options.From == "" {
				c.result.Findings[i].Hint += "; or name the workspace, whose parents are trusted, and reach the output with --from"
			}
		}
		return c.summarizeRefusal("not collected", err)
	}
	c.result.Path, c.result.Artifacts = result.Path, result.Artifacts
	for _, artifact := range result.Artifacts {
		c.result.Lines = append(c.result.Lines,
			fmt.Sprint(artifact.Digest, " ", artifact.Size, " ", artifact.MIMEType, " ", display.QuoteName(artifact.Name)))
	}
	c.addNote("collected %s", display.FormatCount(len(result.Artifacts), "file", "files"))
	return nil
}
