package exportfile

import (
	"archive/tar"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/snapfreeze/snapfreeze/internal/base/stream"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/tree"
)

const (
	// maxWindow is zstd's default limit on the window size, in bytes.
	maxWindow = 128 << 20
	// The pinned digest bounds the size of the members that the caller reads. All other decompressed data
	// is bounded by minSkipBytes plus skipBytesPerInputByte times the compressed size.
	minSkipBytes, skipBytesPerInputByte = 2 << 30, 1000
)

var errNotExport = errors.New("the input is not an export: expected a .tar.zst whose first member is " + headerName)

// Kind is the type of a member.
type Kind uint8

// The kinds of member.
const (
	Manifest Kind = iota + 1
	TaskFile
	Content
)

// Member describes one member of an export.
type Member struct {
	Kind Kind
	Size int64
	// Digest identifies the snapshot of a Manifest or TaskFile member. Prefix identifies the hash of a Content member.
	Digest tree.Digest
	Prefix []byte
}

// Reader reads the members of an export sequentially.
type Reader struct {
	cancel func()
	// compressed and decompressed are each filled by a goroutine.
	compressed, decompressed io.ReadCloser
	members                  *tar.Reader

	inputBytes   atomic.Int64
	skippedBytes int64
	previous     Member
}

// readerFunc adapts a function to io.Reader.
type readerFunc func(buffer []byte) (int, error)

func (f readerFunc) Read(buffer []byte) (int, error) { return f(buffer) }

// NewReader reads the header of the export in input. On success the caller must call Close.
func NewReader(ctx context.Context, input io.Reader) (*Reader, error) {
	ctx, cancel := context.WithCancel(ctx)
	r := &Reader{cancel: cancel, compressed: stream.ReadAhead(ctx, input)}
	// With a concurrency of 1 the decoder starts no goroutine and needs no Close.
	decoder, err := zstd.NewReader(readerFunc(func(buffer []byte) (int, error) {
		n, err := r.compressed.Read(buffer)
		r.inputBytes.Add(int64(n))
		return n, err
	}), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderLowmem(false))
	if err != nil {
		cancel()
		return nil, errors.Join(err, r.compressed.Close())
	}
	r.decompressed = stream.ReadAhead(ctx, decoder)
	r.members = tar.NewReader(readerFunc(r.readDecompressedBytes))
	if err := r.readHeader(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close stops reading the input.
func (r *Reader) Close() {
	r.cancel()
	_, _ = r.decompressed.Close(), r.compressed.Close() // These Close calls cannot fail.
}

// readDecompressedBytes reads decompressed data, and counts it as skipped; Read subtracts the bytes that the caller consumes.
func (r *Reader) readDecompressedBytes(buffer []byte) (int, error) {
	if (r.skippedBytes-minSkipBytes)/skipBytesPerInputByte > r.inputBytes.Load() {
		return 0, fmt.Errorf("the data that is not imported expands to over %s plus %d times the export's size; "+
			"export only the required names", text.FormatSize(minSkipBytes), skipBytesPerInputByte)
	}
	n, err := r.decompressed.Read(buffer)
	r.skippedBytes += int64(n)
	return n, err
}

func (r *Reader) readHeader() error {
	header, err := r.members.Next()
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, zstd.ErrMagicMismatch), errors.Is(err, tar.ErrHeader):
		return errNotExport
	case err != nil:
		return wrapReadError(err)
	case header.Name != headerName || header.Size > int64(2*len(headerText)):
		return errNotExport
	}
	actual, err := io.ReadAll(r)
	if err == nil && string(actual) != headerText {
		return fmt.Errorf("unsupported export version %q, expected %q", actual, headerText)
	}
	return err
}

func wrapReadError(err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("read the export: the input is truncated")
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("read the export: the zstd window is over the limit of %s", text.FormatSize(maxWindow))
	}
	return fmt.Errorf("read the export: %w", err)
}

// Read reads the current member.
func (r *Reader) Read(buffer []byte) (int, error) {
	n, err := r.members.Read(buffer)
	r.skippedBytes -= int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		err = wrapReadError(err)
	}
	return n, err
}

// Next advances to the next member. After the last member it verifies the stream's checksum, and returns io.EOF.
func (r *Reader) Next() (Member, error) {
	header, err := r.members.Next()
	if errors.Is(err, io.EOF) {
		if _, err := io.Copy(io.Discard, readerFunc(r.readDecompressedBytes)); err != nil {
			return Member{}, wrapReadError(err)
		}
		return Member{}, io.EOF
	} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
		return Member{}, wrapReadError(err)
	}
	member, err := parseMember(header, r.previous)
	if err != nil {
		return Member{}, fmt.Errorf("read the export: member %.100q: %w", header.Name, err)
	}
	r.previous = member
	return member, nil
}

func parseMember(header *tar.Header, previous Member) (Member, error) {
	if header.Typeflag != tar.TypeReg {
		return Member{}, fmt.Errorf("the type is %q, expected a regular file", header.Typeflag)
	}
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return Member{}, errors.New("sparse members are not supported")
		}
	}
	member := Member{Size: header.Size}
	if prefix, err := hex.DecodeString(header.Name); err == nil && len(prefix) > 0 && len(prefix) <= len(tree.Sum{}) {
		member.Kind, member.Prefix = Content, prefix
		return member, nil
	}
	stem, _, _ := strings.Cut(header.Name, ".")
	member.Digest, _ = tree.ParseDigest(strings.Replace(stem, "-", ":", 1)) // An invalid digest matches neither case.
	maxSize := int64(MaxManifestBytes)
	switch {
	case member.Digest.Algorithm != "" && header.Name == formatMemberName(member.Digest, manifestSuffix):
		member.Kind = Manifest
		if previous.Kind == Content {
			return Member{}, errors.New("a manifest must precede all contents")
		}
	case member.Digest.Algorithm != "" && header.Name == formatMemberName(member.Digest, taskSuffix):
		member.Kind, maxSize = TaskFile, taskfile.MaxFileBytes
		if previous.Kind != Manifest || previous.Digest != member.Digest {
			return Member{}, errors.New("a task file must directly follow its manifest")
		}
	default:
		return Member{}, errors.New("the name does not identify a manifest, task file or content member")
	}
	if member.Size > maxSize {
		return Member{}, fmt.Errorf("the size %d is over the limit of %d", member.Size, maxSize)
	}
	return member, nil
}
