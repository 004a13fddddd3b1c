// Package snapshot pairs a frozen tree with the manifest that may be trusted for it.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// GetFrozenMode returns the mode that entry has in a snapshot.
func GetFrozenMode(entry *model.Entry, worldReadable bool) uint16 {
	mode := uint16(0o444)
	if entry.Kind == model.Dir || entry.IsExecutable() {
		mode = 0o555
	}
	if !worldReadable {
		mode &= 0o700
	}
	return mode
}

// GetManifestMode returns the mode of a snapshot's manifest,
// which contains names and hashes and so is as private as the tree.
func GetManifestMode(worldReadable bool) uint16 {
	if worldReadable {
		return 0o644
	}
	return 0o600
}

// CreatePendingManifest creates the pending file for a snapshot's manifest.
func CreatePendingManifest(ctx context.Context, path string, worldReadable bool) (*disk.PendingFile, error) {
	file, err := disk.CreatePendingFile(ctx, path, GetManifestMode(worldReadable))
	if err == nil && worldReadable {
		_ = file.Chmod(fs.FileMode(GetManifestMode(true))) // Override the umask, where the filesystem has modes.
	}
	return file, err
}

// Pin specifies what a tree is checked against. Each field is optional.
type Pin struct {
	ManifestPath string
	Digest       manifest.Digest
	// Exclude lists the exclude patterns for a pinned tree that has no manifest to provide them.
	Exclude []string
}

// Snapshot is an open tree and its expected content.
type Snapshot struct {
	*disk.Root
	Manifest *manifest.Manifest
	Digest   manifest.Digest
	// ManifestPath is the path from which the manifest was to be loaded.
	ManifestPath string
	// Rebuilt is set if the manifest was computed from the tree, and matched the pin.
	Rebuilt bool
	// Hashes, if set, is shared by snapshots whose common files Verify should read once.
	Hashes *disk.HashCache
}

// Open opens path and calls Load. The snapshot has a shared lock, which prevents its deletion, until it is closed.
func Open(ctx context.Context, path string, pin Pin, jobs int, findings *rules.Findings) (*Snapshot, error) {
	root, err := disk.Open(path, jobs)
	if err != nil {
		return nil, err
	}
	var snap *Snapshot
	err = root.LockShared(ctx)
	if err == nil {
		snap, err = Load(ctx, root, pin, findings)
	}
	if err != nil {
		root.Close()
	}
	return snap, err
}

// Load finds the manifest for root. A pin takes precedence: a manifest is used only if it
// has the pinned digest. Otherwise the tree itself must have that digest.
func Load(ctx context.Context, root *disk.Root, requested Pin, findings *rules.Findings) (*Snapshot, error) {
	pin := cmp.Or(requested.Digest, ParseDirName(root.Path))
	if stored := ClassifyPath(ctx, root.Path).Digest; stored.Algorithm != "" && cmp.Or(pin.Algorithm, stored.Algorithm) == stored.Algorithm {
		if err := findings.RequirePin(pin, stored, "", "a stored snapshot's name is its digest; use the snapshot that the pin names"); err != nil {
			return nil, err
		}
	}
	s := &Snapshot{Root: root, ManifestPath: cmp.Or(requested.ManifestPath, GetManifestPath(root.Path))}
	var err error
	s.Manifest, s.Digest, err = manifest.Load(ctx, s.ManifestPath)
	switch {
	case err == nil && (pin.IsZero() || pin.Accepts(s.Digest)):
		return s, nil
	case errors.Is(err, fs.ErrNotExist) && requested.ManifestPath == "" && pin.IsZero():
		return nil, fmt.Errorf("%s has no manifest: freeze it, or name one with --manifest (%w)", root.Path, err)
	case err != nil && (pin.IsZero() || requested.ManifestPath != ""):
		return nil, err
	}
	if err := s.rebuildManifest(ctx, pin, requested.Exclude, findings); err != nil {
		return nil, err
	}
	return s, nil
}

// rebuildManifest computes the manifest from the tree, which must then match the pin.
func (s *Snapshot) rebuildManifest(ctx context.Context, pin manifest.Digest, exclude []string, findings *rules.Findings) error {
	algorithm := pin.Algorithm
	if s.Manifest != nil { // The manifest's algorithm need not be trusted: the result must still match the pin.
		algorithm = cmp.Or(algorithm, s.Manifest.Algorithm)
	}
	checker, err := rules.Compile(rules.Policy{Exclude: exclude}, rules.ForDigest)
	if err != nil {
		return err
	}
	s.Manifest = &manifest.Manifest{Algorithm: cmp.Or(algorithm, manifest.BLAKE3), Exclude: checker.ScanLimits().Exclude}
	s.Manifest.Root, err = scan.Run(ctx, disk.Source{Root: s.Root},
		scan.Job{Checker: checker, Hash: s.Manifest.Algorithm, Jobs: s.Jobs}, findings)
	if err != nil {
		return err
	}
	s.Digest, s.Rebuilt = s.Manifest.Digest(), true
	return findings.RequirePin(pin, s.Digest, "",
		"no manifest matches that pin, so the changes cannot be listed; name the original with -m, "+
			"and if there is none, check that the pin has its sha256: prefix and that --exclude is unchanged")
}

// Verify reads every file that could match the manifest, and lists the changes. With frozen, a write bit is a change.
func (s *Snapshot) Verify(ctx context.Context, frozen bool, findings *rules.Findings) (compare.Changes, error) {
	actual := s.Manifest.Root
	var err error
	if !s.Rebuilt {
		job := scan.Job{
			Skip: s.Manifest.Exclude.GetSkipFilter(), Hash: s.Manifest.Algorithm, Expected: s.Manifest.Root,
			Jobs: s.Jobs,
		}
		actual, err = scan.Run(ctx, disk.Source{Root: s.Root, Hashes: s.Hashes}, job, findings)
		if actual == nil {
			return nil, err
		}
	}
	changes := compare.Comparison{Frozen: frozen}.ListChanges(s.Manifest.Root, actual)
	if s.isStored() {
		changes = s.omitWritableFiles(changes, actual, findings)
	}
	if err != nil {
		return changes, err
	}
	return changes, changes.Err()
}

func (s *Snapshot) isStored() bool { return !ParseDirName(s.Path).IsZero() }

// omitWritableFiles replaces the changes that only set a file's write bit with one warning.
// In a store, chmod -R u+w of one snapshot sets them in every snapshot that shares those files.
func (s *Snapshot) omitWritableFiles(changes compare.Changes, actual *model.Entry, findings *rules.Findings) compare.Changes {
	var paths []string
	changes = slices.DeleteFunc(changes, func(change compare.Change) bool {
		entry := actual.Lookup(change.Path)
		isOnlyWritable := change.Kind == compare.Thawed && entry != nil && entry.Kind == model.File &&
			entry.Mode&0o6000 == 0 && compare.Equal(s.Manifest.Root.Lookup(change.Path), entry)
		if isOnlyWritable {
			paths = append(paths, change.Path)
		}
		return isOnlyWritable
	})
	if len(paths) > 0 {
		findings.Add(rules.SnapshotDamaged, rules.Warn, paths[0],
			"has the expected content, but a write bit ("+text.FormatCount(len(paths), "such file", "such files")+" in this snapshot)",
			"clear the write bits with chmod -R a-w "+text.QuoteShell(s.Path))
	}
	return changes
}
