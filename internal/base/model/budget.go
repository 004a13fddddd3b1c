package model

import (
	"math"
	"sync/atomic"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// The default entry limits. The limit for git sources and archives is lower, since a few bytes of such input can describe
// millions of entries.
const (
	DefaultMaxEntries = 10_000_000
	DefaultMaxRecords = 2_000_000
)

// The number of bytes that a Budget allows per entry, and the minimum total limits in bytes.
const (
	nameBytesPerEntry, minNameBytes = 32, 256 << 20
	pathBytesPerEntry, minPathBytes = 256, 512 << 20
)

// LimitError reports that a source exceeds max-entries, or a limit that scales with it.
type LimitError struct {
	// Excess names the limit, as in "10 entries" or "256 MiB of names and link targets".
	Excess string
}

func (e *LimitError) Error() string { return "contains over " + e.Excess }

// NewEntryLimitError returns the error for a source that has more than limit entries.
func NewEntryLimitError(limit int64) *LimitError {
	return &LimitError{text.FormatCount(limit, "entry", "entries")}
}

// Budget limits the sizes that an entry limit does not bound: the bytes of names and symlink targets, which use memory,
// and the bytes of full paths, which increase run time and output size. It is safe for concurrent use.
type Budget struct {
	maxNames, maxPaths int64
	names, paths       atomic.Int64
}

// NewBudget returns the budget for a limit of maxEntries entries.
func NewBudget(maxEntries int64) *Budget {
	maxEntries = min(maxEntries, math.MaxInt64/pathBytesPerEntry)
	return &Budget{
		maxNames: max(minNameBytes, maxEntries*nameBytesPerEntry),
		maxPaths: max(minPathBytes, maxEntries*pathBytesPerEntry),
	}
}

// Consume adds nameBytes and pathBytes to their totals, and returns a *LimitError if either total exceeds its limit.
func (b *Budget) Consume(nameBytes, pathBytes int64) error {
	switch {
	case addBytes(&b.names, nameBytes) > b.maxNames:
		return &LimitError{text.FormatSize(b.maxNames) + " of names and link targets"}
	case addBytes(&b.paths, pathBytes) > b.maxPaths:
		return &LimitError{text.FormatSize(b.maxPaths) + " of paths"}
	}
	return nil
}

// addBytes adds bytes to total, and avoids the atomic write if bytes is 0.
func addBytes(total *atomic.Int64, bytes int64) int64 {
	if bytes == 0 {
		return total.Load()
	}
	return total.Add(bytes)
}

// GetRemainingNameBytes returns the number of bytes that remain in the budget for names.
func (b *Budget) GetRemainingNameBytes() int64 { return b.maxNames - b.names.Load() }

// ComputeRequiredMaxEntries returns a max-entries value whose entry limit and Budget suffice for the tree e.
func (e *Entry) ComputeRequiredMaxEntries() int64 {
	var entries, names, paths int64
	for cursor := range e.All() {
		entries++
		names += int64(len(cursor.Name) + len(cursor.Target()))
		paths += int64(len(cursor.path))
	}
	return max(entries, names/nameBytesPerEntry, paths/pathBytesPerEntry)
}

// NewTruncatedTree returns the tree of a source that stopped at a limit. It is empty, since the entries read until then
// are not deterministic.
func (e *LimitError) NewTruncatedTree() *Tree {
	return &Tree{Root: &Entry{Kind: Dir, Incomplete: true}, Limit: e}
}
