// Package model is the in-memory tree that every source produces and every rule reads: sorted entries, and the
// resolution of their symlinks. It does no I/O.
package model

import (
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// UnknownSize is the size of an expected file of which only the hash is known.
const UnknownSize = -1

// Stamp identifies one version of a file on disk. An archive source stores a member's position in Inode; other sources
// use the zero value.
type Stamp struct {
	Inode        uint64
	Mtime, Ctime int64
	Device       uint32
	Links        uint32
}

// Entry is one name in a tree. It has no pointer to its parent, so trees can share subtrees.
type Entry struct {
	Name    string
	details *entryDetails
	Size    int64
	Stamp   Stamp
	// Sum is the content's hash if Hashed is set. Git sources store the object id in it.
	Sum Sum
	// Mode contains the permission, setuid, setgid and sticky bits.
	Mode uint16
	Kind Kind
	// Layer is the index of the entry's layer in a merged tree.
	Layer  uint8
	Hashed bool
	// Mount marks the root of another mount.
	Mount bool
	// Incomplete means that the entry's children, target or content were not read completely. The entry may have unlisted
	// descendants, and never compares equal to another entry. The code that sets the flag reports any error that caused
	// it.
	Incomplete bool
}

// entryDetails contains the fields that regular files do not use, to reduce the size of Entry.
type entryDetails struct {
	children []*Entry
	target   string
}

// Children returns a directory's entries, sorted bytewise by name.
func (e *Entry) Children() []*Entry {
	if e == nil || e.details == nil {
		return nil
	}
	return e.details.children
}

// SetChildren replaces a directory's entries with children, which must be sorted by name.
func (e *Entry) SetChildren(children []*Entry) { e.details = &entryDetails{children: children} }

// Target returns a link's target.
func (e *Entry) Target() string {
	if e.details == nil {
		return ""
	}
	return e.details.target
}

// SetTarget sets a link's target.
func (e *Entry) SetTarget(target string) { e.details = &entryDetails{target: target} }

// IsDir reports whether e, which may be nil, is a directory.
func (e *Entry) IsDir() bool { return e != nil && e.Kind == Dir }

// IsExecutable reports whether e is a file with any execute bit.
func (e *Entry) IsExecutable() bool { return e.Kind == File && e.Mode&0o111 != 0 }

// IsThawed reports whether e has a mode bit that freezing clears: a write bit or, for a file, setuid or setgid.
func (e *Entry) IsThawed() bool {
	return e.Kind == File && e.Mode&0o6222 != 0 || e.Kind == Dir && e.Mode&0o222 != 0
}

func searchChildren(children []*Entry, name string) (int, bool) {
	return slices.BinarySearchFunc(children, name, func(e *Entry, name string) int {
		return strings.Compare(e.Name, name)
	})
}

// FindChild returns the child of e with the given name, or nil. e may be nil.
func (e *Entry) FindChild(name string) *Entry {
	if index, found := searchChildren(e.Children(), name); found {
		return e.details.children[index]
	}
	return nil
}

// Lookup returns the entry at a clean path below e, or nil. It does not follow symlinks.
func (e *Entry) Lookup(path string) *Entry {
	if path == "" {
		return e
	}
	for name := range strings.SplitSeq(path, "/") {
		e = e.FindChild(name)
	}
	return e
}

// WithEntry returns a copy of the tree e with a copy of entry at path, or without path if entry is nil. Missing parents are
// created as directories. e is not modified.
func (e *Entry) WithEntry(path string, entry *Entry) *Entry {
	name, rest, hasRest := strings.Cut(path, "/")
	index, found := searchChildren(e.Children(), name)
	if entry == nil && e.Lookup(path) == nil {
		return e
	}
	if hasRest {
		parent := &Entry{Kind: Dir, Mode: e.Mode}
		if found && e.Children()[index].Kind == Dir {
			parent = e.Children()[index]
		}
		entry = parent.WithEntry(rest, entry)
	}
	children := slices.Clone(e.Children())
	if found {
		children = slices.Delete(children, index, index+1)
	}
	if entry != nil {
		inserted := *entry
		inserted.Name = name
		children = slices.Insert(children, index, &inserted)
	}
	result := *e
	result.SetChildren(children)
	return &result
}

// WithoutEmptyDirs returns a copy of the tree e without the directory at path and its ancestors, stopping at the first
// non-empty directory.
func (e *Entry) WithoutEmptyDirs(path string) *Entry {
	for ; path != ""; path, _ = relpath.Split(path) {
		if dir := e.Lookup(path); dir != nil && (dir.Kind != Dir || len(dir.Children()) > 0) {
			break
		}
		e = e.WithEntry(path, nil)
	}
	return e
}

// Clone deep-copies a subtree, so that it can be inserted at two paths and hashed at each.
func (e *Entry) Clone() *Entry {
	copied := *e
	if children := slices.Clone(e.Children()); e.Kind == Dir {
		for i, child := range children {
			children[i] = child.Clone()
		}
		copied.SetChildren(children)
	}
	return &copied
}

// Tree is the listing of a source.
type Tree struct {
	Root *Entry
	// Limit is set if the source stopped at ScanLimits.MaxEntries, or at the corresponding Budget.
	Limit *LimitError
	// StoppedEarly is set if the source stopped because a size limit was already exceeded.
	StoppedEarly bool
	// Overwritten is the total size in bytes of the archive members that later members replace.
	Overwritten int64
	// Unsafe lists the records that cannot be inserted safely.
	Unsafe []Unsafe
}

// Unsafe is an archive member or git record that would be dangerous to extract.
type Unsafe struct{ Name, Reason string }

// ScanLimits specifies the paths that a source skips, and the limits above which the policy always rejects the tree.
type ScanLimits struct {
	Exclude      relpath.Globs
	MaxEntries   int64
	MaxFiles     int64
	MaxFileSize  int64
	MaxTotalSize int64
	CrossMounts  bool
}

// maxExcluded bounds the number of excluded records read by a source that cannot skip them.
const maxExcluded = 10_000_000

// ExceedsEntryLimit reports whether a source should stop, after it has read totalCount records and kept keptCount.
func (l ScanLimits) ExceedsEntryLimit(keptCount, totalCount int64) bool {
	return keptCount > l.MaxEntries || totalCount > l.MaxEntries && (len(l.Exclude) == 0 || totalCount-l.MaxEntries > maxExcluded)
}
