package store

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	engine "github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/tree"
)

// DefaultGrace is how long Prune retains a changes layer after its last capture or import, by default.
const DefaultGrace = 24 * time.Hour

// PruneOptions are the settings of Prune, which needs at least one lock file.
type PruneOptions struct {
	Options
	// DryRun lists what would be deleted, and changes nothing.
	DryRun bool
	// Grace is how long a changes layer and its bases are retained after its last capture or import.
	// nil selects DefaultGrace, and a pointer to 0 disables the grace period.
	Grace *time.Duration
	// Force accepts a lock file that names no snapshot in the store, releases the layers of missing workspaces, and deletes
	// edited files. It never affects a workspace that is found.
	Force bool
}

// Pruned is the result of Prune.
type Pruned struct {
	// Paths lists the deleted entries (with DryRun, the entries to delete): snapshots, cached layers, backups and stale
	// temporary files.
	Paths []string
	// Findings warns of entries that were retained although no lock file names them. A finding's path is a name in the store.
	Findings policy.Findings
}

// Prune deletes the snapshots that no lock file names. It retains those that a running call uses or a workspace has
// mounted, changes layers within their grace period, snapshots with edited or added files, and the bases of all these.
// A lock file that names nothing in the store is a violation.
func (s *Store) Prune(ctx context.Context, options PruneOptions) (result Pruned, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer findings.Finalize(&err)
	if len(options.Locks) == 0 {
		return result, usage.Errorf("prune: options.Locks must not be empty")
	}
	if options.Grace == nil {
		options.Grace = new(DefaultGrace)
	} else if *options.Grace < 0 {
		return result, usage.Errorf("prune: the grace period must not be negative, got %s", *options.Grace)
	}
	if err := disk.CheckChangeable(s.path); err != nil {
		return result, err
	}
	opened, err := engine.Open(s.path, options.Jobs)
	if err != nil {
		return result, err
	}
	defer opened.Close(ctx)
	p := &pruner{
		PruneOptions: options, store: opened, findings: findings,
		locks: map[string]lockfile.Lock{}, snapshots: map[string]*snapshotInfo{},
	}
	plan, err := p.planPrune(ctx)
	if err != nil {
		return result, err
	}
	names := slices.Concat(plan.snapshots, plan.cachedLayers, plan.backups, plan.tempEntries)
	if !options.DryRun {
		names, err = p.executePlan(ctx, plan)
	}
	for _, name := range names {
		result.Paths = append(result.Paths, opened.Root.Abs(name))
	}
	return result, err
}

// pruner is the state of one Prune.
type pruner struct {
	PruneOptions
	store    *engine.Store
	findings *rules.Findings
	// locks caches the last content of each lock file, and snapshots caches each inspected snapshot, by name.
	locks     map[string]lockfile.Lock
	snapshots map[string]*snapshotInfo
	hashes    disk.HashCache
}

// loadPinnedDigests returns the digests in the lock files. Each call reads a regular file again, but a pipe is read only once.
func (p *pruner) loadPinnedDigests(ctx context.Context) (digests []tree.Digest, err error) {
	for _, path := range p.Locks {
		if info, statErr := os.Stat(path); p.locks[path] == nil || statErr != nil || info.Mode().IsRegular() {
			if p.locks[path], err = lockfile.Load(ctx, path); err != nil {
				return nil, err
			}
		}
		pinned := slices.Collect(maps.Values(p.locks[path]))
		if !p.Force && !slices.ContainsFunc(pinned, func(digest tree.Digest) bool { return p.hasEntry(digest.Hex()) }) {
			return nil, p.findings.AddViolation(rules.PathMissing, "",
				"the lock file "+text.QuoteName(path)+" names no snapshot in this store",
				"name this store's lock file, or add --force to prune with the specified lock file")
		}
		digests = append(digests, pinned...)
	}
	return digests, nil
}

func (p *pruner) hasEntry(name string) bool {
	_, err := p.store.Root.FD.StatAt(name)
	return !errors.Is(err, fs.ErrNotExist)
}

// executePlan renames entries under the store's lock, and deletes them after unlocking. It returns the deleted names.
// Other processes may have started to use entries of plan, so the retained set is recomputed.
func (p *pruner) executePlan(ctx context.Context, plan *prunePlan) (deleted []string, err error) {
	trash := p.store.NewTrash()
	err = p.store.Root.WithLock(ctx, func(*disk.Dir) error {
		names, err := p.store.ListNames()
		if err != nil {
			return err
		}
		roots, err := p.findRoots(ctx, names, toSet(plan.snapshots))
		if err != nil {
			return err
		}
		for _, use := range roots.released {
			if use.ReferencePath != "" {
				_ = os.Remove(p.store.Root.Abs(use.ReferencePath)) // After a failure, the next prune reports the reference again.
			}
		}
		deleted, err = p.moveSnapshots(ctx, trash, plan.snapshots, roots.retained)
		if err != nil {
			return err
		}
		others, err := p.moveOtherEntries(ctx, trash, plan, roots.retained)
		deleted = append(deleted, others...)
		return err
	})
	if err := errors.Join(err, trash.Empty(ctx)); err != nil {
		return deleted, err
	}
	return deleted, p.store.FreeObjects(ctx)
}

// moveSnapshots moves each snapshot before its manifest and its base, so that a killed prune leaves only usable snapshots.
func (p *pruner) moveSnapshots(ctx context.Context, trash *engine.Trash, names []string, retained nameSet) (moved []string, err error) {
	for _, name := range names {
		if retained[name] {
			continue
		}
		isMoved, err := trash.AddUnlessLocked(ctx, name)
		if isMoved {
			moved = append(moved, name)
			err = trash.Add(ctx, snapshot.GetManifestPath(name))
		} else if err == nil {
			err = p.retainChain(ctx, retained, name)
		}
		if err != nil {
			return moved, err
		}
	}
	return moved, nil
}

func (p *pruner) moveOtherEntries(ctx context.Context, trash *engine.Trash, plan *prunePlan, retained nameSet) (moved []string, err error) {
	move := func(name string, tryMove func() (bool, error)) {
		isMoved := false
		if err == nil && p.hasEntry(name) {
			isMoved, err = tryMove()
		}
		if isMoved && err == nil {
			moved = append(moved, name)
		}
	}
	for _, name := range plan.cachedLayers {
		if !retained[name] && slices.ContainsFunc(p.store.ReadLayerSnapshots(name), func(name string) bool { return !p.hasEntry(name) }) {
			move(name, func() (bool, error) { return trash.AddUnlessLocked(ctx, name) })
		}
	}
	for _, name := range plan.backups {
		move(name, func() (bool, error) { return true, trash.Add(ctx, name) })
	}
	for _, name := range plan.tempEntries {
		move(name, func() (bool, error) { return p.store.WithStaleTemp(name, func() error { return trash.Add(ctx, name) }) })
	}
	for _, name := range plan.orphanedManifests {
		if err == nil && !p.hasEntry(name) {
			err = trash.Add(ctx, snapshot.GetManifestPath(name))
		}
	}
	p.store.RemoveOrphanedBaseLinks()
	return moved, err
}
