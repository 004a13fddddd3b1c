package patch

import (
	"bufio"
	"bytes"
	"fmt"
	"strconv"
	"unicode/utf8"
)

const contextLines = 3

// writeHunks writes edits in the unified format, and reports whether the lines that it wrote are valid UTF-8.
func writeHunks(out *bufio.Writer, from, to []byte, edits []edit) (isUTF8 bool, err error) {
	isUTF8 = true
	// linesBefore is the line count of from[:counted]. growth is the net number of lines that the previous hunks added.
	counted, linesBefore, growth := 0, 0, 0
	for len(edits) > 0 {
		size := 1
		for size < len(edits) && countLines(from[edits[size-1].fromEnd:edits[size].fromStart]) <= 2*contextLines {
			size++
		}
		first, last := edits[0], edits[size-1]
		start, end := addContext(from, first.fromStart, last.fromEnd)
		linesBefore += countLines(from[counted:start])
		fromCount := countLines(from[start:end])
		toCount := fromCount - countLines(from[first.fromStart:last.fromEnd]) + countLines(to[first.toStart:last.toEnd])
		fmt.Fprintf(out, "@@ -%s +%s @@\n", formatLineRange(linesBefore, fromCount), formatLineRange(linesBefore+growth, toCount))
		counted, growth = start, growth+toCount-fromCount
		isUTF8 = isUTF8 && utf8.Valid(from[start:end]) && utf8.Valid(to[first.toStart:last.toEnd])

		for _, e := range edits[:size] {
			writeLines(out, ' ', from[start:e.fromStart])
			writeLines(out, '-', from[e.fromStart:e.fromEnd])
			writeLines(out, '+', to[e.toStart:e.toEnd])
			start = e.fromEnd
		}
		writeLines(out, ' ', from[start:end])
		edits = edits[size:]
	}
	_, err = out.Write(nil) // An empty Write returns the error of any earlier write.
	return isUTF8, err
}

// addContext extends the complete lines text[start:end] by contextLines on each side, and returns the new offsets.
func addContext(text []byte, start, end int) (int, int) {
	for range contextLines {
		start = bytes.LastIndexByte(text[:max(start-1, 0)], '\n') + 1
		line, _, _ := bytes.Cut(text[end:], newline)
		end = min(end+len(line)+1, len(text))
	}
	return start, end
}

func formatLineRange(linesBefore, count int) string {
	switch count {
	case 0:
		return strconv.Itoa(linesBefore) + ",0"
	case 1:
		return strconv.Itoa(linesBefore + 1)
	}
	return strconv.Itoa(linesBefore+1) + "," + strconv.Itoa(count)
}

func writeLines(out *bufio.Writer, prefix byte, text []byte) {
	for line := range bytes.Lines(text) {
		if out.WriteByte(prefix) != nil {
			return
		}
		_, _ = out.Write(line)
	}
	if !isLineStart(text, len(text)) {
		_, _ = out.WriteString("\n\\ No newline at end of file\n")
	}
}
