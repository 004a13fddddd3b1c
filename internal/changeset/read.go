package changeset

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// readTrees sets Before and After, without the ignored additions, and hashes the files that could be equal.
func (b *builder) readTrees(ctx context.Context) (err error) {
	if err := b.readManifests(ctx); err != nil {
		return err
	}
	b.Algorithm = cmp.Or(b.Algorithm, manifest.BLAKE3)
	b.warnOfStackMismatch()
	if err := b.scanBefore(ctx); err != nil {
		return err
	}
	if err := b.scanAfter(ctx); err != nil {
		return err
	}
	if err := b.checkUnrecordedMounts(); err != nil {
		return err
	}
	b.normalizeModes()
	return b.hashSameSizeFiles(ctx)
}

// readManifests reads the sides that have a manifest. They are read first, since they set the hash algorithm and add excludes.
func (b *builder) readManifests(ctx context.Context) (err error) {
	if found, err := b.readOverlayView(ctx); found || err != nil {
		return err
	}
	if b.After, _, err = b.readManifest(ctx, &b.after, &b.before); err != nil {
		return err
	}
	if b.Before, b.stack, err = b.readManifest(ctx, &b.before, &b.after); err != nil || b.stack == nil {
		return err
	}
	for _, layer := range b.stack.Layers {
		b.layerTrees = append(b.layerTrees,
			snapshot.LayerTrees{Task: layer.Layout.Task, Own: layer.Layout.Tree, Merged: layer.Merged})
	}
	b.setStack(b.stack.Digests(), b.stack.Tasks())
	return nil
}

func (b *builder) setStack(digests []manifest.Digest, tasks snapshot.Tasks) {
	b.Layers, b.Targets, b.Algorithm = digests, tasks.ListTargets(), digests[0].Algorithm
	b.commitID, _ = tasks.FindLabel(taskfile.CommitLabel)
}

// warnOfStackMismatch warns if Before is not a layer of the stack that the workspace's record names.
func (b *builder) warnOfStackMismatch() {
	if len(b.Layers) == 0 {
		return
	}
	if top, record := b.Layers[len(b.Layers)-1], b.after.record; len(record.Layers) > 0 && !record.HasLayer(top) {
		b.findings.Add(rules.StackMismatch, rules.Warn, "",
			fmt.Sprintf("the workspace was staged from %s, whose stack does not contain %s, "+
				"so the differences between those snapshots count as changes", record.Layers[len(record.Layers)-1].Digest, top),
			"name the snapshot that the workspace was staged from")
	}
}

// readManifest returns the side for a manifest or a snapshot, and the zero Side for any other operand.
func (b *builder) readManifest(ctx context.Context, own, other *operand) (Side, *snapshot.Stack, error) {
	switch {
	case own.isUnlisted():
		return Side{}, nil, nil
	case own.manifest != nil:
		return Side{Tree: own.manifest.Root}, nil, b.applyManifestHeader(own.manifest, other)
	case other.manifest != nil && other.manifest.Root.FindChild(taskfile.Name) != nil:
		// A manifest does not contain the content of its task file, so both sides are compared in their stored layout.
		stored, err := snapshot.Load(ctx, own.workspace.Root, snapshot.Pin{}, b.findings)
		if err != nil {
			return Side{}, nil, err
		}
		return Side{Tree: stored.Manifest.Root}, nil,
			errors.Join(stored.VerifyIntegrity(ctx, false, b.findings), b.applyManifestHeader(stored.Manifest, other))
	}
	stack, err := b.openStack(ctx, own.workspace.Root.Path)
	if err != nil {
		return Side{}, nil, err
	}
	err = stack.ForEachLayer(func(layer *snapshot.Layer) error {
		// A pinned manifest suffices only if the other side is scanned. Otherwise the comparison would read no tree at all.
		if err := b.applyManifestHeader(layer.Manifest, other); err != nil || other.isUnlisted() {
			return err
		}
		return layer.VerifyIntegrity(ctx, false, b.findings)
	})
	side := Side{Tree: stack.Tree, Files: stack.Files()}
	if err != nil || !b.options.Mounts {
		return side, stack, err
	}
	// A mounted dependency is never a change. Only a listing shows the files written into an unmounted mount point.
	isListing := b.options.Purpose == ForListing && other.Archive == nil
	for _, target := range stack.Targets() {
		if !isListing || other.isDirectory() && disk.IsMountPoint(other.workspace.Root.Abs(target)) {
			b.patterns.mountPoints = append(b.patterns.mountPoints, target)
		}
	}
	if isListing {
		side.Tree, side.Files, err = stack.BuildTreeWithMountPoints(b.findings)
	}
	return side, stack, err
}

func (c *Changeset) openStack(ctx context.Context, path string) (*snapshot.Stack, error) {
	stack, err := snapshot.OpenStack(ctx, []string{path}, snapshot.Pin{}, c.options.Jobs, c.findings)
	if err == nil {
		c.stacks, c.closers = append(c.stacks, stack), append(c.closers, stack.Close)
	}
	return stack, err
}

// applyManifestHeader applies the hash algorithm of listed and, if other is scanned, the excludes of listed.
func (b *builder) applyManifestHeader(listed *manifest.Manifest, other *operand) error {
	if b.Algorithm != "" && b.Algorithm != listed.Algorithm {
		return usage.Errorf("hash algorithm mismatch: %s uses %s, %s uses %s; write both with the same --hash",
			b.before.Path, listed.Algorithm, b.after.Path, b.Algorithm)
	}
	b.Algorithm = listed.Algorithm
	if other.isUnlisted() {
		b.patterns.manifestExclude = append(b.patterns.manifestExclude, listed.Exclude...)
	}
	return nil
}

func (b *builder) scanBefore(ctx context.Context) (err error) {
	switch {
	case b.before.Revision != "":
		return b.readCommit(ctx)
	case b.before.Archive != nil:
		b.Before, err = b.readArchive(ctx, &b.before)
	case b.before.isDirectory():
		directory := disk.Source{Root: b.before.workspace.Root}
		b.Before = Side{Files: directory, Root: directory.Root}
		job := scan.Job{Skip: b.patterns.skipUnlessGitignore, Hash: b.Algorithm, Jobs: b.options.Jobs}
		b.Before.Tree, err = scan.Run(ctx, directory, job, b.findings)
	}
	return err
}

func (b *builder) scanAfter(ctx context.Context) (err error) {
	if b.ignoreFilter, err = b.newIgnoreFilter(ctx); err != nil {
		return err
	}
	if b.options.Purpose == ForLayer && b.Before.Tree.FindChild(gitinit.DirName) == nil {
		b.patterns.skipsRepository = true
	}
	if b.after.isDirectory() {
		err = b.scanWorkspace(ctx)
	} else {
		if b.after.Archive != nil {
			b.After, err = b.readArchive(ctx, &b.after)
		}
		if err == nil {
			err = b.ignoreFilter.pruneTree("", b.Before.Tree, b.After.Tree)
		}
	}
	if err == nil {
		b.ignoreFilter.pruneEmptyDirs()
	}
	return err
}

// scanWorkspace scans the directory After. It does not enter an ignored new directory, which can be large or unreadable.
func (b *builder) scanWorkspace(ctx context.Context) error {
	directory := disk.Source{Root: b.after.workspace.Root, NameFilter: b.nameFilter}
	b.After = Side{Files: disk.Source{Root: directory.Root}, Root: directory.Root}
	if b.ignoreFilter.isActive() {
		directory.Listed = func(d *disk.Dir) error { return b.ignoreFilter.pruneChildren(d.Path, d.Reference, d.Entry) }
	}
	job := scan.Job{Skip: b.skip, Hash: b.Algorithm, Expected: b.Before.Tree, Jobs: b.options.Jobs}
	if b.options.Purpose == ForLayer { // ApplyPolicy checks the path limits, so that --skip-invalid applies to them.
		job.Check = func(listed *model.Tree) (rules.Findings, error) {
			if listed.Limit != nil {
				return nil, listed.Limit
			}
			return nil, nil
		}
	}
	tree, err := scan.Run(ctx, directory, job, b.findings)
	if tree == nil {
		return err
	}
	b.After.Tree, b.ReadErr = tree, err
	return nil
}
