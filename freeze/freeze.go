// Package freeze makes a tree read-only and writes its manifest, verifies it later, and thaws or removes it.
//
// Nothing outside the tree is modified through a symlink, a hard link, a mount or an entry that another process
// replaces. The calls that modify a tree reject the user's home directory and its ancestors.
// Errors are as in package audit; with [tree.ErrDiffers], the result lists the changes.
//
// Calls are safe for concurrent use. Calls that modify the same tree are serialized, across processes too;
// Verify does not wait for them. Freeze has the limits of package audit, and keeps the listing in memory.
// Modes do not prevent writes by root, or by an owner who runs chmod; see docs/threat-model.md.
package freeze

import (
	"context"
	"io"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/tree"
)

// Options are the settings of Freeze. The zero value is the default.
type Options struct {
	// If Policy.Exclude is nil, the last freeze's patterns apply.
	Policy policy.Policy
	// Hash defaults to the last freeze's algorithm, and then to BLAKE3.
	Hash tree.Algorithm
	// The manifest is written to the file ManifestPath or to ManifestOutput, not both; with neither, to DIR.manifest.
	ManifestPath   string
	ManifestOutput io.Writer
	// DryRun audits and hashes, but modifies and writes nothing.
	DryRun bool
	// WorldReadable sets the modes 0444 and 0555, and OwnerOnly 0400 and 0500.
	// If neither is set, the last freeze's setting applies; the default is OwnerOnly.
	WorldReadable, OwnerOnly bool
	// DetachHardlinks replaces each file that has hard links outside the tree with a private copy.
	DetachHardlinks bool
	// Immutable also sets the filesystem's immutable flag.
	Immutable bool
	// Jobs is the number of workers; 0 selects the default.
	Jobs int
}

// Result is the result of a call of this package.
type Result struct {
	Digest tree.Digest
	// ManifestPath is the path of the manifest that Freeze wrote.
	ManifestPath string
	Findings     policy.Findings
	Changes      tree.Changes
	// Summary and Inherited are set by Freeze.
	Summary   tree.Summary
	Inherited InheritedOptions
	// Exclude contains the patterns of the paths that Thaw skipped.
	Exclude []string
}

// InheritedOptions contains the options that Freeze took from the last freeze. The other fields are zero.
type InheritedOptions struct {
	Hash          tree.Algorithm
	Exclude       []string
	WorldReadable bool
}

// Freeze audits dir, makes it read-only and publishes its manifest.
// After a violation, an error or a canceled context, the original modes are restored.
//
// If the tree has a manifest, the options that it was last frozen with are the defaults, even after [Thaw].
// A tree that is still frozen must match that manifest.
func Freeze(ctx context.Context, dir string, options Options) (result Result, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer snapshot.FinalizeFindings(findings, &result.Changes, &err)
	f := &freezer{Options: options, result: &result, findings: findings}
	if options.WorldReadable && options.OwnerOnly {
		return result, usage.Errorf("options.WorldReadable and options.OwnerOnly are mutually exclusive")
	}
	if f.algorithm, err = tree.ParseAlgorithm(string(options.Hash)); err != nil {
		return result, err
	}
	if f.checker, err = rules.Compile(options.Policy, rules.ForFreeze); err != nil {
		return result, err
	}
	if f.root, err = openAndLockTree(ctx, dir, options.Jobs); err != nil {
		return result, err
	}
	defer f.root.Close()
	defer findings.AddErrorFindings(f.root.Path, &err)
	if f.output, err = openManifestOutput(ctx, f.root, options); err != nil {
		return result, err
	}
	defer f.output.discard()
	if err := f.loadLastFreeze(ctx); err != nil {
		return result, err
	}
	err = f.freezeTree(ctx)
	if findings.Err() != nil && f.previous != nil && result.Changes == nil {
		// A violation in a frozen tree suggests tampering, so list the changes too.
		result.Changes, _ = f.previous.Verify(ctx, false, findings)
	}
	return result, err
}

// openAndLockTree opens a tree that is to be modified, and takes its lock.
func openAndLockTree(ctx context.Context, dir string, jobs int) (*disk.Root, error) {
	root, err := disk.OpenForModification(dir, jobs)
	if err != nil {
		return nil, err
	}
	if err = root.Lock(ctx); err == nil {
		_, err = state.LoadWorkspace(root) // It fails on the mount point of an unmounted overlay.
	}
	if err != nil {
		root.Close()
		return nil, err
	}
	return root, nil
}

// freezer is the state of one call of Freeze.
type freezer struct {
	Options
	algorithm tree.Algorithm
	checker   *rules.Checker
	root      *disk.Root
	output    *manifestOutput
	// lastManifestPath is the manifest of the last freeze, or "".
	lastManifestPath string
	// previous is the manifest that the tree must match, if the tree is still frozen.
	previous *snapshot.Snapshot
	result   *Result
	findings *rules.Findings
}

func (f *freezer) freezeTree(ctx context.Context) error {
	var passFindings rules.Findings
	defer func() { *f.findings = append(*f.findings, passFindings...) }()
	listing, err := f.auditTree(ctx, &passFindings)
	if err != nil {
		return err
	}
	if !f.DryRun && (len(listing.toDetach) > 0 || f.root.HasSharedFiles() && listing.root.ContainsMatch(f.willModifyFile)) {
		// Copying files cannot be undone, so a dry run first checks every precondition.
		if err := f.runPass(ctx, listing, true, &passFindings, f.compareWithPreviousManifest); err != nil {
			return err
		}
		if err := f.replaceSharedFiles(ctx, listing); err != nil {
			return err
		}
		f.DetachHardlinks, passFindings = false, nil // The second audit repeats the findings.
		if listing, err = f.auditTree(ctx, &passFindings); err != nil {
			return err
		}
	}
	return f.runPass(ctx, listing, f.DryRun, &passFindings, f.finishFreeze)
}

func (f *freezer) willModifyFile(entry *model.Entry) bool {
	return entry.Kind == model.File && (f.Immutable || entry.Mode != f.getFrozenMode(entry))
}

// replaceSharedFiles copies files to new inodes, so that no change of a mode or a flag is visible outside the tree.
func (f *freezer) replaceSharedFiles(ctx context.Context, listing *treeListing) error {
	if f.Immutable {
		if err := checkImmutableSupport(f.root); err != nil {
			return err
		}
	}
	if f.root.HasSharedFiles() {
		return f.root.UnshareFiles(ctx)
	}
	return detachFiles(ctx, f.root, listing.root, listing.toDetach)
}

func (f *freezer) getFrozenMode(entry *model.Entry) uint16 {
	return snapshot.GetFrozenMode(entry, f.WorldReadable)
}

// runPass freezes and hashes the files, and then calls finish. If anything fails, it restores the modes.
func (f *freezer) runPass(ctx context.Context, listing *treeListing, dryRun bool, findings *rules.Findings,
	finish func(context.Context, *readOnlyPass) error,
) error {
	pass := &readOnlyPass{
		modeChange: modeChange{root: f.root, rootEntry: listing.root, getTargetMode: f.getFrozenMode},
		checker:    f.checker, job: content.NewJob(ctx, f.algorithm), dryRun: dryRun, toDetach: listing.toDetach,
	}
	if f.Immutable {
		pass.immutableAction = setImmutable
	}
	wasRefused := findings.Err() != nil
	pass.isRefused.Store(wasRefused)
	pass.job.Progress.AddExpected(listing.root, nil)

	if !dryRun && !wasRefused {
		if err := f.output.createPendingFile(ctx, f.WorldReadable); err != nil {
			return err
		}
	}
	err := pass.freezeFiles(ctx)
	*findings = append(*findings, pass.findings...)
	if err == nil {
		err = findings.Err()
	}
	if err == nil {
		err = finish(ctx, pass)
	}
	if err != nil && !dryRun && !wasRefused {
		err = pass.rollBack(ctx, err)
	}
	return err
}

// finishFreeze writes the manifest while the directories are frozen, and then publishes it.
func (f *freezer) finishFreeze(ctx context.Context, pass *readOnlyPass) error {
	if err := f.compareWithPreviousManifest(ctx, pass); err != nil {
		return err
	}
	listing := &manifest.Manifest{Algorithm: f.algorithm, Exclude: f.checker.ScanLimits().Exclude, Root: pass.rootEntry}
	waitForWrite := f.output.startWriting(listing)
	defer func() { _, _ = waitForWrite() }()
	var digest tree.Digest
	err := pass.freezeDirs(ctx, listing.Exclude.GetSkipFilter(), func() (err error) {
		if digest, err = waitForWrite(); err != nil {
			return err
		}
		if err := f.checkDirName(digest); err != nil {
			return err
		}
		return f.output.backUpOldManifest()
	})
	if err == nil {
		err = ctx.Err()
	}
	if err == nil {
		err = f.output.publishManifest(listing)
	}
	if err == nil {
		f.result.Digest, f.result.ManifestPath = digest, f.output.publishedPath
	}
	return err
}

// checkDirName compares a store snapshot with its name, which detects tampering even if the manifest was edited too.
func (f *freezer) checkDirName(actual tree.Digest) error {
	pin := snapshot.ParseDirName(f.root.Path)
	switch {
	case pin.IsZero() || pin.Accepts(actual):
		return nil
	case f.root.IsFrozen():
		return f.findings.RequirePin(pin, actual, "", "a store snapshot's name is its digest; capture its source again")
	}
	f.findings.Add(rules.DigestMismatch, rules.Warn, "",
		"its name is a digest, but not this tree's, so verify will reject it", "rename the directory")
	return nil
}
