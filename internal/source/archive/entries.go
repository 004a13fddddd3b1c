package archive

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

// insertedMember is the result of adding a member to the tree.
type insertedMember struct {
	entry *model.Entry
	// linkedEntry is set for a hard link.
	linkedEntry *model.Entry
	// isReplacement is set if an earlier member had the same path.
	isReplacement bool
	// isRedundant is set if the member repeats an existing link.
	isRedundant bool
}

// insertEntry adds the entry for h at path, or returns the reason why extracting h would be unsafe.
func (l *lister) insertEntry(h *header, path string, isInside bool) (member insertedMember, unsafeReason string) {
	switch {
	case !isInside:
		return member, "its name is absolute or has a .. component, so it would be written outside the extraction directory"
	case path == "" && h.kind == model.Dir:
		l.rootMtime = clampToUnixNano(h.mtime)
		return member, ""
	case path == "":
		return member, "it would replace the extraction directory"
	}
	var linkedEntry *model.Entry
	if h.isHardLink {
		linkedPath, isTargetInside := l.resolveName(h.target)
		linkedEntry = l.builder.Lookup(linkedPath)
		if !isTargetInside || linkedEntry == nil || linkedEntry.Kind == model.Dir {
			return member, "is a hard link to " + quoteMemberName(h.target) + ", which is not an earlier file of the archive"
		}
		h.kind, h.mode, h.size, h.target = linkedEntry.Kind, linkedEntry.Mode, linkedEntry.Size, linkedEntry.Target()
	}
	entry, existed, err := l.builder.Add(path, h.kind)
	switch {
	case err != nil:
		return member, err.Error() + " of the same archive"
	case entry == nil:
		return member, ""
	case existed && l.isRedundantLink(entry, linkedEntry, h):
		return insertedMember{isRedundant: true}, ""
	case existed && (entry.Kind == model.Link || h.kind == model.Link || h.isHardLink || l.firstLink[entry] != nil):
		return member, "two members have this name, and one of them is a link"
	case existed && entry.Kind != h.kind:
		return member, "two members have this name, a " + entry.Kind.String() + " and a " + h.kind.String()
	case h.isHardLink:
		first := cmp.Or(l.firstLink[linkedEntry], linkedEntry)
		l.firstLink[entry], l.firstLink[linkedEntry] = first, first
	}
	l.setMetadata(entry, h, existed && !l.isExcluded(path, entry.IsDir()))
	return insertedMember{entry: entry, linkedEntry: linkedEntry, isReplacement: existed}, ""
}

// isRedundantLink reports whether extracting h over entry would not change it.
// tar writes such members when a name occurs twice in its arguments, and when it appends to an archive.
func (l *lister) isRedundantLink(entry, linkedEntry *model.Entry, h *header) bool {
	if entry.Kind == model.Link && h.kind == model.Link {
		return !entry.Incomplete && entry.Target() == h.target
	}
	return h.isHardLink &&
		(entry == linkedEntry || l.firstLink[entry] != nil && l.firstLink[entry] == l.firstLink[linkedEntry])
}

func (l *lister) setMetadata(entry *model.Entry, h *header, isOverwrite bool) {
	entry.Mode, entry.Stamp.Mtime, entry.Stamp.Ctime = h.mode, clampToUnixNano(h.mtime), 0
	switch h.kind {
	case model.Link:
		entry.Size = int64(len(h.target))
		entry.Incomplete = entry.Size > model.MaxPathBytes
		if !entry.Incomplete {
			entry.SetTarget(strings.Clone(h.target)) // h.target may be a substring of a much larger header.
		}
	case model.File:
		if h.isModeMissing {
			entry.Stamp.Ctime = missingModeCtime
		}
		size, overwrittenSize := h.size, entry.Size
		if overwrittenSize > l.MaxFileSize { // A smaller duplicate must not mask a file that exceeds MaxFileSize.
			size, overwrittenSize = max(size, overwrittenSize), min(size, overwrittenSize)
		}
		entry.Size = size
		if isOverwrite {
			l.result.Overwritten = model.AddSizes(l.result.Overwritten, overwrittenSize)
		}
	}
}

// clampToUnixNano returns mtime in Unix nanoseconds, clamped to the range of an int64.
func clampToUnixNano(mtime time.Time) int64 {
	const maxSeconds = math.MaxInt64/int64(time.Second) - 1
	return min(max(mtime.Unix(), -maxSeconds), maxSeconds)*int64(time.Second) + int64(mtime.Nanosecond())
}
