package manifest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

const (
	// maxLineBytes is enough for a path and a symlink target of the maximum length, with every byte escaped.
	maxLineBytes = 32 << 10
	// minEntryBytes is the length of the shortest line that describes an entry.
	minEntryBytes = 6
)

// SyntaxError reports a malformed manifest or checksum list.
type SyntaxError struct {
	File   string
	Line   int
	Reason error
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("%s: line %d: %v", e.File, e.Line, e.Reason) }
func (e *SyntaxError) Unwrap() error { return e.Reason }

// LineReader reads the lines of a manifest or a checksum list, within limits.
type LineReader struct {
	source *bufio.Reader
	name   string
	// Number is the number of the current line, which errors report.
	Number int
	// HasNewline is false for a last line without an LF.
	HasNewline bool
	// MaxEntries and Budget limit the size of a possibly infinite input.
	MaxEntries int64
	Budget     *model.Budget
}

// NewLineReader returns a reader whose errors start with name.
// The limits for a regular file scale with its size, since the tree may have been listed with any max-entries value.
func NewLineReader(source io.Reader, name string) *LineReader {
	maxEntries := int64(model.DefaultMaxRecords)
	if file, ok := source.(interface{ Stat() (fs.FileInfo, error) }); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			maxEntries = max(maxEntries, info.Size()/minEntryBytes)
		}
	}
	// The decoder reads only 4 KiB at a time, so it gets a buffered source.
	decoded := text.StripBOM(bufio.NewReaderSize(source, maxLineBytes))
	return &LineReader{
		source: bufio.NewReaderSize(decoded, maxLineBytes), name: name,
		MaxEntries: maxEntries, Budget: model.NewBudget(maxEntries),
	}
}

// ReadLine returns the next line without its LF, or io.EOF. The line is valid until the next call.
func (r *LineReader) ReadLine() ([]byte, error) {
	line, err := r.source.ReadSlice('\n')
	if len(line) > 0 {
		r.Number++
	}
	r.HasNewline = err == nil
	// Each line may be followed by a blank line.
	if int64(r.Number)/2 > r.MaxEntries {
		return nil, r.WrapLimitError(&model.LimitError{Excess: text.FormatCount(2*r.MaxEntries, "line", "lines")})
	}
	if limitErr := r.Budget.Consume(0, int64(len(line))); limitErr != nil {
		return nil, r.WrapLimitError(limitErr)
	}
	switch {
	case err == nil:
		return line[:len(line)-1], nil
	case errors.Is(err, bufio.ErrBufferFull):
		return nil, r.Errorf("the line is too long: over %d bytes", maxLineBytes)
	case errors.Is(err, io.EOF) && len(line) > 0:
		return line, nil
	}
	return nil, err
}

// Errorf returns a SyntaxError for the current line.
func (r *LineReader) Errorf(format string, args ...any) error {
	return &SyntaxError{File: r.name, Line: max(r.Number, 1), Reason: fmt.Errorf(format, args...)}
}

// WrapLimitError returns the SyntaxError for a *model.LimitError.
func (r *LineReader) WrapLimitError(limitErr error) error {
	return r.Errorf("the input %v; the limit for a regular file, unlike a pipe, scales with its size", limitErr)
}
