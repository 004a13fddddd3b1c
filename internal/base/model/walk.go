package model

import (
	"iter"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// Cursor is a position in a tree. It is valid until the next iteration.
type Cursor struct {
	*Entry
	// Parents contains the entry's ancestors, starting with the root.
	Parents        []*Entry
	path           []byte
	skip           bool
	selectChildren func(dirPath []byte, dir *Entry) []*Entry
}

// Path returns the entry's path from the root.
func (c *Cursor) Path() string { return string(c.path) }

// PathBytes returns the entry's path from the root as the cursor's internal buffer, without copying it.
func (c *Cursor) PathBytes() []byte { return c.path }

// SkipChildren makes the iteration skip this directory's entries.
func (c *Cursor) SkipChildren() { c.skip = true }

// All visits every entry below e, depth first, in manifest order.
func (e *Entry) All() iter.Seq[*Cursor] { return e.AllSelected(nil) }

// AllSelected is like All, but visits only the entries that selectChildren returns. A nil selectChildren selects all entries.
func (e *Entry) AllSelected(selectChildren func(dirPath []byte, dir *Entry) []*Entry) iter.Seq[*Cursor] {
	return func(yield func(*Cursor) bool) { (&Cursor{selectChildren: selectChildren}).visitChildren(e, yield) }
}

func (c *Cursor) visitChildren(dir *Entry, yield func(*Cursor) bool) bool {
	children := dir.Children()
	if c.selectChildren != nil {
		children = c.selectChildren(c.path, dir)
	}
	c.Parents = append(c.Parents, dir)
	if len(c.path) > 0 {
		c.path = append(c.path, '/')
	}
	base := len(c.path)
	for _, child := range children {
		c.Entry, c.path, c.skip = child, append(c.path[:base], child.Name...), false
		if !yield(c) || child.Kind == Dir && !c.skip && !c.visitChildren(child, yield) {
			return false
		}
	}
	c.Parents = c.Parents[:len(c.Parents)-1]
	return true
}

// PruneEntries removes, in place, every entry below e for which drop is true.
func (e *Entry) PruneEntries(drop func(path string, entry *Entry) bool) {
	e.pruneDir("", func(dir string, entry *Entry) bool { return drop(relpath.Join(dir, entry.Name), entry) })
}

// PruneByFilter is like Prune, but takes a relpath.Filter, such as Globs.Match. A nil filter removes nothing.
func (e *Entry) PruneByFilter(skip relpath.Filter) {
	if skip != nil {
		e.pruneDir("", func(dir string, entry *Entry) bool { return skip(dir, entry.Name, entry.IsDir()) })
	}
}

// ContainsMatch reports whether test is true for an entry below e.
func (e *Entry) ContainsMatch(test func(*Entry) bool) bool {
	return slices.ContainsFunc(e.Children(), func(child *Entry) bool {
		return test(child) || child.Kind == Dir && child.ContainsMatch(test)
	})
}

// ListByKind returns the entries below e that have the given kind.
func (e *Entry) ListByKind(kind Kind) (entries []*Entry) {
	for cursor := range e.All() {
		if cursor.Kind == kind {
			entries = append(entries, cursor.Entry)
		}
	}
	return entries
}

// ListNames returns the names in the directory at path dir below e, if that directory exists.
func (e *Entry) ListNames(dir string) (names []string) {
	for _, child := range e.Lookup(dir).Children() {
		names = append(names, child.Name)
	}
	return names
}

func (e *Entry) pruneDir(dir string, drop func(string, *Entry) bool) {
	if len(e.Children()) == 0 {
		return
	}
	e.SetChildren(slices.DeleteFunc(e.Children(), func(child *Entry) bool {
		if drop(dir, child) {
			return true
		}
		if child.Kind == Dir {
			child.pruneDir(relpath.Join(dir, child.Name), drop)
		}
		return false
	}))
}

// PairChildren iterates over the entries of the directories a and b, paired and sorted by name. If a name is missing from
// one directory, that element of the pair is nil.
func PairChildren(a, b *Entry) iter.Seq2[*Entry, *Entry] {
	return func(yield func(a, b *Entry) bool) {
		left, right := a.Children(), b.Children()
		for len(left)+len(right) > 0 {
			var a, b *Entry
			switch {
			case len(left) > 0 && len(right) > 0 && left[0].Name == right[0].Name:
				a, left, b, right = left[0], left[1:], right[0], right[1:]
			case len(right) == 0 || len(left) > 0 && left[0].Name < right[0].Name:
				a, left = left[0], left[1:]
			default:
				b, right = right[0], right[1:]
			}
			if !yield(a, b) {
				return
			}
		}
	}
}
