package model

import (
	"math"
	"slices"
)

const maxLargestFiles = 3

// Summarize counts the entries below e.
func (e *Entry) Summarize() Summary {
	var summary Summary
	for cursor := range e.All() {
		summary.Entries++
		switch cursor.Kind {
		case Dir:
			summary.Dirs++
		case Link:
			summary.Links++
		case File:
			addFile(&summary, cursor)
		}
	}
	return summary
}

func addFile(s *Summary, cursor *Cursor) {
	s.Files++
	s.Bytes = AddSizes(s.Bytes, cursor.Size)
	rank := len(s.Largest)
	for rank > 0 && s.Largest[rank-1].Size < cursor.Size {
		rank--
	}
	if rank < maxLargestFiles && cursor.Size > 0 {
		s.Largest = slices.Insert(s.Largest, rank, SizedPath{Path: cursor.Path(), Size: cursor.Size})
		s.Largest = s.Largest[:min(len(s.Largest), maxLargestFiles)]
	}
}

// CountDescendants returns the number of entries below e.
func (e *Entry) CountDescendants() int64 {
	count := int64(len(e.Children()))
	for _, child := range e.Children() {
		if child.Kind == Dir {
			count += child.CountDescendants()
		}
	}
	return count
}

// AddSizes returns a+b, saturating at math.MaxInt64, which the sizes of a few sparse files can reach. a and b must not be
// negative.
func AddSizes(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }
