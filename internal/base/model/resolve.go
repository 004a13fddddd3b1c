package model

import (
	"bytes"
	"slices"
	"strings"
	"unsafe"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// maxHops is the number of symlinks that Linux follows in one lookup.
const maxHops = 40

// Outcome classifies the result of resolving a path.
type Outcome uint8

// The outcomes of resolving a path.
const (
	Found       Outcome = iota // resolves to an entry of the tree
	Missing                    // resolves to a missing path in the tree that could be created, with its parents
	Unreachable                // traverses a file, or ".." of a missing directory, inside the tree
	Unknown                    // enters an Incomplete directory
	Loop                       // requires more than maxHops symlinks
	Escapes                    // resolves outside the root
	Forbidden                  // enters a path that Resolver.IsForbidden rejects
)

// Hop is one symlink that a resolution followed.
type Hop struct{ Path, Target string }

// Resolution is the result of resolving a path.
type Resolution struct {
	Outcome Outcome
	// Path is the resolved path: relative to the root, or absolute. The components after an escape are unchanged.
	Path string
	// Entry is set if the outcome is Found.
	Entry *Entry
	Hops  []Hop
	// Steps is the number of path components processed.
	Steps int
}

// FormatHops formats the hops as text that is safe to print. A long chain is truncated.
func (r Resolution) FormatHops() string {
	const maxLoopHops, maxFormattedBytes = 4, 2000
	var formatted string
	for i, hop := range r.Hops {
		if i > 0 {
			formatted += ", then "
		}
		if r.Outcome == Loop && i == maxLoopHops || i > 0 && len(formatted)+len(hop.Path)+len(hop.Target) > maxFormattedBytes {
			return formatted + "..."
		}
		formatted += text.QuoteName(hop.Path) + " -> " + text.QuoteName(hop.Target)
	}
	return formatted
}

// Resolver resolves paths one symlink at a time, as the kernel does. After a missing component it continues lexically,
// and follows symlinks again once ".." returns to an existing directory.
type Resolver struct {
	// Load finds name in the directory at path. If nil, the listed entries are used.
	Load func(dir *Entry, path, name string) (*Entry, error)
	// IsForbidden, if set, reports whether resolution must not enter the entry name in dir. It must not retain dir.
	IsForbidden func(dir, name string) bool
	// FindEquivalent, if set, returns the entry of dir that substitutes for a missing name, or nil.
	FindEquivalent func(dir *Entry, name string) *Entry
	// Cache, if set, speeds up repeated lookups through the same long symlink targets.
	Cache *ResolveCache
}

// resolution is the state of one lookup.
type resolution struct {
	Resolution
	// stack contains the entries from the root to the current entry, except trailing components that do not exist.
	stack   []*Entry
	missing int
	// location is the current path. Appending in place keeps the lookup time linear in the path length.
	location []byte
	// pending is the stack of paths that remain to be resolved; the last is the innermost symlink's target.
	pending []string
}

// Resolve resolves path relative to the last element of parents; parents[0] is the root. It fails only if Load fails.
func (r Resolver) Resolve(parents []*Entry, path string) (Resolution, error) {
	state := resolution{stack: append(make([]*Entry, 0, len(parents)+8), parents...), pending: []string{path}}
	state.location = make([]byte, 0, 128)
	for _, parent := range parents[1:] {
		state.appendComponent(parent.Name)
	}
	for len(state.pending) > 0 && state.Outcome < Loop {
		if err := r.resolvePendingPath(&state); err != nil {
			return Resolution{}, err
		}
	}
	if state.Outcome < Escapes {
		state.Path = string(state.location)
	}
	if state.Outcome == Found {
		state.Entry = state.stack[len(state.stack)-1]
	}
	return state.Resolution, nil
}

// stopReason indicates why a component could not be entered.
type stopReason uint8

const (
	notStopped stopReason = iota
	aboveRoot
	atForbidden
	atLink
)

// resolvePendingPath resolves the innermost pending path to its end, or to its first stopReason.
func (r Resolver) resolvePendingPath(s *resolution) error {
	if err := r.walkCachedComponents(s); err != nil {
		return err
	}
	name := s.popComponent()
	reason, link, err := r.enterComponent(s, name)
	switch reason {
	case aboveRoot:
		s.stopAt(Escapes, "..")
	case atForbidden:
		s.stopAt(Forbidden, relpath.Join(string(s.location), name))
	case atLink:
		s.followLink(Hop{relpath.Join(string(s.location), link.Name), link.Target()})
	}
	return err
}

// enterComponent consumes the component name, or returns a stopReason without modifying s.
func (r Resolver) enterComponent(s *resolution, name string) (reason stopReason, link *Entry, err error) {
	s.Steps++
	var dir *Entry
	if s.missing == 0 {
		dir = s.stack[len(s.stack)-1]
	}
	if dir != nil && dir.Kind != Dir && !dir.Incomplete {
		s.Outcome = Unreachable
	}
	switch {
	case name == "" || name == ".":
		return notStopped, nil, nil
	case name == "..":
		return s.enterParent(), nil, nil
	case r.isForbidden(s, name):
		return atForbidden, nil, nil
	}
	entry := dir.FindChild(name)
	if r.Load != nil && dir != nil && dir.Kind == Dir {
		entry, err = r.Load(dir, string(s.location), name)
		if err != nil {
			return notStopped, nil, err
		}
	}
	if entry == nil && dir != nil && r.FindEquivalent != nil {
		entry = r.FindEquivalent(dir, name)
		if entry != nil && r.isForbidden(s, entry.Name) {
			return atForbidden, nil, nil
		}
	}
	if entry != nil && entry.Kind == Link && !entry.Incomplete {
		return atLink, entry, nil
	}
	s.pushEntry(dir, entry, name)
	return notStopped, nil, nil
}

func (r Resolver) isForbidden(s *resolution, name string) bool {
	currentDir := unsafe.String(unsafe.SliceData(s.location), len(s.location))
	return r.IsForbidden != nil && len(currentDir) <= MaxPathBytes && r.IsForbidden(currentDir, name)
}

func (s *resolution) appendComponent(name string) {
	if len(s.location) > 0 {
		s.location = append(s.location, '/')
	}
	s.location = append(s.location, name...)
}

func (s *resolution) enterParent() stopReason {
	switch {
	case s.missing > 0:
		s.missing--
		if s.Outcome == Missing {
			s.Outcome = Unreachable
		}
	case len(s.stack) == 1:
		return aboveRoot
	default:
		s.stack = s.stack[:len(s.stack)-1]
	}
	s.location = s.location[:max(bytes.LastIndexByte(s.location, '/'), 0)]
	return notStopped
}

// pushEntry advances to name in dir. entry is nil if name does not exist.
func (s *resolution) pushEntry(dir, entry *Entry, name string) {
	if entry != nil {
		s.stack = append(s.stack, entry)
		s.appendComponent(entry.Name)
		return
	}
	if s.Outcome == Found {
		s.Outcome = Missing
		if dir != nil && dir.Incomplete {
			s.Outcome = Unknown
		}
	}
	s.missing++
	s.appendComponent(name)
}

// popComponent removes the next component. A trailing slash yields an empty component, which requires a directory.
func (s *resolution) popComponent() string {
	last := len(s.pending) - 1
	name, rest, more := strings.Cut(s.pending[last], "/")
	s.pending[last] = rest
	if !more {
		s.pending = s.pending[:last]
	}
	return name
}

func (s *resolution) followLink(hop Hop) {
	if len(s.Hops) == maxHops {
		s.Outcome = Loop
		return
	}
	s.Hops = append(s.Hops, hop)
	// Archive extractors and git's checkout truncate the target at a NUL.
	target, _, _ := strings.Cut(hop.Target, "\x00")
	switch {
	case target == "":
		s.Outcome = Unreachable
	case target[0] == '/':
		s.stopAt(Escapes, target)
	default:
		s.pending = append(s.pending, target)
	}
}

func (s *resolution) stopAt(outcome Outcome, path string) {
	slices.Reverse(s.pending)
	s.Outcome, s.Path = outcome, strings.Join(append([]string{path}, s.pending...), "/")
}
