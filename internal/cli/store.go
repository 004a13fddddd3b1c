package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/display"
	"github.com/snapfreeze/snapfreeze/store"
)

func newStoreCommand() *command {
	newLockFlag := func(purpose string) cli.Flag { return newStringSliceFlag("lock", purpose+" the lock file `FILE`") }
	return &command{
		name: "store", args: "list|verify|prune|export|import",
		summary: "list, verify, prune, export or import the snapshots of a store",
		example: "snapfreeze store list store --lock suite.lock",
		subcommands: []*command{
			{
				name: "list", args: "STORE", minArgs: 1, run: runStoreList,
				summary: "print each snapshot's name, digest, size, base and labels",
				details: "Prints one line for each snapshot, with tab-separated fields, and - for an empty field.",
				example: "snapfreeze store list store --lock suite.lock",
				flags:   []cli.Flag{newLockFlag("take the names from")},
			},
			{
				name: "verify", args: "STORE", minArgs: 1, run: runStoreVerify,
				summary: "read each distinct file once, and check that no snapshot is damaged or missing",
				example: "snapfreeze store verify store --lock suite.lock",
				flags:   []cli.Flag{newLockFlag("require the snapshots of")},
			},
			{
				name: "prune", args: "STORE --lock FILE", minArgs: 1, run: runStorePrune,
				summary: "delete the snapshots that no lock file names, and print each path",
				details: "Retains what a running command uses or a workspace has mounted, recent changes layers, " +
					"snapshots with edited or added files, and the bases of all retained snapshots.",
				example: "snapfreeze store prune store --lock suite.lock --dry-run",
				flags: []cli.Flag{
					newLockFlag("retain the snapshots of"),
					newStringFlag("grace", "retain a changes layer for `DURATION` after its last capture or import: 24h by default, 0 for none"),
					newBoolFlag("force", "accept a lock file that names nothing in the store, release the layers of workspaces "+
						"that cannot be found, and delete edited files"),
					newBoolFlag("dry-run", "list what would be deleted, and delete nothing"),
				},
			},
			newStoreExportCommand(), newStoreImportCommand(),
		},
	}
}

func (c *invocation) getStoreOptions() store.Options {
	return store.Options{Locks: c.flags.StringSlice("lock"), Jobs: c.getJobs()}
}

// listStore calls List or Verify on the store in the first argument, and sets the result to the listing.
func (c *invocation) listStore(method func(*store.Store, context.Context, store.Options) (store.Listing, error)) error {
	c.result.Snapshots = []store.Snapshot{}
	opened, err := store.Open(c.args[0])
	if err != nil {
		return err
	}
	listing, err := method(opened, c.ctx, c.getStoreOptions())
	c.result.Findings, c.result.Snapshots = listing.Findings, append(c.result.Snapshots, listing.Snapshots...)
	return err
}

func runStoreList(c *invocation) error {
	err := c.listStore((*store.Store).List)
	for _, snapshot := range c.result.Snapshots {
		c.result.Lines = append(c.result.Lines, formatSnapshotLine(snapshot))
	}
	return c.summarizeRefusal("not all listed", err)
}

func formatSnapshotLine(snapshot store.Snapshot) string {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(snapshot.Labels)) {
		labels = append(labels, key+"="+snapshot.Labels[key])
	}
	fields := []string{
		snapshot.Name, snapshot.Digest.String(), display.FormatSize(snapshot.Bytes), snapshot.Base.String(),
		strings.Join(labels, " "),
	}
	for index, field := range fields {
		fields[index] = cmp.Or(display.Sanitize(field), "-")
	}
	return strings.Join(fields, "\t")
}

func runStoreVerify(c *invocation) error {
	err := c.listStore((*store.Store).Verify)
	if err == nil {
		c.addNote("verified %s", display.FormatCount(len(c.result.Snapshots), "snapshot", "snapshots"))
	}
	return c.summarizeRefusal("not verified", err)
}

func runStorePrune(c *invocation) error {
	c.result.Deleted = []string{}
	if !c.flags.IsSet("lock") {
		return usageErrorf("store prune requires --lock FILE, which names the snapshots to retain")
	}
	options := store.PruneOptions{Options: c.getStoreOptions(), DryRun: c.flags.Bool("dry-run"), Force: c.flags.Bool("force")}
	if value := c.flags.String("grace"); c.flags.IsSet("grace") {
		grace, err := time.ParseDuration(strings.ToLower(value))
		if err != nil || grace < 0 {
			return usageErrorf("--grace must be 0 or a duration such as 90m or 48h, got %q", value)
		}
		options.Grace = &grace
	}
	opened, err := store.Open(c.args[0])
	if err != nil {
		return err
	}
	pruned, err := opened.Prune(c.ctx, options)
	c.result.Findings, c.result.Deleted = pruned.Findings, append(c.result.Deleted, pruned.Paths...)
	for _, path := range pruned.Paths {
		c.result.Lines = append(c.result.Lines, c.formatPath(path))
	}
	return c.summarizeRefusal("not pruned", err)
}
