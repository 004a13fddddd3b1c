package freeze

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

const otherReadBit = 0o004

// loadLastFreeze finds the last freeze's manifest, and inherits its algorithm and excludes.
// The manifest that this call replaces takes precedence over the manifest at the default path.
func (f *freezer) loadLastFreeze(ctx context.Context) error {
	for _, path := range []string{f.output.path, snapshot.GetManifestPath(f.root.Path)} {
		header, err := manifest.ReadHeader(ctx, path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("read the options of the last freeze: %w; to freeze without them, delete that manifest", err)
		} else if header == nil {
			continue
		}
		f.lastManifestPath = path
		if f.Hash == "" && header.Algorithm != f.algorithm {
			f.algorithm, f.result.Inherited.Hash = header.Algorithm, header.Algorithm
		}
		if f.Policy.Exclude == nil {
			f.checker, f.result.Inherited.Exclude = f.checker.WithStoredExclude(header.Exclude), header.Exclude
		}
		break
	}
	switch {
	case !f.root.IsFrozen():
		return nil
	case f.lastManifestPath == "":
		f.findings.Add(rules.Unchecked, rules.Warn, "",
			"is already read-only but has no manifest, so it was not checked for modifications",
			"if it was frozen before, compare the digest with the digest recorded at that time")
		return nil
	}
	return f.loadPreviousManifest(ctx)
}

// loadPreviousManifest loads the manifest that a frozen tree must match. If this call uses another algorithm or other
// excludes, its hashes are not comparable, so the tree is verified now with the previous settings.
func (f *freezer) loadPreviousManifest(ctx context.Context) error {
	listing, digest, err := manifest.Load(ctx, f.lastManifestPath)
	if err != nil {
		return fmt.Errorf("%w; the tree is frozen, so thaw it to replace this manifest", err)
	}
	previous, exclude := &snapshot.Snapshot{Root: f.root, Manifest: listing, Digest: digest}, f.checker.ScanLimits().Exclude
	if f.algorithm == listing.Algorithm && slices.Equal(exclude, listing.Exclude) {
		f.previous = previous
		return nil
	}
	if f.result.Changes, err = previous.Verify(ctx, false, f.findings); err != nil {
		return err
	}
	for cursor := range listing.Root.All() {
		if exclude.MatchPath(cursor.Path(), cursor.IsDir()) {
			return usage.Errorf("cannot exclude %s, which would remain frozen; thaw the tree first", cursor.Path())
		}
	}
	return nil
}

// compareWithPreviousManifest returns an error if pass.rootEntry differs from f.previous, so a second freeze rejects a modified tree.
func (f *freezer) compareWithPreviousManifest(_ context.Context, pass *readOnlyPass) error {
	if f.previous != nil {
		f.result.Changes = compare.Comparison{}.ListChanges(f.previous.Manifest.Root, pass.rootEntry)
	}
	return f.result.Changes.Err()
}

// inheritWorldReadable sets f.WorldReadable if the last freeze did. Only the modes record that option, and a
// manifest from "digest -o" or from git is world-readable too. So the option is not inherited if it would expose
// an entry that was private when the manifest was written.
func (f *freezer) inheritWorldReadable(ctx context.Context, root *model.Entry, findings *rules.Findings) error {
	if f.WorldReadable || f.OwnerOnly || f.lastManifestPath == "" || f.root.Stat.Mode&otherReadBit == 0 {
		return nil
	}
	info, err := os.Stat(f.lastManifestPath)
	if err != nil || info.Mode()&otherReadBit == 0 && !f.root.IsFrozen() {
		return err
	}
	var listing *manifest.Manifest
	for cursor := range root.All() {
		if cursor.Kind == model.Link || cursor.Mode&otherReadBit != 0 {
			continue
		}
		if listing == nil {
			if listing, _, err = manifest.Load(ctx, f.lastManifestPath); err != nil {
				return fmt.Errorf("%w; pass --world-readable or --world-readable=false, or delete that manifest", err)
			}
		}
		if cursor.Stamp.Mtime <= info.ModTime().UnixNano() && listing.Root.Lookup(cursor.Path()) != nil {
			findings.Add(rules.MetadataNotApplied, rules.Warn, cursor.Path(),
				"is not readable by others, unlike the tree's root, so the tree is frozen for its owner only",
				"pass --world-readable or --world-readable=false")
			return nil
		}
	}
	f.WorldReadable, f.result.Inherited.WorldReadable = true, true
	return nil
}
