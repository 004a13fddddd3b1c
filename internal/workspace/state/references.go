package state

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// ReferencesLayer reports whether the workspace of the record at recordDir has an overlay on the cached layer at layerPath.
// It returns true for an unreadable record, and for a moved record whose overlay is in the mount table.
func ReferencesLayer(recordDir, layerPath string) bool {
	return matchRecord(recordDir, func(stored *Metadata) bool {
		return stored.Overlay != nil && slices.ContainsFunc(stored.Overlay.CachedLayers,
			func(path Path) bool { return filepath.Base(string(path)) == filepath.Base(layerPath) })
	})
}

// WorkspaceExists reports whether the record at recordDir is valid for its workspace, mounted or not.
// It returns true for an unreadable record, and for a moved record whose overlay is in the mount table.
func WorkspaceExists(recordDir string) bool {
	return matchRecord(recordDir, func(*Metadata) bool { return true })
}

func matchRecord(recordDir string, match func(*Metadata) bool) bool {
	dir, err := disk.Open(recordDir, 0)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist) || sys.HasOverlayFrom(FormatMountSource(recordDir, ""))
	}
	defer dir.Close()
	stored := readMetadata(dir)
	// Assuming that a mount at DEST is the overlay avoids reading the mount table once for each overlay.
	if stored.Overlay != nil && disk.IsMountPoint(filepath.Join(filepath.Dir(recordDir), string(stored.Name))) {
		return match(&stored)
	}
	valid, _ := stored.validate(dir.Path)
	return valid && match(&stored)
}

// ListSnapshotPaths returns the paths of the recorded stack, bottom first.
func (m *Metadata) ListSnapshotPaths() (paths []string) {
	for _, layer := range m.Layers {
		paths = append(paths, string(layer.Path))
	}
	if paths == nil && m.Overlay != nil { // An earlier release recorded only the cached layer next to each snapshot.
		for index, name := range m.Overlay.Snapshots {
			paths = append(paths, filepath.Join(filepath.Dir(string(m.Overlay.CachedLayers[index])), name))
		}
	}
	return paths
}
