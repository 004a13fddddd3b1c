package archive

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// maxWindowByDepth limits the decompression window size at each nesting depth. 128 MiB is zstd's default
// limit, and covers every preset of xz and zstd. The lower limits keep the sum over all depths under 1 GiB.
var maxWindowByDepth = [MaxNestingDepth + 2]uint32{128 << 20, 128 << 20, 32 << 20, 8 << 20, 8 << 20, 8 << 20}

// maxZipWindow limits the window size of a zstd member of a zip, in bytes. It is sufficient for compression levels up to 20.
const maxZipWindow = 32 << 20

// decoders contains the decompressors of one nesting depth, so that consecutive archives reuse their windows.
type decoders struct {
	maxWindow uint32
	gzip      gzip.Reader
	xz        *xz.Reader
	zstd      *zstd.Decoder
	// zipZstd decompresses zip members.
	zipZstd *decoders
}

func newDecoders(maxWindow uint32) *decoders { return &decoders{maxWindow: maxWindow} }

// trailerChecker consumes the bytes that follow the last compressed stream, and rejects them or returns nil.
type trailerChecker func(trailer io.Reader) error

// decompressorFactory returns a reader of the concatenated streams in input.
type decompressorFactory func(d *decoders, input *bufio.Reader, checkTrailer trailerChecker) (io.Reader, error)

// wrapError adds the cause and a workaround to a decompressor's error.
func (d *decoders) wrapError(compression string, err error) error {
	switch {
	case errors.Is(err, xz.ErrBuf):
		return io.ErrUnexpectedEOF
	case errors.Is(err, xz.ErrOptions):
		return errors.New("the xz stream uses an unsupported filter, such as ARM64 or RISC-V; " + formatPipeHint("xz -dc FILE"))
	case isWindowError(err):
		command := "xz -dc FILE"
		if compression == "zstd" {
			command = "zstd -dc --long=31 FILE"
		}
		return fmt.Errorf("the %s window is over the limit of %s; %s",
			compression, text.FormatSize(int64(d.maxWindow)), formatPipeHint(command))
	}
	return err
}

// isUnsupportedStream reports whether err indicates a valid stream that this package cannot decompress.
func isUnsupportedStream(err error) bool { return isWindowError(err) || errors.Is(err, xz.ErrOptions) }

func isWindowError(err error) bool {
	return errors.Is(err, xz.ErrMemlimit) || errors.Is(err, zstd.ErrWindowSizeExceeded) ||
		errors.Is(err, zstd.ErrDecoderSizeExceeded)
}

// finishStreams returns io.EOF if checkTrailer accepts trailer.
func finishStreams(trailer io.Reader, checkTrailer trailerChecker) error {
	if err := checkTrailer(trailer); err != nil {
		return err
	}
	return io.EOF
}

// readerFunc adapts a function to io.Reader.
type readerFunc func(buffer []byte) (int, error)

func (f readerFunc) Read(buffer []byte) (int, error) { return f(buffer) }

func (d *decoders) newXzReader(input *bufio.Reader, _ trailerChecker) (_ io.Reader, err error) {
	if d.xz == nil {
		d.xz, err = xz.NewReader(input, d.maxWindow)
		return d.xz, err
	}
	return d.xz, d.xz.Reset(input)
}

// newGzipReader decodes one member at a time, because gzip.Reader reports a short trailer as a truncated header.
func (d *decoders) newGzipReader(input *bufio.Reader, checkTrailer trailerChecker) (io.Reader, error) {
	isMemberOpen := false
	return readerFunc(func(buffer []byte) (int, error) {
		if !isMemberOpen {
			if next, err := input.Peek(1); err != nil {
				return 0, err
			} else if next[0] != gzipMagic[0] {
				return 0, finishStreams(input, checkTrailer)
			}
			if err := d.gzip.Reset(input); err != nil {
				return 0, err
			}
			d.gzip.Multistream(false)
		}
		n, err := d.gzip.Read(buffer)
		if isMemberOpen = !errors.Is(err, io.EOF); !isMemberOpen {
			err = nil
		}
		return n, err
	}), nil
}

func (*decoders) newBzip2Reader(input *bufio.Reader, checkTrailer trailerChecker) (io.Reader, error) {
	decoder := bzip2.NewReader(&bzip2Input{Reader: input})
	return readerFunc(func(buffer []byte) (int, error) {
		n, err := decoder.Read(buffer)
		if errors.Is(err, io.EOF) {
			err = finishStreams(input, checkTrailer)
		}
		return n, err
	}), nil
}

// bzip2Input returns EOF after the last bzip2 stream, because compress/bzip2 rejects any trailer.
type bzip2Input struct {
	*bufio.Reader
	// lastBytes contains the last 4 bytes read, and earlierBytes the preceding 8 bytes.
	earlierBytes uint64
	lastBytes    uint32
}

func (b *bzip2Input) ReadByte() (byte, error) {
	// A stream ends with this 48-bit marker, a 32-bit checksum, and padding to a byte boundary.
	const endMarker, markerMask = 0x177245385090, 1<<48 - 1
	for paddingBits := range 8 {
		if b.earlierBytes>>paddingBits&markerMask == endMarker {
			if next, err := b.Peek(1); err == nil && next[0] != bzip2Magic[0] {
				return 0, io.EOF
			}
		}
	}
	next, err := b.Reader.ReadByte()
	b.earlierBytes, b.lastBytes = b.earlierBytes<<8|uint64(b.lastBytes>>24), b.lastBytes<<8|uint32(next)
	return next, err
}

// resetZstd resets the zstd decoder to read from input.
func (d *decoders) resetZstd(input io.Reader) (err error) {
	if d.zstd != nil {
		return d.zstd.Reset(input)
	}
	// With a concurrency of 1 the decoder starts no goroutine and needs no Close.
	// In low-memory mode the decoder would copy the entire window after each megabyte.
	d.zstd, err = zstd.NewReader(input, zstd.WithDecoderConcurrency(1),
		zstd.WithDecoderMaxWindow(uint64(d.maxWindow)), zstd.WithDecoderLowmem(false))
	return err
}

// newZstdReader appends 4 zeros to input. The decoder reads a 4-byte magic number after each frame, so the end
// of the last complete frame is then always ErrMagicMismatch, whatever the length of the trailer.
func (d *decoders) newZstdReader(input *bufio.Reader, checkTrailer trailerChecker) (io.Reader, error) {
	const magicSize = 4
	sentinel := bytes.NewReader(make([]byte, magicSize))
	padded := io.MultiReader(input, sentinel)
	var lastBytes []byte
	err := d.resetZstd(readerFunc(func(buffer []byte) (int, error) {
		n, err := padded.Read(buffer)
		lastBytes = append(lastBytes, buffer[max(0, n-magicSize):n]...)
		lastBytes = append(lastBytes[:0], lastBytes[max(0, len(lastBytes)-magicSize):]...)
		return n, err
	}))
	var finalErr error
	return readerFunc(func(buffer []byte) (n int, _ error) {
		if finalErr != nil {
			return 0, finalErr
		}
		switch n, finalErr = d.zstd.Read(buffer); {
		case errors.Is(finalErr, zstd.ErrMagicMismatch) && lastBytes[0] != zstdMagic[0]:
			finalErr = finishStreams(io.MultiReader(bytes.NewReader(lastBytes), input), checkTrailer)
		case finalErr != nil && sentinel.Len() < magicSize:
			finalErr = io.ErrUnexpectedEOF
		}
		return n, finalErr
	}), err
}

// fullReader fills each buffer, so that fewer buffers pass between goroutines. On a pipe, filling would add latency.
type fullReader struct{ io.Reader }

func (f fullReader) Read(buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var count int
		count, err = f.Reader.Read(buffer[n:])
		n += count
	}
	return n, err
}
