package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

const referencePurpose = "reference"

// Reference lists the paths that one workspace uses. Prune and remove retain them until the reference changes.
type Reference struct {
	// RecordDir is the absolute path of the workspace's record, which identifies the reference.
	RecordDir string
	Workspace string
	// Paths lists the absolute paths of the snapshots and cached layers, in any stores. If it is empty, the reference is deleted.
	Paths []string
}

// referenceFile is the part of a Reference that concerns one store. It is world-readable,
// because the store's owner cannot read another user's record.
type referenceFile struct {
	RecordDir state.Path `json:"record"`
	Workspace state.Path `json:"workspace"`
	Names     []string   `json:"names"`
}

// SetReference replaces the workspace's reference in each store that contains one of reference.Paths or previousPaths.
// The caller must hold shared locks on the snapshots in reference.Paths, and must not have mounted them yet.
func SetReference(ctx context.Context, reference Reference, previousPaths []string) error {
	namesByStore := map[string][]string{}
	for _, path := range previousPaths {
		namesByStore[filepath.Dir(path)] = nil
	}
	for _, path := range reference.Paths {
		namesByStore[filepath.Dir(path)] = append(namesByStore[filepath.Dir(path)], filepath.Base(path))
	}
	for _, storePath := range slices.Sorted(maps.Keys(namesByStore)) {
		path := filepath.Join(storePath, disk.FormatTempName(reference.RecordDir, referencePurpose))
		if len(namesByStore[storePath]) == 0 {
			_ = os.Remove(path) // The store may be deleted or read-only. A stale reference only uses disk space.
			continue
		}
		file := referenceFile{state.Path(reference.RecordDir), state.Path(reference.Workspace), namesByStore[storePath]}
		if err := file.write(ctx, path); err != nil {
			return err
		}
	}
	return nil
}

// write skips a file whose content is unchanged, so that a reset needs no disk space in the store.
func (f referenceFile) write(ctx context.Context, path string) error {
	data, err := json.Marshal(f)
	if err != nil {
		return err
	}
	s, err := Open(filepath.Dir(path), 0)
	if err != nil {
		return err
	}
	defer s.Close(ctx)
	return s.Root.WithLock(ctx, func(*disk.Dir) error {
		if existing, err := os.ReadFile(path); err == nil && bytes.Equal(existing, data) {
			return nil
		}
		file, err := disk.CreateNamedPendingFile(ctx, path, s.newTempName(pendingFilePrefix), 0o644)
		if err != nil {
			return err
		}
		defer file.Discard()
		_, err = file.Write(data)
		if err := errors.Join(err, file.Chmod(0o644)); err != nil { // The chmod overrides the umask.
			return err
		}
		return file.PublishUnsynced() // A power failure also removes the mount, so no sync is needed.
	})
}

// readReferenceFile returns no names for a file that was deleted meanwhile, or emptied by a power failure.
func readReferenceFile(path string) (file referenceFile, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && json.Unmarshal(data, &file) != nil {
		return referenceFile{}, nil //nolint:nilerr // Such a file references nothing.
	}
	return file, err
}

// workspaceExists avoids reading the mount table for each mounted overlay, which would take quadratic time.
func (f referenceFile) workspaceExists() bool {
	if stat, err := sys.WorkingDir.StatAt(string(f.Workspace)); err == nil && stat.MountRoot {
		if _, err := sys.WorkingDir.StatAt(string(f.RecordDir)); err == nil {
			return true
		}
	}
	return state.WorkspaceExists(string(f.RecordDir))
}

// WorkspaceUse describes a reference for prune and remove.
type WorkspaceUse struct {
	// Workspace is the workspace's display path. It is empty if the workspace is unknown.
	Workspace string
	// Names lists snapshots and cached layers.
	Names []string
	// IsMissing is set if the workspace cannot be found, as after a rename or from another mount namespace.
	IsMissing bool
	// ReferencePath is the file, relative to the store, whose deletion releases the reference. It may be empty.
	ReferencePath string
}

// ReadWorkspaceUses reads the references among names, which are entries of the store.
func (s *Store) ReadWorkspaceUses(names []string) (uses []WorkspaceUse, err error) {
	for _, name := range names {
		if IsCachedLayerName(name) {
			uses = append(uses, s.readUserLinks(name)...)
		} else if strings.HasPrefix(name, disk.TempPrefix+referencePurpose+"-") {
			file, err := readReferenceFile(s.Root.Abs(name))
			if err != nil {
				return nil, err
			}
			for _, layerName := range file.Names {
				if IsCachedLayerName(layerName) {
					file.Names = append(file.Names, s.ReadLayerSnapshots(layerName)...)
				}
			}
			uses = append(uses, WorkspaceUse{
				Workspace: string(file.Workspace), Names: file.Names, ReferencePath: name,
				IsMissing: len(file.Names) == 0 || !file.workspaceExists(),
			})
		}
	}
	return uses, nil
}

// IndexUsedNames returns the uses of each snapshot and cached layer.
func IndexUsedNames(uses []WorkspaceUse) map[string][]WorkspaceUse {
	index := map[string][]WorkspaceUse{}
	for _, use := range uses {
		for _, name := range use.Names {
			index[name] = append(index[name], use)
		}
	}
	return index
}
