package overlay

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// MountSources contains the sources of --mounts. Stored files share their inodes, and so their mtimes,
// among snapshots. The sources are therefore read-only copies in the layer cache.
type MountSources struct {
	// Sources maps each dependency target to the absolute path to bind there.
	Sources map[string]string

	stack    *snapshot.Stack
	mtimes   *snapshot.Mtimes
	cached   []*cachedLayer
	hasBuilt bool
	// referencedPaths lists the cached layers, and the snapshots in stores that have a dependency.
	referencedPaths []state.Path
	findings        *rules.Findings
}

// PrepareMountSources builds or fully verifies the copies of the stack's dependencies. With dryRun it writes nothing.
func PrepareMountSources(ctx context.Context, stack *snapshot.Stack, dryRun bool, findings *rules.Findings) (*MountSources, error) {
	mtimes, err := stack.PlanMtimes(ctx, snapshot.MtimeAuto)
	if err != nil {
		return nil, err
	}
	m := &MountSources{Sources: map[string]string{}, stack: stack, mtimes: mtimes, findings: findings}
	if err := stack.ForEachLayer(func(layer *snapshot.Layer) error { return m.addLayer(ctx, layer, dryRun) }); err != nil {
		m.Close()
		return nil, err
	}
	if m.hasBuilt {
		evictLayers(ctx, m.cached)
	}
	return m, nil
}

func (m *MountSources) addLayer(ctx context.Context, layer *snapshot.Layer, dryRun bool) error {
	targets := layer.Layout.Task.ListTargets()
	if len(targets) == 0 {
		return nil
	}
	var treePath string
	if !snapshot.ParseDirName(layer.Path).IsZero() {
		m.referencedPaths = append(m.referencedPaths, state.Path(layer.Path))
		var err error
		if treePath, err = m.findOrCopy(ctx, layer, dryRun); err != nil {
			return err
		}
	}
	for _, target := range targets {
		m.Sources[target] = filepath.Join(treePath, target)
		if treePath == "" {
			m.Sources[target] = layer.Abs(taskfile.GetDependencyPath(target))
		}
	}
	if treePath != "" {
		return nil
	}
	if !m.hasStoredMtimes(layer) {
		m.findings.Add(rules.MetadataNotApplied, rules.Warn, "",
			"the dependencies are mounted without the snapshot's time, so builds may differ between stores",
			"use a store that you can write to, so that they can be cached with their mtimes")
	}
	return layer.CheckFiles(ctx, taskfile.DependenciesDir)
}

// hasStoredMtimes reports whether each dependency root in layer has the expected mtime, as stored by an earlier release.
func (m *MountSources) hasStoredMtimes(layer *snapshot.Layer) bool {
	for _, target := range layer.Layout.Task.ListTargets() {
		stat, err := sys.WorkingDir.StatAt(m.Sources[target])
		if err == nil && stat.Mtime != m.getMtime(layer, target, layer.Layout.Tree.Lookup(target)).UnixNano() {
			return false
		}
	}
	return true
}

func (m *MountSources) getMtime(layer *snapshot.Layer, path string, entry *model.Entry) time.Time {
	if layer.Layout.Task.PreservesMtimes() {
		return m.mtimes.GetMtime(path, entry)
	}
	return layer.StoredTime
}

// findOrCopy returns the directory of the cache that has the layer's dependencies, or "" if the store is read-only.
func (m *MountSources) findOrCopy(ctx context.Context, layer *snapshot.Layer, dryRun bool) (treePath string, err error) {
	ownerKey, err := formatOwnerKey(nil)
	if err != nil {
		return "", err
	}
	slot := cacheSlot{snapshot: layer.Root, key: fmt.Sprintf("mounts %s %o", ownerKey, layer.Stat.Mode), verifiesContent: true}
	var cached *cachedLayer
	if isWritable := disk.CheckWritable(layer.Path) == nil; isWritable && !dryRun {
		cached, err = slot.findOrBuild(ctx, func(tree *disk.Root) (layerContent, error) { return m.copyDependencies(ctx, layer, tree) })
	} else {
		var freePath string
		if cached, freePath, err = slot.findLayer(ctx, false); err == nil && cached == nil && isWritable {
			return filepath.Join(freePath, treeDir), layer.CheckFiles(ctx, taskfile.DependenciesDir)
		}
	}
	if cached == nil {
		return "", err
	}
	if !dryRun {
		cached.touch()
	}
	m.cached, m.referencedPaths = append(m.cached, cached), append(m.referencedPaths, state.Path(cached.Path))
	return cached.Abs(treeDir), nil
}

// copyDependencies copies each dependency of layer to its target below tree, with the modes of the snapshot.
func (m *MountSources) copyDependencies(ctx context.Context, layer *snapshot.Layer, tree *disk.Root) (layerContent, error) {
	m.hasBuilt = true
	entries := &model.Entry{Kind: model.Dir}
	for _, target := range layer.Layout.Task.ListTargets() {
		entries = entries.WithEntry(target, layer.Layout.Tree.Lookup(target))
	}
	dirMode := layer.Stat.Mode & 0o555
	copying := &copier.Copier{
		Job: content.NewJob(ctx, m.stack.Algorithm()), From: m.stack.Files(),
		Mode: func(entry *model.Entry, original uint16) uint16 {
			if entry.IsDir() {
				return 0o700
			}
			return original & 0o555
		},
		Mtime: func(path string, entry *model.Entry) time.Time { return m.getMtime(layer, path, entry) },
	}
	if err := copying.Copy(ctx, entries, tree); err != nil {
		return layerContent{}, err
	}
	err := tree.Visit(ctx, entries, disk.Pass{
		IgnoreStamps: true,
		Enter:        func(_ *pool.Worker, d *disk.Dir) error { return d.WrapError("chmod", "", d.FD.Chmod(dirMode)) },
	})
	return layerContent{
		index:    layerIndex{Layers: []manifest.Digest{layer.Digest}, HasDependencies: true},
		manifest: &manifest.Manifest{Algorithm: m.stack.Algorithm(), Root: entries},
	}, err
}

// RegisterMountSources makes the stores retain the sources m, which is nil without --mounts, instead of the paths that
// r referenced before. The caller then saves r.
func RegisterMountSources(ctx context.Context, r *state.Record, m *MountSources) error {
	if r.Dir == nil { // Without a record, nothing could release a reference.
		return nil
	}
	previous := r.Metadata
	if r.MountLayers = nil; m != nil {
		r.MountLayers = m.referencedPaths
	}
	err := replaceReferences(ctx, r, &previous, &state.Metadata{MountLayers: r.MountLayers})
	if m != nil && isReadOnlyError(err) {
		m.findings.Add(rules.MetadataNotApplied, rules.Warn, "",
			"the store is read-only, so it cannot record that this workspace mounts its dependencies",
			"do not prune the store while the workspace is in use")
		return nil
	}
	return err
}

// Close unlocks the cached layers. m may be nil.
func (m *MountSources) Close() {
	if m == nil {
		return
	}
	for _, layer := range m.cached {
		layer.Close()
	}
}
