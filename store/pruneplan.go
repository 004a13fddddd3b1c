package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	engine "github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/tree"
)

// prunePlan lists the names of the store entries to delete.
type prunePlan struct {
	// snapshots lists each layer before its base.
	snapshots                          []string
	cachedLayers, backups, tempEntries []string
	// orphanedManifests contains the names of missing snapshots whose manifests still exist.
	orphanedManifests []string
}

type nameSet map[string]bool

func toSet(names []string) nameSet {
	set := nameSet{}
	for _, name := range names {
		set[name] = true
	}
	return set
}

// rootSet contains the garbage collection roots: the store entries that are in use at one point in time.
type rootSet struct {
	// retained contains snapshots, with their bases, and cached layers.
	retained nameSet
	// missing contains the retained references of workspaces that cannot be found. released contains the references to delete.
	missing, released []engine.WorkspaceUse
}

// planPrune computes the plan. It only reads the store, and does not take the store's lock.
func (p *pruner) planPrune(ctx context.Context) (*prunePlan, error) {
	names, err := p.store.ListNames()
	if err != nil {
		return nil, err
	}
	roots, err := p.findRoots(ctx, names, toSet(names))
	if err != nil {
		return nil, err
	}
	for _, use := range roots.missing {
		p.findings.Add(rules.WorkspaceMissing, rules.Warn, use.Names[0], "is retained for "+use.Describe(),
			"if that workspace no longer exists, release its layers with --force")
	}
	plan := new(prunePlan)
	if plan.snapshots, err = p.selectSnapshots(ctx, names, roots.retained); err != nil {
		return nil, err
	}
	remaining := toSet(names)
	for _, name := range plan.snapshots {
		delete(remaining, name)
	}
	for _, name := range names {
		p.planOtherEntry(ctx, plan, name, remaining, roots.retained)
	}
	return plan, ctx.Err()
}

// findRoots determines which of names, the store's entries, are in use. Any snapshot outside candidates is retained.
//
// A capture unlocks a snapshot only after adding the snapshot to a pin list or a lock file, and a stage unlocks only after
// writing its reference. So findRoots must test the snapshot locks first, and read the lock files last.
func (p *pruner) findRoots(ctx context.Context, names []string, candidates nameSet) (*rootSet, error) {
	var needed []string
	for _, name := range names {
		if !snapshot.ParseDirName(name).IsZero() && (!candidates[name] || p.store.IsLocked(name) || p.isInGracePeriod(ctx, name)) {
			needed = append(needed, name)
		}
	}
	names, err := p.store.ListNames() // A pin list may have been created since the first listing.
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		needed = append(needed, p.store.ReadPins(name)...)
	}
	uses, err := p.store.ReadWorkspaceUses(names)
	if err != nil {
		return nil, err
	}
	roots := &rootSet{retained: nameSet{}}
	for _, use := range uses {
		switch {
		case !use.IsMissing, p.isBeingStaged(use):
		case p.Force || len(use.Names) == 0:
			roots.released = append(roots.released, use)
			continue
		default:
			roots.missing = append(roots.missing, use)
		}
		needed = append(needed, use.Names...)
	}
	pinned, err := p.loadPinnedDigests(ctx)
	if err != nil {
		return nil, err
	}
	for _, digest := range pinned {
		needed = append(needed, digest.Hex())
	}
	for _, name := range needed {
		if err := p.retainChain(ctx, roots.retained, name); err != nil {
			return nil, err
		}
	}
	return roots, ctx.Err()
}

// isBeingStaged reports whether all snapshots of use are locked, as by a stage that has not yet saved its record.
func (p *pruner) isBeingStaged(use engine.WorkspaceUse) bool {
	return len(use.Names) > 0 && !slices.ContainsFunc(use.Names, func(name string) bool {
		return !engine.IsCachedLayerName(name) && !p.store.IsLocked(name)
	})
}

// walkChain calls visit for the snapshot name and each of its bases that is present, until visit returns false.
func (p *pruner) walkChain(ctx context.Context, name string, visit func(name string, info *snapshotInfo) (bool, error)) error {
	err := snapshot.Store{Path: p.store.Root.Path}.WalkChain(snapshot.ParseDirName(name),
		func(_ string, digest tree.Digest) (tree.Digest, error) {
			info := p.inspectSnapshot(ctx, digest.Hex())
			if more, err := visit(digest.Hex(), info); !more {
				return tree.Digest{}, err
			}
			return info.base, nil
		})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// retainChain adds the cached layer name, or the snapshot name and its bases, to retained.
// It fails if a base cannot be determined, since that base could then be deleted.
func (p *pruner) retainChain(ctx context.Context, retained nameSet, name string) error {
	if engine.IsCachedLayerName(name) {
		retained[name] = true
		return nil
	}
	return p.walkChain(ctx, name, func(name string, info *snapshotInfo) (bool, error) {
		if info.baseErr != nil {
			return false, fmt.Errorf("prune: cannot determine the base of the retained snapshot %s; "+
				"capture it again, or prune as its owner: %s", name, info.baseErr.Error())
		}
		isNew := !retained[name]
		retained[name] = true
		return isNew, nil
	})
}

// selectSnapshots returns the snapshots to delete, each layer before its base. It adds edited snapshots to retained.
func (p *pruner) selectSnapshots(ctx context.Context, names []string, retained nameSet) (selected []string, err error) {
	for _, name := range names {
		if snapshot.ParseDirName(name).IsZero() || retained[name] || !p.inspectSnapshot(ctx, name).isSnapshot {
			continue
		}
		if p.checkDeletable(ctx, name, name) {
			selected = append(selected, name)
			continue
		}
		if info := p.inspectSnapshot(ctx, name); !errors.Is(info.baseErr, fs.ErrPermission) {
			info.baseErr = nil // An edited task file must not block every prune.
		}
		if err := p.retainChain(ctx, retained, name); err != nil {
			return nil, err
		}
	}
	selected = slices.DeleteFunc(selected, func(name string) bool { return retained[name] })
	depths := map[string]int{}
	for _, name := range selected {
		// The only possible error is that the chain is too long, and then the depth is the maximum.
		_ = p.walkChain(ctx, name, func(string, *snapshotInfo) (bool, error) { depths[name]++; return true, nil })
	}
	slices.SortStableFunc(selected, func(a, b string) int { return depths[b] - depths[a] })
	return selected, nil
}

// planOtherEntry adds name to plan if it is a deletable entry other than a snapshot. remaining contains the names
// that are retained.
func (p *pruner) planOtherEntry(ctx context.Context, plan *prunePlan, name string, remaining, retained nameSet) {
	snapshotName, isManifest := strings.CutSuffix(name, snapshot.GetManifestPath(""))
	switch {
	case engine.IsCachedLayerName(name):
		isOutdated := slices.ContainsFunc(p.store.ReadLayerSnapshots(name), func(name string) bool { return !remaining[name] })
		if isOutdated && !retained[name] && p.checkOwner(name) {
			plan.cachedLayers = append(plan.cachedLayers, name)
		}
	case strings.HasPrefix(name, disk.BackupPrefix):
		if p.checkBackupDeletable(ctx, name) {
			plan.backups = append(plan.backups, name)
		}
	case isManifest && !snapshot.ParseDirName(snapshotName).IsZero() && !p.hasEntry(snapshotName):
		if header, _ := manifest.ReadHeader(ctx, p.store.Root.Abs(name)); header != nil {
			plan.orphanedManifests = append(plan.orphanedManifests, snapshotName)
		}
	default:
		if isStale, _ := p.store.WithStaleTemp(name, nil); isStale {
			plan.tempEntries = append(plan.tempEntries, name)
		}
	}
}
