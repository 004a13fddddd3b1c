package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/display"
	"github.com/snapfreeze/snapfreeze/store"
	"github.com/snapfreeze/snapfreeze/suite"
)

func newLockCommand() *command {
	return &command{
		name: "lock", args: "SUITE [NAME...] --store STORE", minArgs: 1, maxArgs: unlimitedArgs, run: runLock,
		summary: "capture the tasks of a suite file, check them for leaks, and write its lock file",
		details: "Captures every task, or those named, as NAME, NAME:tests and NAME:solution. " +
			"The lock file of suite.toml is suite.lock. After any error it is unchanged.",
		example: "snapfreeze lock suite.toml --store store",
		flags: []cli.Flag{
			newStringFlag("store", "capture into the store `DIR`, which is created if it is missing"),
			newBoolFlag("update", "replace the lines that have another digest, and delete those that belong to no task"),
			newHashFlag(),
			newBoolFlag("world-readable", "let every user read the snapshots"),
			newBoolFlag("fetch", "let git download the objects that a partial clone is missing"),
		},
	}
}

func runLock(c *invocation) error {
	c.result.Snapshots = []store.Snapshot{}
	if !c.flags.IsSet("store") {
		return usageErrorf("lock requires --store DIR")
	}
	result, err := suite.Lock(c.ctx, c.args[0], c.flags.String("store"), suite.LockOptions{
		Names: c.args[1:], Update: c.flags.Bool("update"), Hash: c.getHash(),
		WorldReadable: c.flags.Bool("world-readable"), Fetch: c.flags.Bool("fetch"), Jobs: c.getJobs(),
	})
	c.result.Findings = result.Findings
	if err != nil {
		return c.summarizeRefusal("not locked", err)
	}
	c.result.Snapshots = append(c.result.Snapshots, result.Snapshots...)
	outcome := "is up to date"
	if result.Changed {
		outcome = "was written"
	}
	c.addNote("locked %s as %s; %s %s", display.FormatCount(result.TaskCount, "task", "tasks"),
		display.FormatCount(len(result.Snapshots), "snapshot", "snapshots"), display.QuoteName(result.LockPath), outcome)
	return nil
}
