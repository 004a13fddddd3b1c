package ignore

import (
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// literalPosition specifies where a pattern's literal text must occur in a matching subject.
type literalPosition uint8

const (
	atStart literalPosition = iota
	atEnd
	anywhere
)

// literal is text that every match of a pattern contains: in the path if anchored, otherwise in the last component.
type literal struct {
	text     string
	position literalPosition
	anchored bool
}

// literalShape is a literal without its bytes. It determines which substrings of a path are looked up.
type literalShape struct {
	length   int
	position literalPosition
	anchored bool
}

// patternIndex contains the patterns of one file. Each is indexed by its least common literal,
// so that a path is tested against only a few patterns.
type patternIndex struct {
	patterns  []pattern
	byLiteral map[literal][]int
	shapes    []literalShape
}

func newPatternIndex(patterns []pattern) *patternIndex {
	x := &patternIndex{patterns: patterns, byLiteral: make(map[literal][]int, len(patterns))}
	literals, counts := make([][]literal, len(patterns)), make(map[literal]int, len(patterns))
	for index, p := range patterns {
		literals[index] = p.listLiterals()
		for _, candidate := range literals[index] {
			counts[candidate]++
		}
	}
	for index, candidates := range literals {
		var key literal // The empty prefix matches every subject.
		for _, candidate := range candidates {
			if key.text == "" || counts[candidate] < counts[key] {
				key = candidate
			}
		}
		x.byLiteral[key] = append(x.byLiteral[key], index)
		if shape := (literalShape{len(key.text), key.position, key.anchored}); !slices.Contains(x.shapes, shape) {
			x.shapes = append(x.shapes, shape)
		}
	}
	return x
}

// listLiterals returns the non-empty runs of literal characters in p.glob.
func (p pattern) listLiterals() (literals []literal) {
	var run []byte
	position, inClass := atStart, false
	endRun := func() {
		text := string(run)
		if position != atStart {
			text = strings.TrimPrefix(text, "/") // "**/a" also matches "a".
		}
		if text != "" {
			literals = append(literals, literal{text, position, p.anchored})
		}
		run, position = run[:0], anywhere
	}
	for i := 0; i < len(p.glob); i++ {
		b := p.glob[i]
		switch {
		case b == '\\':
			if i++; !inClass {
				run = append(run, p.glob[i])
			}
		case inClass:
			inClass = b != ']'
		case b == '*' || b == '?' || b == '[':
			inClass = b == '['
			endRun()
		default:
			run = append(run, b)
		}
	}
	if position != atStart {
		position = atEnd
	}
	endRun()
	return literals
}

// matchPath finds the last pattern that matches path, which is relative to the file's directory.
func (x *patternIndex) matchPath(path string, isDir bool) (ignored, found bool) {
	path = bytesToRunes(path)
	_, name := relpath.Split(path)
	last := -1
	for _, shape := range x.shapes {
		subject := name
		if shape.anchored {
			subject = path
		}
		firstOffset, lastOffset := 0, len(subject)-shape.length
		switch shape.position {
		case atStart:
			lastOffset = min(lastOffset, 0)
		case atEnd:
			firstOffset = max(lastOffset, 0)
		case anywhere:
		}
		for offset := firstOffset; offset <= lastOffset; offset++ {
			key := literal{subject[offset : offset+shape.length], shape.position, shape.anchored}
			for _, index := range slices.Backward(x.byLiteral[key]) {
				if index <= last {
					break
				} else if x.patterns[index].matches(path, name, isDir) {
					last = index
				}
			}
		}
	}
	return last >= 0 && !x.patterns[last].negated, last >= 0
}
