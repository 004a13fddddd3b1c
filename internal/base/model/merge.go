package model

import "github.com/snapfreeze/snapfreeze/internal/base/relpath"

// These functions return new trees that share the unmodified subtrees, so their cost is proportional to the changes.

// Merge applies upper over lower: directories are merged, and any other entry of upper replaces the entry of lower.
// Either argument may be nil.
func Merge(lower, upper *Entry) *Entry {
	if upper == nil {
		return lower
	}
	if lower == nil || lower.Kind != Dir || upper.Kind != Dir {
		return upper
	}
	children := make([]*Entry, 0, max(len(lower.Children()), len(upper.Children())))
	for lowerChild, upperChild := range PairChildren(lower, upper) {
		children = append(children, Merge(lowerChild, upperChild))
	}
	return upper.WithChildren(children)
}

// WithChildren returns a copy of the directory e whose entries are children, which must be sorted by name.
func (e *Entry) WithChildren(children []*Entry) *Entry {
	dir := *e
	dir.SetChildren(children)
	return &dir
}

// WithoutPaths returns a copy of the tree e without paths and their descendants.
func (e *Entry) WithoutPaths(paths relpath.Set) *Entry { return e.filterPaths("", paths, false) }

// SelectPaths returns a copy of the tree e with only paths and their ancestors. Descendants that are not in paths are omitted.
func (e *Entry) SelectPaths(paths relpath.Set) *Entry { return e.filterPaths("", paths, true) }

func (e *Entry) filterPaths(dir string, paths relpath.Set, keep bool) *Entry {
	if e.Kind != Dir || !keep && !paths.HasDescendant(dir) {
		return e
	}
	var children []*Entry
	for _, child := range e.Children() {
		path := relpath.Join(dir, child.Name)
		if paths.Has(path) == keep || keep && paths.HasDescendant(path) {
			children = append(children, child.filterPaths(path, paths, keep))
		}
	}
	return e.WithChildren(children)
}

// SetLayer sets the Layer of e and its descendants.
func (e *Entry) SetLayer(layer int) {
	e.Layer = uint8(layer)
	for _, child := range e.Children() {
		child.SetLayer(layer)
	}
}
