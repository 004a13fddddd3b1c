package store

import (
	"context"
	"maps"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/tree"
)

// Transferred is the result of Export and Import.
type Transferred struct {
	// Snapshots describes the selected snapshots, in the order of the names, without their bases.
	Snapshots []Snapshot
	Findings  policy.Findings
	// Changes lists the damage in a snapshot that was read from a store.
	Changes tree.Changes
}

// selectSnapshots returns the Name and Digest of each snapshot that names selects: a name in one of the lock files at
// lockPaths, or a digest. Without names it selects every pinned snapshot.
func selectSnapshots(ctx context.Context, lockPaths, names []string) (selected []Snapshot, err error) {
	if len(lockPaths) == 0 && len(names) == 0 {
		return nil, usage.Errorf("no snapshot is selected; specify --lock FILE, or a digest")
	}
	var locks []lockfile.Lock
	var pinned []Snapshot
	for _, path := range lockPaths {
		lock, err := lockfile.Load(ctx, path)
		if err != nil {
			return nil, err
		}
		if len(lock) == 0 && len(names) == 0 {
			return nil, usage.Errorf("the lock file %s pins no snapshot", text.QuoteName(path))
		}
		locks = append(locks, lock)
		for _, name := range lock.ListNames() {
			pinned = append(pinned, Snapshot{Name: name, Digest: lock[name]})
		}
	}
	if len(names) == 0 {
		return pinned, nil
	}
	for _, name := range names {
		previousCount := len(selected)
		for _, lock := range locks {
			if pin, found := lock.Lookup(name); found {
				selected = append(selected, Snapshot{Name: name, Digest: pin})
			}
		}
		if len(selected) > previousCount {
			continue
		}
		pin, err := tree.ParseDigest(name)
		if err != nil {
			return nil, newUnknownNameError(name, pinned)
		}
		selected = append(selected, Snapshot{Digest: pin})
	}
	return slices.CompactFunc(selected, func(a, b Snapshot) bool { return a.Name == b.Name && a.Digest == b.Digest }), nil
}

func newUnknownNameError(name string, pinned []Snapshot) error {
	if len(pinned) == 0 {
		return usage.Errorf("%s is not a digest; to use a name, specify --lock FILE", text.QuoteName(name))
	}
	var names []string
	for _, snapshot := range pinned {
		names = append(names, snapshot.Name)
	}
	suggestion := ""
	if similar, found := usage.FindSimilar(name, names); found {
		suggestion = "; did you mean " + text.QuoteName(similar) + "?"
	}
	return usage.Errorf("%s is neither a name in the lock file nor a digest%s", text.QuoteName(name), suggestion)
}

// newSnapshotDescription returns the Snapshot for a manifest and its task file, without Name and Path.
func newSnapshotDescription(digest tree.Digest, listed *manifest.Manifest, task taskfile.File) Snapshot {
	described := Snapshot{Digest: digest, Bytes: listed.Root.Summarize().Bytes, Base: task.Base, Labels: map[string]string{}}
	maps.Copy(described.Labels, task.Labels)
	return described
}

// addMissingFinding reports that the snapshot with the digest missing, a selected snapshot or a base, is not in location.
func addMissingFinding(findings *rules.Findings, selected Snapshot, missing tree.Digest, location, hint string) {
	subject := "the snapshot"
	if selected.Name != "" {
		subject = "the snapshot of " + text.QuoteName(selected.Name)
	}
	if missing.Sum != selected.Digest.Sum {
		subject = "a base of " + subject + " " + selected.Digest.String()
	}
	findings.Add(policy.PathMissing, policy.Error, missing.Hex(), subject+" is not in "+location, hint)
}
