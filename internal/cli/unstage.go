package cli

import "github.com/snapfreeze/snapfreeze/workspace"

func newUnstageCommand() *command {
	return &command{
		name: "unstage", args: "DEST", minArgs: 1, run: runUnstage,
		summary: "delete a workspace and its record, whatever a run left there",
		details: "Refuses a directory that stage did not create or find empty.",
		example: "snapfreeze unstage workspace",
	}
}

func runUnstage(c *invocation) error {
	result, err := workspace.Unstage(c.ctx, c.args[0], workspace.UnstageOptions{Jobs: c.getJobs()})
	c.result.Findings = result.Findings
	if err == nil {
		c.result.Path = result.Path
		c.addNote("removed %s", result.Path)
	}
	return c.summarizeRefusal("not unstaged", err)
}
