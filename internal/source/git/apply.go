package git

import (
	"cmp"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// ApplyChanges returns base with changes applied. The result shares unchanged subtrees with base, which is not modified.
func ApplyChanges(base *model.Tree, changes []Change) *model.Tree {
	removals, additions := treeBuilder{builder: model.NewBuilder()}, treeBuilder{builder: model.NewBuilder()}
	isRemoved := map[string]bool{}
	for _, change := range changes {
		if change.Old != nil {
			removals.addEntry([]byte(change.Path), change.Old)
			isRemoved[change.Path] = true
		}
		if change.New != nil {
			additions.addEntry([]byte(change.Path), change.New)
		}
	}
	added := additions.buildTree()
	result := &model.Tree{Unsafe: slices.Concat(
		slices.DeleteFunc(slices.Clone(base.Unsafe), func(record model.Unsafe) bool { return isRemoved[record.Name] }),
		added.Unsafe)}
	result.Root = mergeTrees(removeLeaves(base.Root, removals.buildTree().Root), added.Root, "", &result.Unsafe)
	return result
}

// ReverseChanges returns the changes that undo changes.
func ReverseChanges(changes []Change) []Change {
	reversed := make([]Change, len(changes))
	for index, change := range changes {
		reversed[index] = Change{Path: change.Path, Old: change.New, New: change.Old}
	}
	return reversed
}

// DiffTrees returns the changes from oldRoot to newRoot, in which an empty directory is a leaf.
// It skips the subtrees that oldRoot and newRoot share.
func DiffTrees(oldRoot, newRoot *model.Entry) []Change {
	return appendChanges(nil, "", oldRoot, newRoot)
}

func appendChanges(changes []Change, dir string, oldDir, newDir *model.Entry) []Change {
	getLeaf := func(entry *model.Entry) *model.Entry {
		if len(entry.Children()) > 0 {
			return nil
		}
		return entry
	}
	// model.PairChildren is not used, because it reads the name of each shared entry.
	for oldEntries, newEntries := oldDir.Children(), newDir.Children(); len(oldEntries)+len(newEntries) > 0; {
		var oldEntry, newEntry *model.Entry
		switch {
		case len(oldEntries) > 0 && len(newEntries) > 0 && oldEntries[0] == newEntries[0]:
			oldEntries, newEntries = oldEntries[1:], newEntries[1:]
			continue
		case len(newEntries) == 0 || len(oldEntries) > 0 && oldEntries[0].Name < newEntries[0].Name:
			oldEntry, oldEntries = oldEntries[0], oldEntries[1:]
		case len(oldEntries) == 0 || newEntries[0].Name < oldEntries[0].Name:
			newEntry, newEntries = newEntries[0], newEntries[1:]
		default:
			oldEntry, oldEntries, newEntry, newEntries = oldEntries[0], oldEntries[1:], newEntries[0], newEntries[1:]
		}
		change := Change{Path: relpath.Join(dir, cmp.Or(oldEntry, newEntry).Name), Old: getLeaf(oldEntry), New: getLeaf(newEntry)}
		if !IsSameObject(change.Old, change.New) {
			changes = append(changes, change)
		}
		changes = appendChanges(changes, change.Path, oldEntry, newEntry)
	}
	return changes
}

// IsSameObject reports whether two entries, which may be nil, have the same mode and object id.
func IsSameObject(a, b *model.Entry) bool {
	return a == b || a != nil && b != nil && a.Kind == b.Kind && a.Mode == b.Mode && a.Sum == b.Sum
}

// isTree reports whether entry is a directory and not a gitlink.
func isTree(entry *model.Entry) bool { return entry.Kind == model.Dir && !entry.Incomplete }

// IsGitlink reports whether entry, which was listed from git and may be nil, is a submodule's commit.
func IsGitlink(entry *model.Entry) bool { return entry.IsDir() && entry.Incomplete }

// updateChildren returns dir with each child named in edits replaced by update's result. update receives the existing child
// or nil, and returns nil to omit the child. The other entries are copied without being read, as dir may be large.
func updateChildren(dir, edits *model.Entry, update func(entry, edit *model.Entry) *model.Entry) *model.Entry {
	if len(edits.Children()) == 0 {
		return dir
	}
	remaining := dir.Children()
	children := make([]*model.Entry, 0, len(remaining)+len(edits.Children()))
	for _, edit := range edits.Children() {
		index, found := slices.BinarySearchFunc(remaining, edit.Name,
			func(entry *model.Entry, name string) int { return strings.Compare(entry.Name, name) })
		children, remaining = append(children, remaining[:index]...), remaining[index:]
		var entry *model.Entry
		if found {
			entry, remaining = remaining[0], remaining[1:]
		}
		if entry = update(entry, edit); entry != nil {
			children = append(children, entry)
		}
	}
	return dir.WithChildren(append(children, remaining...))
}

// removeLeaves returns dir without the leaves of removed, and without the directories that become empty.
func removeLeaves(dir, removed *model.Entry) *model.Entry {
	return updateChildren(dir, removed, func(entry, removal *model.Entry) *model.Entry {
		if entry == nil || isTree(entry) != isTree(removal) {
			return entry
		} else if isTree(entry) {
			if remaining := removeLeaves(entry, removal); len(remaining.Children()) > 0 {
				return remaining
			}
		}
		return nil
	})
}

// mergeTrees returns the directory dir, at path, merged with the entries of added.
// A name that already exists, which only a crafted commit can add, is appended to unsafe.
func mergeTrees(dir, added *model.Entry, path string, unsafe *[]model.Unsafe) *model.Entry {
	return updateChildren(dir, added, func(entry, addition *model.Entry) *model.Entry {
		switch {
		case entry == nil:
			return addition
		case isTree(entry) && isTree(addition):
			return mergeTrees(entry, addition, relpath.Join(path, entry.Name), unsafe)
		}
		*unsafe = append(*unsafe, model.Unsafe{Name: relpath.Join(path, entry.Name), Reason: reasonDuplicate})
		return entry
	})
}
