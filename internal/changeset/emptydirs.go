package changeset

import (
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/git/gitobject"
)

// pruneEmptyDirs deletes from After the new directories that contained only omitted entries.
// With --gitignore it also deletes the new directories that contain no file, which git does not track.
func (f *ignoreFilter) pruneEmptyDirs() {
	if f.options.Gitignore || len(f.ignoredPaths) > 0 {
		pruner := emptyDirPruner{f, relpath.NewSet(f.ignoredPaths...), map[string]bool{}}
		pruner.pruneEmptyDirs("", f.Before.Tree, f.After.Tree)
	}
}

type emptyDirPruner struct {
	*ignoreFilter
	omitted relpath.Set
	pruned  map[string]bool
}

func (p emptyDirPruner) pruneEmptyDirs(dir string, before, after *model.Entry) {
	after.SetChildren(slices.DeleteFunc(after.Children(), func(child *model.Entry) bool {
		if !child.IsDir() || child.Incomplete {
			return false
		}
		path, previous := relpath.Join(dir, child.Name), before.FindChild(child.Name)
		switch p.pruneEmptyDirs(path, previous, child); {
		case len(child.Children()) > 0:
			return false
		case previous.IsDir():
			// git apply deletes a directory with its last file, so a layer must also delete it.
			p.pruned[path] = p.options.Gitignore && p.options.Purpose == ForLayer &&
				previous.ContainsMatch(gitobject.IsBlob) && p.hasOnlyOmittedEntries(path)
		case p.options.Gitignore || p.omitted.HasDescendant(path):
			p.pruned[path] = true
			p.recordOmission(path, omitIgnored)
		}
		return p.pruned[path]
	}))
}

// hasOnlyOmittedEntries reports whether every entry of the directory at path is omitted. It reads the disk, since
// After does not contain excluded entries or, on an overlay, unchanged entries.
func (p emptyDirPruner) hasOnlyOmittedEntries(path string) bool {
	if p.After.Root == nil {
		return true
	}
	names, err := p.After.Root.ListNames(path)
	return err == nil && !slices.ContainsFunc(names, func(name string) bool {
		return !p.omitted.Has(relpath.Join(path, name)) && !p.pruned[relpath.Join(path, name)]
	})
}
