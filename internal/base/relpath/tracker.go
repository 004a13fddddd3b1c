package relpath

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// Lister returns the names in the directory dir, or nil if dir is not a directory or cannot be listed.
type Lister = func(dir string) []string

// Tracker matches Globs and records which of them matched, so that a mistyped pattern fails closed.
// It is safe for concurrent use.
type Tracker struct {
	flag           string
	globs          Globs
	matched        []atomic.Bool
	unmatchedCount atomic.Int64

	mutex sync.Mutex
	// skippedDirs lists the directories that the scan did not enter.
	skippedDirs []string
}

// NewTracker returns a Tracker for globs. flag is the option name for messages, such as "--exclude".
func NewTracker(flag string, globs Globs) *Tracker {
	t := &Tracker{flag: flag, globs: globs, matched: make([]atomic.Bool, len(globs))}
	t.unmatchedCount.Store(int64(len(globs)))
	return t
}

// Match reports whether a pattern matches the entry name in dir, and records each matching pattern. It is a Filter.
func (t *Tracker) Match(dir, name string, isDir bool) bool {
	if !t.globs.Match(dir, name, isDir) {
		return false
	}
	t.RecordEntry(dir, name, isDir)
	if isDir {
		t.RecordSkippedDir(dir, name)
	}
	return true
}

// RecordSkippedDir makes FindUnmatched search the directory name in dir, which the scan does not enter.
func (t *Tracker) RecordSkippedDir(dir, name string) {
	if t.AllMatched() {
		return
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.skippedDirs = append(t.skippedDirs, strings.Clone(Join(dir, name)))
}

// RecordPath records each pattern that matches the entry at path or one of its parents.
func (t *Tracker) RecordPath(path string, isDir bool) {
	for path != "" && !t.AllMatched() {
		dir, name := Split(path)
		t.RecordEntry(dir, name, isDir)
		path, isDir = dir, true
	}
}

// AllMatched reports whether each pattern has matched an entry.
func (t *Tracker) AllMatched() bool { return t.unmatchedCount.Load() == 0 }

// ListPendingPatterns returns the patterns that have matched no entry yet.
func (t *Tracker) ListPendingPatterns() (pending Globs) {
	for index, pattern := range t.globs {
		if !t.matched[index].Load() {
			pending = append(pending, pattern)
		}
	}
	return pending
}

// RecordEntry records each pattern that matches the entry name in dir.
func (t *Tracker) RecordEntry(dir, name string, isDir bool) {
	if t.AllMatched() {
		return
	}
	for index := range t.globs {
		if !t.matched[index].Load() && t.globs[index:index+1].Match(dir, name, isDir) {
			t.markMatched(index)
		}
	}
}

func (t *Tracker) markMatched(index int) {
	if !t.matched[index].Swap(true) {
		t.unmatchedCount.Add(-1)
	}
}

// Unmatched describes a pattern that matches nothing.
type Unmatched struct{ Pattern, Message, Hint string }

// FindUnmatched returns the patterns that matched nothing. Call it after the scan.
// It uses list to search the skipped directories, and to find a similar path for each hint.
func (t *Tracker) FindUnmatched(list Lister) (unmatched []Unmatched) {
	if t.AllMatched() {
		return nil
	}
	list = memoizeLister(list)
	slices.Sort(t.skippedDirs)
	for _, dir := range slices.Compact(t.skippedDirs) {
		t.searchSkippedDir(dir, list)
	}
	for index, pattern := range t.ListPendingPatterns() {
		hint := ""
		if index < maxSuggestions {
			hint = SuggestCorrection(pattern, list)
		}
		if t.flag == "--exclude" {
			hint += "use --ignore for files that need not exist, or pass --allow-unmatched"
		} else {
			hint += "if it need not match, pass --allow-unmatched"
		}
		unmatched = append(unmatched, Unmatched{pattern, t.flag + " " + text.QuoteShell(pattern) + " matches nothing", hint})
	}
	return unmatched
}

// searchSkippedDir records the matches below dir. If dir cannot be listed, a pattern that is anchored below dir counts as
// matched, because another pattern already selects all of dir.
func (t *Tracker) searchSkippedDir(dir string, list Lister) {
	if len(list(dir)) > 0 {
		t.searchDir(dir, list)
		return
	}
	for index, pattern := range t.globs {
		if IsWithin(findLiteralPrefix(pattern), dir) {
			t.markMatched(index)
		}
	}
}

func (t *Tracker) searchDir(dir string, list Lister) {
	for _, name := range list(dir) {
		if path := Join(dir, name); t.ListPendingPatterns().MayCover(path) {
			t.RecordEntry(dir, name, len(list(path)) > 0)
			t.searchDir(path, list)
		}
	}
}

// memoizeLister caches the results of list, sorted and unique.
func memoizeLister(list Lister) Lister {
	cache := map[string][]string{}
	return func(dir string) []string {
		names, found := cache[dir]
		if !found {
			names = slices.Compact(slices.Sorted(slices.Values(list(dir))))
			cache[dir] = names
		}
		return names
	}
}
