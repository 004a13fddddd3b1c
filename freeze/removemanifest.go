package freeze

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

func (r *remover) removeManifest(ctx context.Context) error {
	if _, err := manifest.ReadHeader(ctx, r.manifestPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err // An unreadable manifest must not be treated as another snapshot's manifest.
	}
	if !r.shouldRemoveManifest(ctx) {
		return nil
	}
	return os.Remove(r.manifestPath)
}

// shouldRemoveManifest reports whether the manifest is deleted with the tree. It is false for a pipe,
// for a symlink that the user named, such as /dev/stdin, and for the sidecar manifest of another tree.
func (r *remover) shouldRemoveManifest(ctx context.Context) bool {
	resolved, _ := disk.ResolvePath(r.manifestPath)
	if header, _ := manifest.ReadHeader(ctx, resolved); header == nil || resolved == snapshot.GetManifestPath(r.parent.Abs(r.name)) {
		return header != nil
	}
	if sibling, isSidecar := strings.CutSuffix(resolved, snapshot.GetManifestPath("")); isSidecar {
		if info, err := os.Lstat(sibling); err == nil && info.IsDir() {
			return false
		}
	}
	info, err := os.Lstat(resolved)
	return err == nil && info.Mode().IsRegular()
}
