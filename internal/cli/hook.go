package cli

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/hook"
)

func newHookCommand() *command {
	return &command{
		name: "hook", args: "install|uninstall",
		summary: "manage the git hooks that audit each commit and merge",
		example: "snapfreeze hook install",
		subcommands: []*command{
			{
				name: "install", args: "[DIR]", maxArgs: 1, run: runHookInstall,
				summary: "write the pre-commit and pre-merge-commit hooks, and print the path of the first",
				details: "Honours core.hooksPath, and never overwrites a hook that it did not write.",
				example: "snapfreeze hook install",
				flags: []cli.Flag{
					newBoolFlag("pre-push", "also write a pre-push hook, which audits the commits of each push"),
					newBoolFlag("force", "install even if core.hooksPath is shared by every repository"),
				},
			},
			{
				name: "uninstall", args: "[DIR]", maxArgs: 1, run: runHookUninstall,
				summary: "remove the hooks that install wrote",
				example: "snapfreeze hook uninstall",
			},
		},
	}
}

func runHookInstall(c *invocation) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	result, err := hook.InstallWithOptions(c.ctx, c.getArg(0, "."), program,
		hook.InstallOptions{PrePush: c.flags.Bool("pre-push"), Force: c.flags.Bool("force")})
	c.result.Findings = result.Findings
	if err == nil {
		c.printPath(result.Path)
		c.addNote("each commit and merge now runs snapfreeze audit --staged")
		if c.flags.Bool("pre-push") {
			c.addNote("each push now runs snapfreeze audit --push")
		}
	}
	return c.summarizeRefusal("not installed", err)
}

func runHookUninstall(c *invocation) error {
	result, err := hook.Uninstall(c.ctx, c.getArg(0, "."))
	c.result.Findings, c.result.Path = result.Findings, result.Path
	for _, path := range result.ChangedPaths {
		c.addNote("removed %s", path)
	}
	if err == nil && !result.Changed {
		c.addNote("there is no hook at %s", result.Path)
	}
	return c.summarizeRefusal("not uninstalled", err)
}
