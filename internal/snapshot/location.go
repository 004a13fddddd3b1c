package snapshot

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// GetManifestPath returns the default path of the manifest of the tree at the absolute path dir.
func GetManifestPath(dir string) string { return dir + ".manifest" }

// ParseDirName parses dir's last component as the name of a stored snapshot. It returns the digest, or the zero Digest.
func ParseDirName(dir string) manifest.Digest {
	if name := filepath.Base(dir); len(name) == 2*len(model.Sum{}) {
		if digest, err := manifest.Parse(name); err == nil && digest.Hex() == name {
			return digest
		}
	}
	return manifest.Digest{}
}

// Kind is the classification of a directory.
type Kind int

// The kinds of directory.
const (
	// KindPlain is any other path. A workspace is always plain, regardless of its name, mode and siblings.
	KindPlain Kind = iota
	// KindFrozen is a read-only directory that has a sidecar manifest and is not named by a digest.
	KindFrozen
	// KindStored is a directory that is named by a digest, and is read-only or has a sidecar manifest.
	// The directory's content must match that digest.
	KindStored
)

// Location classifies a directory by its name, mode and siblings. No content is verified.
type Location struct {
	Kind Kind
	// Digest is set for KindStored. It has an Algorithm only if the manifest is readable.
	Digest manifest.Digest
	// HasManifest is set for KindFrozen, and for KindStored unless the manifest is missing.
	// Commands do not write into such a directory.
	HasManifest bool
}

// ClassifyPath is the only function that decides whether the resolved path is a snapshot, and whether it is in a store.
func ClassifyPath(ctx context.Context, path string) Location {
	stat, err := sys.WorkingDir.StatAt(path)
	digest, isReadOnly := ParseDirName(path), stat.Mode&0o222 == 0
	if err != nil || stat.Type != sys.TypeDir || !isReadOnly && digest.IsZero() {
		return Location{}
	}
	header, err := manifest.ReadHeader(ctx, GetManifestPath(path))
	_, statErr := sys.WorkingDir.StatAt(GetManifestPath(path))
	hasManifest := header != nil || err != nil && statErr == nil // Another user's manifest may be unreadable.
	switch {
	case !hasManifest && (digest.IsZero() || !isReadOnly), IsWorkspace(path):
		return Location{}
	case digest.IsZero():
		return Location{Kind: KindFrozen, HasManifest: true}
	case header != nil:
		digest = manifest.New(header.Algorithm, digest.Sum)
	}
	return Location{Kind: KindStored, Digest: digest, HasManifest: hasManifest}
}

// IsWorkspace reports whether the directory at the resolved path has a valid workspace record of this user.
func IsWorkspace(path string) bool {
	workspace, err := state.OpenWorkspace(path, 0)
	if err != nil {
		return false
	}
	defer workspace.Root.Close()
	return workspace.Record != nil
}

// CheckOutside adds a violation to findings if the resolved path is a snapshot or is inside a snapshot.
func CheckOutside(ctx context.Context, path string, findings *rules.Findings) error {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if ClassifyPath(ctx, path).HasManifest {
			return findings.AddViolation(rules.PathsOverlap, "", "the operation would modify the snapshot "+text.QuoteName(path),
				"name a path outside that snapshot")
		}
	}
	return nil
}

// CheckOutput returns an error if writing path would change a snapshot or replace its manifest. It accepts the path "".
func CheckOutput(ctx context.Context, path string) error {
	if path == "" {
		return nil
	}
	resolved, err := new(disk.Root).ResolveOutputPath(path)
	if err != nil {
		return err
	}
	if dir, isManifest := strings.CutSuffix(resolved, GetManifestPath("")); isManifest && ClassifyPath(ctx, dir).HasManifest {
		return usage.Errorf("the output file %s is a snapshot's manifest; name another file", path)
	}
	if CheckOutside(ctx, resolved, new(rules.Findings)) != nil {
		return usage.Errorf("the output file %s is inside a snapshot; name a path outside that snapshot", path)
	}
	return nil
}

// ResolveDestination returns the resolved path of a directory to write.
// It rejects the home directory, its ancestors, and snapshots.
func ResolveDestination(ctx context.Context, path string, findings *rules.Findings) (string, error) {
	if err := disk.CheckChangeable(path); err != nil {
		return "", err
	}
	resolved, err := disk.ResolvePath(path)
	if err != nil {
		return "", err
	}
	return resolved, CheckOutside(ctx, resolved, findings)
}
