package model

import (
	"errors"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// The errors that Builder.Add returns for a path whose parent is not a directory.
var (
	errBelowLink = errors.New("is below a symlink")
	errBelowFile = errors.New("is a descendant of a non-directory entry")
)

// Builder builds a tree from paths in any order.
type Builder struct {
	root  *Entry
	count int64
	slab  []Entry
	// Bytes added since the last ConsumeBudget call: the names of new entries, and the paths of implied parents.
	nameBytes, pathBytes int64
	// index contains the children of the directories whose names were added out of order.
	index   map[*Entry]map[string]*Entry
	lastDir string
	last    *Entry
}

// NewBuilder returns a Builder with an empty tree.
func NewBuilder() *Builder {
	root := &Entry{Kind: Dir, Mode: 0o755}
	return &Builder{root: root, last: root, index: map[*Entry]map[string]*Entry{}}
}

// GetEntryCount returns the number of entries added.
func (b *Builder) GetEntryCount() int64 { return b.count }

// ConsumeBudget consumes budget for one input record, and for the entries created since the last call. retainedBytes is
// the size of the record's data that the caller retains, such as a symlink's target.
func (b *Builder) ConsumeBudget(budget *Budget, pathLength, retainedBytes int) error {
	names, paths := b.nameBytes+int64(retainedBytes), b.pathBytes+int64(pathLength)
	b.nameBytes, b.pathBytes = 0, 0
	return budget.Consume(names, paths)
}

// Add returns the entry at a clean path, and creates it and its parents if they are missing. It does not retain path.
// A path over MaxDepth or MaxPathBytes is truncated after the first entry over the limit, which the rules then report,
// and the result is nil.
func (b *Builder) Add(path string, kind Kind) (entry *Entry, existed bool, err error) {
	dir, name := relpath.Split(path)
	if dir != b.lastDir {
		parent, depth, length := b.root, 0, -1
		for component := range strings.SplitSeq(dir, "/") {
			if dir == "" {
				break
			}
			depth, length = depth+1, length+1+len(component)
			parent, existed = b.getOrAddChild(parent, component, Dir)
			if !existed {
				b.pathBytes += int64(length)
			}
			switch {
			case parent.Kind == Link:
				return nil, false, errBelowLink
			case parent.Kind != Dir:
				return nil, false, errBelowFile
			case depth > MaxDepth || length > MaxPathBytes:
				parent.Incomplete = true
				return nil, false, nil
			}
		}
		b.lastDir, b.last = strings.Clone(dir), parent
	}
	entry, existed = b.getOrAddChild(b.last, name, kind)
	return entry, existed, nil
}

// Lookup returns the entry already added at a clean path, or nil.
func (b *Builder) Lookup(path string) *Entry {
	entry := b.root
	for name := range strings.SplitSeq(path, "/") {
		entry = b.findChild(entry, name)
	}
	return entry
}

func (b *Builder) findChild(dir *Entry, name string) *Entry {
	if names := b.index[dir]; names != nil {
		return names[name]
	}
	return dir.FindChild(name)
}

func (b *Builder) getOrAddChild(dir *Entry, name string, kind Kind) (*Entry, bool) {
	name = name[:min(len(name), MaxPathBytes+1)]
	if dir.details == nil {
		dir.details = new(entryDetails)
	}
	siblings, names := dir.details.children, b.index[dir]
	position := len(siblings)
	if names != nil {
		if entry := names[name]; entry != nil {
			return entry, true
		}
	} else if position > 0 && siblings[position-1].Name >= name {
		var found bool
		position, found = searchChildren(siblings, name)
		if found {
			return siblings[position], true
		}
	}
	entry := b.newEntry(name, kind)
	// Insertion near the end is fast, and suffices for git's order. Other orders use an index, to avoid quadratic time.
	if len(siblings)-position > 256 {
		names = make(map[string]*Entry, len(siblings))
		for _, sibling := range siblings {
			names[sibling.Name] = sibling
		}
		b.index[dir], position = names, len(siblings)
	}
	if names != nil {
		names[entry.Name] = entry
	}
	dir.details.children = slices.Insert(siblings, position, entry)
	return entry, false
}

func (b *Builder) newEntry(name string, kind Kind) *Entry {
	if len(b.slab) == 0 {
		b.slab = make([]Entry, min(16+b.count, 1024))
	}
	entry := &b.slab[0]
	b.slab = b.slab[1:]
	b.count++
	b.nameBytes += int64(len(name))
	entry.Name, entry.Kind = strings.Clone(name), kind
	if kind == Dir {
		entry.Mode = 0o755
	}
	return entry
}

// Finish sorts the entries and returns the root.
func (b *Builder) Finish() *Entry {
	for dir := range b.index {
		slices.SortFunc(dir.Children(), func(a, b *Entry) int { return strings.Compare(a.Name, b.Name) })
	}
	clear(b.index)
	return b.root
}
