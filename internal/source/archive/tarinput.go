package archive

import (
	"errors"
	"io"
	"math"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// tarInput converts the end of the stream to io.ErrUnexpectedEOF. archive/tar reports io.EOF for a stream
// that is truncated between members; with tarInput it reports io.EOF only after the two end-of-archive blocks.
type tarInput struct {
	io.Reader
	// offset counts the bytes consumed. The next member must start before offset passes maxOffset.
	offset, maxOffset int64
	// headerOffset is where the next header starts, and hasHeaderBytes is set if a nonzero byte was read past it.
	headerOffset   int64
	hasHeaderBytes bool
	// isAtEOF is set once Reader has returned io.EOF.
	isAtEOF bool
}

func (t *tarInput) Read(p []byte) (int, error) {
	if t.offset > t.maxOffset {
		return 0, errors.New("one member has over " + text.FormatSize(maxHeaderBytes) + " of headers")
	}
	if t.isAtEOF {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := t.Reader.Read(p)
	t.offset += int64(n)
	if t.offset > t.headerOffset && !t.hasHeaderBytes {
		t.hasHeaderBytes = !isZero(p[:n])
	}
	if errors.Is(err, io.EOF) {
		t.isAtEOF, err = true, io.ErrUnexpectedEOF
	}
	return n, err
}

// Seek lets archive/tar skip the content of members in a regular file. It supports only io.SeekCurrent.
// archive/tar reads the last skipped byte, and so detects truncation.
func (t *tarInput) Seek(distance int64, whence int) (int64, error) {
	file, ok := t.Reader.(*fileReader)
	if !ok || whence != io.SeekCurrent {
		return 0, errors.ErrUnsupported
	}
	distance = min(distance, math.MaxInt64/2-t.offset) // Prevents overflow; no file is that large.
	file.offset += distance
	t.offset += distance
	return t.offset, nil
}
