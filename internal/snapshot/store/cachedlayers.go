package store

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

const (
	// CachedLayerPrefix starts the name of a cached overlay layer. The snapshot's hex digest, "-" and a key follow.
	CachedLayerPrefix = disk.TempPrefix + "staged-"
	// cachedLayerIndexName is a JSON file in a cached layer, whose "layers" are the digests of its stack.
	cachedLayerIndexName = "index.json"
	// userLinkPrefix starts the name of a symlink in a cached layer to the record of a workspace that has mounted it.
	// The previous release writes these symlinks instead of reference files.
	userLinkPrefix = "user-"
)

// CachedLayer describes a cached overlay layer.
type CachedLayer struct {
	Name, Path string
	// Snapshots contains the names of the snapshots that it was built from, if this user can read them.
	Snapshots []string
	// Referenced is set if a workspace may have it mounted.
	Referenced bool
}

// ListCachedLayers describes the store's cached layers, in the order of their names.
func (s *Store) ListCachedLayers() ([]CachedLayer, error) {
	names, err := s.ListNames()
	if err != nil {
		return nil, err
	}
	uses, err := s.ReadWorkspaceUses(names)
	if err != nil {
		return nil, err
	}
	referenced := IndexUsedNames(uses)
	var layers []CachedLayer
	for _, name := range names {
		if IsCachedLayerName(name) {
			layers = append(layers, CachedLayer{
				Name: name, Path: s.Root.Abs(name), Snapshots: s.ReadLayerSnapshots(name), Referenced: referenced[name] != nil,
			})
		}
	}
	return layers, nil
}

// DeleteCachedLayers deletes the cached layers in names, and returns those that it deleted.
// It skips a layer that is referenced, that has a shared lock, or that belongs to another user.
func (s *Store) DeleteCachedLayers(ctx context.Context, names []string) (deleted []string, err error) {
	trash := s.NewTrash()
	err = s.Root.WithLock(ctx, func(*disk.Dir) error {
		layers, err := s.ListCachedLayers()
		for _, layer := range layers {
			if err != nil || layer.Referenced || !slices.Contains(names, layer.Name) || !s.CanDelete(layer.Name) {
				continue
			}
			var isMoved bool
			if isMoved, err = trash.AddUnlessLocked(ctx, layer.Name); isMoved {
				deleted = append(deleted, layer.Name)
			}
		}
		return err
	})
	return deleted, errors.Join(err, trash.Empty(ctx))
}

// ReadLayerSnapshots returns the names of the snapshots that layerName was built from, starting with the layer's own snapshot.
func (s *Store) ReadLayerSnapshots(layerName string) []string {
	own, _, _ := strings.Cut(strings.TrimPrefix(layerName, CachedLayerPrefix), "-")
	var index struct {
		Layers []manifest.Digest `json:"layers"`
	}
	data, _ := os.ReadFile(filepath.Join(s.Root.Abs(layerName), cachedLayerIndexName)) // Another user's index is unreadable.
	_ = json.Unmarshal(data, &index)
	names := []string{own}
	for _, digest := range index.Layers {
		if digest.Hex() != own {
			names = append(names, digest.Hex())
		}
	}
	return names
}

// readUserLinks returns the uses of a cached layer by overlays of the previous release.
func (s *Store) readUserLinks(layerName string) (uses []WorkspaceUse) {
	layerPath := s.Root.Abs(layerName)
	entries, err := os.ReadDir(layerPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // The workspaces of another user's layer cannot be listed.
		return []WorkspaceUse{{Names: append(s.ReadLayerSnapshots(layerName), layerName), IsMissing: true}}
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), userLinkPrefix) {
			continue
		}
		recordDir, err := os.Readlink(filepath.Join(layerPath, entry.Name()))
		if err != nil { // Its workspace was just unstaged.
			continue
		}
		isUsed := state.ReferencesLayer(recordDir, layerPath)
		if isUsed || !state.WorkspaceExists(recordDir) {
			uses = append(uses, WorkspaceUse{
				Workspace: "with the record " + recordDir, Names: append(s.ReadLayerSnapshots(layerName), layerName), IsMissing: !isUsed,
				ReferencePath: layerName + "/" + entry.Name(),
			})
		}
	}
	return uses
}

// IsCachedLayerName reports whether the store's entry name is a cached layer.
func IsCachedLayerName(name string) bool { return strings.HasPrefix(name, CachedLayerPrefix) }
