package overlay

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

const gitignoreName = ".gitignore"

// View is the part of a mounted workspace that can differ from its stack.
// All other entries are known to be equal, so comparing this part produces the result of a full comparison.
type View struct {
	// Digests, Tasks and LayerTrees describe the stack, bottom first. The trees may be limited to NameFilter.
	Digests    []manifest.Digest
	Tasks      snapshot.Tasks
	LayerTrees []snapshot.LayerTrees
	// NameFilter has the format of disk.Scan's filter. A directory listed for its parent but not a key is compared in full.
	NameFilter map[string][]string
	// Before is the stack within NameFilter, possibly without hashes. Files provides its content.
	Before *model.Entry
	Files  source.Files

	closers []func()
}

// OpenView reads the upper directory of the overlay on workspace, except below the directories that skip selects.
// It returns nil if the caller must compare the full tree: the workspace is not an overlay, the snapshot at snapshotPath
// is not the mounted stack, or this process cannot read the attributes that mark a replaced directory.
// The snapshotPath "" selects the mounted stack, even if that had several SNAPSHOT arguments.
func OpenView(ctx context.Context, workspace *state.Workspace, snapshotPath string, skip relpath.Filter,
	findings *rules.Findings,
) (*View, error) {
	record := workspace.Record
	if record == nil || record.Overlay == nil || !canReadAttributes(workspace.RecordDir, record.Overlay) {
		return nil, nil
	}
	paths := []string{snapshotPath}
	if snapshotPath == "" {
		paths = record.ListSnapshotPaths()
	}
	chain := snapshot.OpenChain(ctx, paths, workspace.Root.Jobs)
	if !slices.Equal(chain.Names(), record.Overlay.Snapshots) {
		chain.Close()
		return nil, nil
	}
	v := &View{Tasks: chain.Tasks, NameFilter: map[string][]string{}, closers: []func(){chain.Close}}
	err := v.readChangedNames(ctx, workspace, skip)
	if err == nil && record.Overlay.HasPrivateLayer {
		err = v.readManifests(ctx, paths, workspace.Root.Jobs, findings)
	} else if err == nil {
		err = v.readCachedLayers(ctx, record.Overlay, workspace.Root.Jobs)
	}
	if err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

// Close releases the snapshots and the cached layers.
func (v *View) Close() {
	for _, closer := range v.closers {
		closer()
	}
}

// readChangedNames fills v.NameFilter from the upper directory and the mount table.
func (v *View) readChangedNames(ctx context.Context, workspace *state.Workspace, skip relpath.Filter) error {
	mount := workspace.Record.Overlay
	upper, err := disk.Open(filepath.Join(workspace.RecordDir, mount.Run, upperDir), workspace.Root.Jobs)
	if err != nil {
		return err
	}
	defer upper.Close()
	var mutex sync.Mutex
	addDir := func(d *disk.Dir) error {
		if isReplaced, err := isOpaqueOrRedirected(d.FD, mount.UserAttributes); err != nil || isReplaced {
			d.Entry.SetChildren(nil)
			return d.WrapError("read the attributes of", "", err)
		}
		mutex.Lock()
		defer mutex.Unlock()
		// Classifying a change needs the .gitignore files of its ancestors.
		v.NameFilter[d.Path] = insertName(d.Entry.ListNames(""), gitignoreName)
		d.Entry.SetChildren(slices.DeleteFunc(d.Entry.Children(), func(child *model.Entry) bool {
			isSkipped := child.Kind == model.Dir && skip != nil && skip(d.Path, child.Name, true)
			if isSkipped {
				v.NameFilter[relpath.Join(d.Path, child.Name)] = nil
			}
			return isSkipped
		}))
		return nil
	}
	// An unreadable directory gets no filter, so it is compared in full, and that comparison reports the error.
	if listed, err := upper.Scan(ctx, disk.Scan{MaxEntries: model.DefaultMaxEntries, File: disk.SkipStat, Listed: addDir}); listed == nil {
		return err
	}
	v.includeName("", taskfile.DependenciesDir) // snapshot.NewEnvironment looks it up.
	mountPaths, err := workspace.Root.ListMounts()
	for _, path := range mountPaths {
		v.includeSubtree(path)
	}
	return err
}

// isOpaqueOrRedirected reports whether dir, in an upper directory, was replaced or renamed.
// It is then not merged with the directories that the lower layers have at its path.
func isOpaqueOrRedirected(dir sys.FD, userAttributes bool) (bool, error) {
	for _, name := range []string{"overlay.opaque", "overlay.redirect"} {
		if found, err := dir.HasAttribute(qualifyAttribute(name, userAttributes)); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

func insertName(sortedNames []string, name string) []string {
	if index, found := slices.BinarySearch(sortedNames, name); !found {
		return slices.Insert(sortedNames, index, name)
	}
	return sortedNames
}

// includeName adds name, but none of its descendants, to the filter of dir. It reports whether dir has a filter.
func (v *View) includeName(dir, name string) (isFiltered bool) {
	names, isFiltered := v.NameFilter[dir]
	if isFiltered && !slices.Contains(names, name) {
		v.NameFilter[dir], v.NameFilter[relpath.Join(dir, name)] = insertName(names, name), []string{gitignoreName}
	}
	return isFiltered
}

// includeSubtree adds path and all its descendants to the filter.
func (v *View) includeSubtree(path string) {
	dir := ""
	for name := range strings.SplitSeq(path, "/") {
		if !v.includeName(dir, name) {
			return
		}
		dir = relpath.Join(dir, name)
	}
	maps.DeleteFunc(v.NameFilter, func(dir string, _ []string) bool { return relpath.IsWithin(dir, path) })
}

// readCachedLayers merges the filtered cached layers as overlayfs does, at a cost that depends only on the filter.
func (v *View) readCachedLayers(ctx context.Context, mount *state.Overlay, jobs int) error {
	layerPaths := mount.CachedLayers[:len(mount.Snapshots)]
	topIndex, err := readIndex(string(layerPaths[len(layerPaths)-1]))
	if err != nil {
		return err
	}
	var files source.Layered
	for index, path := range layerPaths {
		lower, err := disk.Open(filepath.Join(string(path), treeDir), jobs)
		if err != nil {
			return err
		}
		v.closers, files = append(v.closers, lower.Close), append(files, disk.Source{Root: lower})
		listed, err := lower.Scan(ctx, disk.Scan{NameFilter: v.NameFilter})
		if err != nil {
			return err
		}
		listed.Root.SetLayer(index)
		whiteouts := relpath.NewSet(listWhiteouts(listed.Root)...)
		v.Before = model.Merge(v.Before, listed.Root).WithoutPaths(whiteouts)
		v.LayerTrees = append(v.LayerTrees,
			snapshot.LayerTrees{Task: v.Tasks[index], Own: listed.Root.WithoutPaths(whiteouts), Merged: v.Before})
	}
	v.Digests, v.Files = topIndex.Layers, files
	return nil
}

// readManifests reads the stack of a mount with a private layer, which does not record the source snapshot of an entry.
func (v *View) readManifests(ctx context.Context, paths []string, jobs int, findings *rules.Findings) error {
	stack, err := snapshot.OpenStack(ctx, paths, snapshot.Pin{}, jobs, findings)
	if err != nil {
		return err
	}
	v.closers = append(v.closers, stack.Close)
	for _, layer := range stack.Layers {
		v.LayerTrees = append(v.LayerTrees, snapshot.LayerTrees{Task: layer.Layout.Task, Own: layer.Layout.Tree, Merged: layer.Merged})
	}
	v.Digests, v.Files, v.Before = stack.Digests(), stack.Files(), v.applyFilter("", stack.Tree)
	return nil
}

func (v *View) applyFilter(path string, entry *model.Entry) *model.Entry {
	names, isFiltered := v.NameFilter[path]
	if !isFiltered || !entry.IsDir() {
		return entry
	}
	var children []*model.Entry
	for _, name := range names {
		if child := entry.FindChild(name); child != nil {
			children = append(children, v.applyFilter(relpath.Join(path, name), child))
		}
	}
	return entry.WithChildren(children)
}
