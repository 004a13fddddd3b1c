package freeze

import (
	"cmp"
	"context"
	"fmt"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/policy"
)

// ThawOptions are the settings of Thaw. The zero value is the default.
type ThawOptions struct {
	// ManifestPath defaults to DIR.manifest. The paths that the manifest excludes were never frozen, and are skipped.
	ManifestPath string
	// Exclude contains globs of additional paths to skip.
	Exclude []string
	// Jobs is the number of workers; 0 selects the default.
	Jobs int
}

// Thaw restores the owner's write bit, starting with the root, and clears the immutable flag.
// It keeps the other bits and the manifest. After an error, the original modes are restored.
// The files of a snapshot in a store are first replaced with private copies, so an edit affects no other snapshot.
func Thaw(ctx context.Context, dir string, options ThawOptions) (result Result, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer findings.Finalize(&err)
	checker, err := rules.Compile(policy.Policy{Exclude: options.Exclude}, rules.ForThaw)
	if err != nil {
		return result, err
	}
	root, err := openAndLockTree(ctx, dir, options.Jobs)
	if err != nil {
		return result, err
	}
	defer root.Close()
	// A missing or corrupt manifest at the default path must not prevent a repair.
	header, err := manifest.ReadHeader(ctx, cmp.Or(options.ManifestPath, snapshot.GetManifestPath(root.Path)))
	switch isExplicit := options.ManifestPath != ""; {
	case isExplicit && err != nil:
		return result, err
	case isExplicit && header == nil:
		return result, fmt.Errorf("--manifest %s is not a regular file that contains a manifest", options.ManifestPath)
	case header != nil:
		checker = checker.WithStoredExclude(header.Exclude)
	}
	rootEntry, err := listUnsharedTree(ctx, root, checker, findings)
	if err != nil {
		return result, err
	}
	if err := addWriteBits(ctx, root, rootEntry); err != nil {
		return result, err
	}
	result.Exclude = checker.ScanLimits().Exclude
	return result, nil
}

// listUnsharedTree lists a tree that has no violation. In a store, it first replaces the shared files with copies.
func listUnsharedTree(ctx context.Context, root *disk.Root, checker *rules.Checker, findings *rules.Findings) (*model.Entry, error) {
	list := func() (*model.Entry, error) {
		rootEntry, err := scan.Run(ctx, disk.Source{Root: root}, scan.Job{Checker: checker}, findings)
		return rootEntry, cmp.Or(err, findings.Err())
	}
	rootEntry, err := list()
	if err != nil || !root.HasSharedFiles() {
		return rootEntry, err
	}
	if err := root.UnshareFiles(ctx); err != nil {
		return nil, err
	}
	return list()
}

func addWriteBits(ctx context.Context, root *disk.Root, rootEntry *model.Entry) error {
	change := &modeChange{
		root: root, rootEntry: rootEntry, immutableAction: clearImmutable,
		getTargetMode: func(entry *model.Entry) uint16 { return entry.Mode | 0o200 },
	}
	err := root.Visit(ctx, rootEntry,
		disk.Pass{Enter: func(_ *pool.Worker, dir *disk.Dir) error { return change.applyDirMode(dir) }})
	if err == nil {
		err = change.forEachFile(ctx,
			func(entry *model.Entry) bool { return entry.Mode != change.getTargetMode(entry) },
			func(_ *pool.Worker, _ *disk.Dir, file disk.File, entry *model.Entry) error {
				return change.applyFileMode(&file, entry)
			})
	}
	if err != nil {
		return change.rollBack(ctx, err)
	}
	return nil
}
