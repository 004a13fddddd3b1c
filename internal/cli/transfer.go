package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/display"
	"github.com/snapfreeze/snapfreeze/internal/cli/report"
	"github.com/snapfreeze/snapfreeze/store"
)

func newStoreExportCommand() *command {
	return &command{
		name: "export", args: "STORE [NAME...] -o FILE", minArgs: 1, maxArgs: unlimitedArgs, run: runStoreExport,
		summary: "write snapshots and their bases as one .tar.zst that has each content once",
		details: "A NAME is a name in the lock file, or a digest. Without one, all that the lock file pins is exported.",
		example: "snapfreeze store export store --lock suite.lock -o suite.tar.zst",
		flags: []cli.Flag{
			newStringSliceFlag("lock", "take the names and digests from the lock file `FILE`"),
			newStringFlag("output", "write the export to `FILE`, or with - to standard output", "o"),
		},
	}
}

func newStoreImportCommand() *command {
	return &command{
		name: "import", args: "STORE [NAME...] --from SOURCE", minArgs: 1, maxArgs: unlimitedArgs, run: runStoreImport,
		summary: "add pinned snapshots and their bases from an export or another store, and print each path",
		details: "A NAME is a name in the lock file, or a digest. Without one, all that the lock file pins is imported. " +
			"Every file is verified against its pin, and snapshots that STORE has intact are skipped.",
		example: "snapfreeze store import store --lock suite.lock --from suite.tar.zst",
		flags: []cli.Flag{
			newStringSliceFlag("lock", "take the names and digests from the lock file `FILE`"),
			newStringFlag("from", "read `SOURCE`: an export, - for standard input, or a store"),
			newBoolFlag("world-readable", "let all users read the snapshots"),
		},
	}
}

func runStoreExport(c *invocation) (err error) {
	c.result.Snapshots = []store.Snapshot{}
	if c.flags.String("output") == "" {
		return usageErrorf("store export requires -o FILE, or -o - for standard output")
	}
	options := store.ExportOptions{Options: c.getStoreOptions(), Names: c.args[1:]}
	if options.OutputPath, options.Output, err = c.parseOutputFlag(false); err != nil {
		return err
	}
	if report.IsTerminal(options.Output) {
		return usageErrorf("standard output is a terminal; pipe the export, or use -o FILE")
	}
	opened, err := store.Open(c.args[0])
	if err != nil {
		return err
	}
	result, err := opened.Export(c.ctx, options)
	return c.setTransferResult("exported", result, err)
}

func runStoreImport(c *invocation) error {
	c.result.Snapshots = []store.Snapshot{}
	options := store.ImportOptions{
		Options: c.getStoreOptions(), Names: c.args[1:], From: c.flags.String("from"), WorldReadable: c.flags.Bool("world-readable"),
	}
	switch options.From {
	case "":
		return usageErrorf("store import requires --from SOURCE: an export, - for standard input, or a store")
	case "-":
		options.From, options.Input = "", c.Stdin
	}
	result, err := store.Import(c.ctx, c.args[0], options)
	for _, snapshot := range result.Snapshots {
		c.result.Lines = append(c.result.Lines, c.formatPath(snapshot.Path))
	}
	return c.setTransferResult("imported", result, err)
}

// setTransferResult records result and err. verb is "exported" or "imported".
func (c *invocation) setTransferResult(verb string, result store.Transferred, err error) error {
	c.result.Findings, c.result.Changes = result.Findings, result.Changes
	c.result.Snapshots = append(c.result.Snapshots, result.Snapshots...)
	if err == nil {
		c.addNote("%s %s", verb, display.FormatCount(len(result.Snapshots), "snapshot", "snapshots"))
	} else if len(result.Snapshots) > 0 {
		verb = "all " + verb
	}
	return c.summarizeRefusal("not "+verb, err)
}
