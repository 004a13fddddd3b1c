package overlay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// listReferencedPaths returns the paths of the snapshots and cached layers that a workspace mounts or lists as --mounts.
func listReferencedPaths(m *state.Metadata) (paths []string) {
	layers := m.MountLayers
	if m.Overlay != nil {
		paths, layers = m.ListSnapshotPaths(), slices.Concat(layers, m.Overlay.CachedLayers)
	}
	for _, path := range layers {
		paths = append(paths, string(path))
	}
	return paths
}

// replaceReferences replaces the store references of r's workspace: the paths in current replace the paths in previous.
func replaceReferences(ctx context.Context, r *state.Record, previous, current *state.Metadata) error {
	if previous.Overlay != nil && previous.Overlay.BootID == "" { // An earlier release put a symlink in each layer.
		for _, layer := range previous.Overlay.CachedLayers {
			_ = os.Remove(filepath.Join(string(layer), "user-"+hashKey(r.Dir.Path)))
		}
	}
	reference := store.Reference{RecordDir: r.Dir.Path, Workspace: r.Path(), Paths: listReferencedPaths(current)}
	return store.SetReference(ctx, reference, listReferencedPaths(previous))
}

// ReleaseReferences deletes all references of r. Errors are ignored: a stale reference only retains disk space.
func ReleaseReferences(ctx context.Context, r *state.Record) {
	_ = replaceReferences(ctx, r, &r.Metadata, new(state.Metadata))
}

// CheckStoreWritable predicts whether the stores of l accept cached layers and references. It writes nothing.
func (l *Layers) CheckStoreWritable() error {
	for _, root := range l.Chain.Roots {
		if err := disk.CheckWritable(root.Path); err != nil {
			return wrapStoreError(err)
		}
	}
	return nil
}

func isReadOnlyError(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}

func wrapStoreError(err error) error {
	if isReadOnlyError(err) {
		return fmt.Errorf("--overlay needs write access to the store, unlike a copy: %w", err)
	}
	return err
}
