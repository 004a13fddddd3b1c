// Package compare lists the differences between two trees.
package compare

import (
	"cmp"
	"iter"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/tree"
)

type (
	// Change is [tree.Change].
	Change = tree.Change
	// Changes is [tree.Changes].
	Changes = tree.Changes
	// ChangeKind is [tree.ChangeKind].
	ChangeKind = tree.ChangeKind
	// DiffersError is [tree.DiffersError].
	DiffersError = tree.DiffersError
)

// The kinds of change.
const (
	Added    = tree.Added
	Removed  = tree.Removed
	Modified = tree.Modified
	Retyped  = tree.Retyped
	Relinked = tree.Relinked
	Exec     = tree.Exec
	Thawed   = tree.Thawed
)

// ErrDiffers is tree.ErrDiffers.
var ErrDiffers = tree.ErrDiffers

// Comparison selects what counts as a change. The zero value compares every field of a manifest.
type Comparison struct {
	// Only, if set, limits the result to these paths.
	Only relpath.Globs
	// Skip, if set, omits the entry name in dir and its descendants.
	Skip relpath.Filter
	// Frozen also reports each write bit in the second tree.
	Frozen bool
	// ContentOnly ignores directories, sizes and execute bits, which checksum lists do not record.
	ContentOnly bool
	// NamesOnly reports only added and removed entries, and entries whose kind changed.
	NamesOnly bool
}

// Difference is a change, with the entries on both sides. The entry of a side without the path is nil.
type Difference struct {
	Change
	Before, After *model.Entry
}

// IterateDifferences yields the changes between two roots that were hashed with the same algorithm, in manifest order. It
// skips incomplete entries, for which the scan has returned an error.
func (c Comparison) IterateDifferences(from, to *model.Entry) iter.Seq[Difference] {
	return func(yield func(Difference) bool) {
		if !c.Frozen || !to.IsThawed() || yield(Difference{Change{Kind: Thawed, Path: "."}, from, to}) {
			c.compareDirs("", from, to, yield)
		}
	}
}

// ListChanges returns the results of IterateDifferences, without their entries, sorted by path.
func (c Comparison) ListChanges(from, to *model.Entry) (changes Changes) {
	for difference := range c.IterateDifferences(from, to) {
		changes = append(changes, difference.Change)
	}
	changes.Sort()
	return changes
}

// Equal reports whether two entries with the same name are equal, ignoring the children of directories.
func Equal(before, after *model.Entry) bool {
	same := !before.Incomplete && !after.Incomplete
	Comparison{}.compareEntries(before, after, func(ChangeKind) { same = false })
	return same
}

func (c Comparison) compareDirs(dir string, from, to *model.Entry, yield func(Difference) bool) bool {
	if from != nil && from.Kind == model.Dir && from.Incomplete || to != nil && to.Kind == model.Dir && to.Incomplete {
		return true
	}
	shouldContinue := true
	for before, after := range model.PairChildren(from, to) {
		name, isDir := cmp.Or(before, after).Name, before.IsDir() || after.IsDir()
		if c.Skip != nil && c.Skip(dir, name, isDir) {
			continue
		}
		c.compareEntries(before, after, func(kind ChangeKind) {
			if path := relpath.Join(dir, name); shouldContinue && (len(c.Only) == 0 || c.Only.Covers(path, isDir)) {
				shouldContinue = yield(Difference{Change{Kind: kind, Path: path}, before, after})
			}
		})
		if shouldContinue && len(before.Children())+len(after.Children()) > 0 {
			shouldContinue = c.compareDirs(relpath.Join(dir, name), before, after, yield)
		}
		if !shouldContinue {
			break
		}
	}
	return shouldContinue
}

func (c Comparison) compareEntries(before, after *model.Entry, add func(ChangeKind)) {
	if c.ContentOnly && before != nil && before.Kind == model.Dir {
		before = nil
	}
	switch {
	case before == nil && (after == nil || c.ContentOnly && after.Kind == model.Dir && !after.Incomplete):
		return
	case before == nil:
		add(Added)
		return
	case after == nil:
		add(Removed)
		return
	case before.Kind != after.Kind:
		add(Retyped)
		return
	case c.NamesOnly || before.Incomplete || after.Incomplete:
		return
	case before.Kind == model.Link && before.Target() != after.Target():
		add(Relinked)
	case !c.hasEqualContent(before, after):
		add(Modified)
	}
	if !c.ContentOnly && before.IsExecutable() != after.IsExecutable() {
		add(Exec)
	}
	if c.Frozen && after.IsThawed() {
		add(Thawed)
	}
}

// hasEqualContent reports whether two entries have equal content. It returns false for an unhashed or special file.
func (c Comparison) hasEqualContent(before, after *model.Entry) bool {
	if before.Kind != model.File {
		return !before.Kind.IsSpecial()
	}
	return before.Hashed && after.Hashed && before.Sum == after.Sum && (c.ContentOnly || before.Size == after.Size)
}
