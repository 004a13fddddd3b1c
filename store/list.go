package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	engine "github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/internal/workspace/overlay"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/tree"
)

// Snapshot describes one snapshot.
type Snapshot struct {
	// Name is from a lock file, or empty.
	Name   string
	Digest tree.Digest
	Path   string
	// Bytes is the total size of the snapshot's files, excluding the files of its base.
	Bytes int64
	// Base is the digest of the snapshot's base, or zero if the snapshot has no base.
	Base   tree.Digest
	Labels map[string]string
}

// Listing is the result of List and Verify.
type Listing struct {
	// Snapshots has the named snapshots first, once for each name, and then the unnamed snapshots.
	Snapshots []Snapshot
	// A finding's path is a name in the store.
	Findings policy.Findings
}

// List describes every snapshot from its manifest and task file.
// A snapshot that is in a lock file but not in the store is a warning.
func (s *Store) List(ctx context.Context, options Options) (Listing, error) {
	return s.listSnapshots(ctx, options, false)
}

// Verify lists the snapshots as List does, and reads every distinct file and every cached layer once. A snapshot that is in
// a lock file but not in the store is a violation. A missing base is an error that matches fs.ErrNotExist.
func (s *Store) Verify(ctx context.Context, options Options) (Listing, error) {
	return s.listSnapshots(ctx, options, true)
}

// listSnapshots implements List and Verify. It continues after a damaged or unreadable entry, and ignores an entry that is
// deleted concurrently.
func (s *Store) listSnapshots(ctx context.Context, options Options, verify bool) (result Listing, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer snapshot.FinalizeFindings(findings, new(tree.Changes), &err)
	opened, err := engine.Open(s.path, options.Jobs)
	if err != nil {
		return result, err
	}
	defer opened.Close(ctx)
	pinned, err := loadPinnedSnapshots(ctx, options.Locks)
	if err != nil {
		return result, err
	}
	names, err := opened.ListNames()
	if err != nil {
		return result, err
	}
	var failures disk.ErrorCollector
	present, reader := map[string]Snapshot{}, &entryReader{verify: verify, jobs: options.Jobs}
	for _, name := range names {
		if snapshot.ParseDirName(name).IsZero() && (!verify || !engine.IsCachedLayerName(name)) {
			continue
		}
		described, entryFindings, err := reader.readEntry(ctx, opened.Root, name)
		if ctx.Err() != nil {
			return result, ctx.Err()
		} else if errors.Is(err, errEntryDeleted) {
			continue
		}
		for _, finding := range entryFindings {
			findings.Add(finding.Rule, finding.Severity, name, finding.Message, finding.Hint)
		}
		if !errors.Is(err, policy.ErrViolation) && !errors.Is(err, snapshot.ErrDamaged) {
			failures.Append(err)
		}
		if !engine.IsCachedLayerName(name) {
			present[name] = described
		}
	}
	result.Snapshots = assignNames(pinned, present, verify, findings)
	return result, failures.Err()
}

// loadPinnedSnapshots returns the name and digest of each distinct line of the lock files, sorted.
func loadPinnedSnapshots(ctx context.Context, paths []string) (pinned []Snapshot, err error) {
	for _, path := range paths {
		lock, err := lockfile.Load(ctx, path)
		if err != nil {
			return nil, err
		}
		for name, digest := range lock {
			pinned = append(pinned, Snapshot{Name: name, Digest: digest})
		}
	}
	compare := func(a, b Snapshot) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Digest.Hex(), b.Digest.Hex()))
	}
	slices.SortFunc(pinned, compare)
	return slices.CompactFunc(pinned, func(a, b Snapshot) bool { return compare(a, b) == 0 }), nil
}

var errEntryDeleted = errors.New("another process deleted the store's entry")

// entryReader describes snapshots, and, if verify is set, verifies the content of snapshots and cached layers.
type entryReader struct {
	verify bool
	jobs   int
	hashes disk.HashCache
}

// readEntry reads the store entry name under a shared lock, so that no prune or eviction deletes the entry.
func (r *entryReader) readEntry(ctx context.Context, store *disk.Root, name string) (Snapshot, rules.Findings, error) {
	described := Snapshot{Digest: snapshot.ParseDirName(name), Path: store.Abs(name), Labels: map[string]string{}}
	root, err := disk.Open(described.Path, r.jobs)
	if errors.Is(err, fs.ErrNotExist) {
		return described, nil, errEntryDeleted
	} else if err != nil {
		return described, nil, err
	}
	defer root.Close()
	var findings rules.Findings
	switch err = root.LockShared(ctx); {
	case err != nil:
	case engine.IsCachedLayerName(name):
		err = overlay.VerifyCachedLayer(ctx, root.Path, r.jobs, &findings)
		if errors.Is(err, fs.ErrPermission) && int(root.Stat.UID) != os.Geteuid() { // This user never mounts that layer.
			findings.Add(rules.Unreadable, rules.Warn, "", "is another user's cached layer, and was not verified", "verify as that user")
			err = nil
		}
	default:
		err = r.readSnapshot(ctx, root, &described, &findings)
	}
	if err != nil && root.CheckNotMoved() != nil {
		err = errEntryDeleted
	}
	return described, findings, err
}

func (r *entryReader) readSnapshot(ctx context.Context, root *disk.Root, described *Snapshot, findings *rules.Findings) error {
	loaded, task, err := snapshot.LoadWithTask(ctx, root, findings)
	if err != nil {
		return err
	}
	described.Digest, described.Bytes, described.Base = loaded.Digest, loaded.Manifest.Root.Summarize().Bytes, task.Base
	maps.Copy(described.Labels, task.Labels)
	if !r.verify {
		return nil
	}
	loaded.Hashes = &r.hashes
	if err := loaded.VerifyIntegrity(ctx, true, findings); err != nil || task.Base.IsZero() {
		return err
	}
	return snapshot.GetStore(root).CheckPresent(task.Base)
}

// assignNames returns the present snapshots with their pinned names, and reports each pinned snapshot that is missing.
func assignNames(pinned []Snapshot, present map[string]Snapshot, isRequired bool, findings *rules.Findings) []Snapshot {
	severity := rules.Warn
	if isRequired {
		severity = rules.Error
	}
	snapshots, unnamed := []Snapshot{}, maps.Clone(present)
	for _, expected := range pinned {
		described, found := present[expected.Digest.Hex()]
		if !found {
			findings.Add(rules.PathMissing, severity, expected.Digest.Hex(),
				"is pinned as "+text.QuoteName(expected.Name)+", but is not in the store", "add it with lock, capture or store import")
			continue
		}
		described.Name = expected.Name
		snapshots = append(snapshots, described)
		delete(unnamed, expected.Digest.Hex())
	}
	for _, name := range slices.Sorted(maps.Keys(unnamed)) {
		snapshots = append(snapshots, unnamed[name])
	}
	return snapshots
}
