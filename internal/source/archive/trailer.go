package archive

import (
	"bytes"
	"errors"
	"io"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

const (
	// maxPaddingBytes limits the zeros after the end of an archive. tar pads its last record with zeros.
	maxPaddingBytes = 64 << 20
	// maxTrailerBytes bounds other data after the end of an archive, such as a signature or a newline.
	maxTrailerBytes = 64 << 10
)

// checkTrailer reads trailer to its end, which also makes a decompressor verify its checksum.
// It accepts zeros. It also accepts, with a warning, a short trailer in which no archiver would find members.
// It may run on the decompressor's goroutine.
func (l *lister) checkTrailer(trailer io.Reader) error {
	buffer := make([]byte, 8<<10)
	for paddingBytes := 0; paddingBytes <= maxPaddingBytes; {
		n, err := fullReader{trailer}.Read(buffer)
		paddingBytes += n
		isAtEOF := errors.Is(err, io.EOF)
		switch {
		case err != nil && !isAtEOF:
			return err
		case !isZero(buffer[:n]) && isAtEOF:
			return l.checkTrailingData(buffer[:n])
		case !isZero(buffer[:n]):
			rest, err := io.ReadAll(io.LimitReader(trailer, maxTrailerBytes+1))
			if err != nil {
				return err
			}
			return l.checkTrailingData(append(buffer[:n], rest...))
		case isAtEOF:
			return nil
		}
	}
	return errors.New("over " + text.FormatSize(maxPaddingBytes) + " of zeros follow the end of the archive")
}

func (l *lister) checkTrailingData(data []byte) error {
	if len(data) > maxTrailerBytes {
		return errors.New("over " + text.FormatSize(maxTrailerBytes) + " of data follow the end of the archive")
	}
	if containsArchive(data) {
		return errors.New("a second archive follows the end of the archive, and only some programs extract it")
	}
	l.hasTrailingData.Store(true)
	return nil
}

// containsArchive reports whether data has a supported format's magic number, or a tar header at a block boundary.
func containsArchive(data []byte) bool {
	for _, magic := range []string{localSignature, endSignature, gzipMagic, "1AY&SY", xzMagic, zstdMagic} {
		if bytes.Contains(data, []byte(magic)) {
			return true
		}
	}
	for ; len(data) >= blockSize; data = data[blockSize:] {
		if firstBlock(data).isTarHeader() {
			return true
		}
	}
	return false
}
