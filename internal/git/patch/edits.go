package patch

import (
	"bytes"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

const (
	// maxComparedLines limits the memory and the time for one file. A longer changed range becomes a single edit.
	maxComparedLines = 500_000
	// The diff library stops after about searchDepth changed lines, which keeps its time linear, and reports the remaining
	// lines as one replacement. That remainder is searched again, up to maxSearches times.
	searchDepth = 100
	maxSearches = 32
)

var newline = []byte{'\n'}

// edit replaces the complete lines from[fromStart:fromEnd] by to[toStart:toEnd].
type edit struct{ fromStart, fromEnd, toStart, toEnd int }

// findEdits returns, in order, the edits that transform the old text into the new text.
func findEdits(from, to []byte) []edit {
	changed := findChangedRange(from, to)
	from, to = from[changed.fromStart:changed.fromEnd], to[changed.toStart:changed.toEnd]
	if len(from) == 0 || len(to) == 0 || countLines(from)+countLines(to) > maxComparedLines {
		return []edit{changed}
	}
	fromLines, fromOffsets := splitLines(from, changed.fromStart)
	toLines, toOffsets := splitLines(to, changed.toStart)
	var edits []edit
	for _, d := range diffLines(fromLines, toLines, maxSearches) {
		edits = append(edits,
			edit{fromOffsets[d.Start], fromOffsets[d.End], toOffsets[d.ReplStart], toOffsets[d.ReplEnd]})
	}
	return edits
}

// findChangedRange returns the single edit that excludes the common leading and trailing lines.
func findChangedRange(from, to []byte) edit {
	shorter := min(len(from), len(to))
	head, tail := 0, 0
	for head < shorter && from[head] == to[head] {
		head++
	}
	head = bytes.LastIndexByte(from[:head], '\n') + 1
	for head+tail < shorter && from[len(from)-1-tail] == to[len(to)-1-tail] {
		tail++
	}
	if !isLineStart(from, len(from)-tail) || !isLineStart(to, len(to)-tail) {
		_, completeLines, _ := bytes.Cut(from[len(from)-tail:], newline)
		tail = len(completeLines)
	}
	return edit{head, len(from) - tail, head, len(to) - tail}
}

func isLineStart(text []byte, offset int) bool { return offset == 0 || text[offset-1] == '\n' }

func countLines(text []byte) int {
	count := bytes.Count(text, newline)
	if !isLineStart(text, len(text)) {
		count++
	}
	return count
}

// splitLines returns the lines of text, which begins at the offset start, and the offsets of each line and of the end.
func splitLines(text []byte, start int) (lines []string, offsets []int) {
	count := countLines(text)
	lines = slices.AppendSeq(make([]string, 0, count), strings.Lines(string(text)))
	offsets = append(make([]int, 0, count+1), start)
	for i, line := range lines {
		offsets = append(offsets, offsets[i]+len(line))
	}
	return lines, offsets
}

func diffLines(from, to []string, remainingSearches int) (diffs []lcs.Diff) {
	found := lcs.DiffLines(from, to)
	if !isValidDiff(from, to, found) {
		return []lcs.Diff{{End: len(from), ReplEnd: len(to)}}
	}
	for _, d := range found {
		removed, added := from[d.Start:d.End], to[d.ReplStart:d.ReplEnd]
		size := len(removed) + len(added)
		if remainingSearches == 1 || len(removed) == 0 || len(added) == 0 || size <= searchDepth || size == len(from)+len(to) {
			diffs = append(diffs, d)
			continue
		}
		for _, inner := range diffLines(removed, added, remainingSearches-1) {
			diffs = append(diffs, lcs.Diff{
				Start: d.Start + inner.Start, End: d.Start + inner.End,
				ReplStart: d.ReplStart + inner.ReplStart, ReplEnd: d.ReplStart + inner.ReplEnd,
			})
		}
	}
	return diffs
}

// isValidDiff verifies that the lines outside diffs are equal. An incorrect diff could apply cleanly and produce wrong content.
func isValidDiff(from, to []string, diffs []lcs.Diff) bool {
	var last lcs.Diff
	for _, d := range diffs {
		ordered := slices.IsSorted([]int{last.End, d.Start, d.End, len(from)}) &&
			slices.IsSorted([]int{last.ReplEnd, d.ReplStart, d.ReplEnd, len(to)})
		if !ordered || !slices.Equal(from[last.End:d.Start], to[last.ReplEnd:d.ReplStart]) {
			return false
		}
		last = d
	}
	return slices.Equal(from[last.End:], to[last.ReplEnd:])
}
