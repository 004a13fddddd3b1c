package exportfile

import (
	"archive/tar"
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/snapfreeze/snapfreeze/tree"
)

// Writer writes an export. The output is incomplete, and so unreadable, unless Close succeeds.
type Writer struct {
	encoder *zstd.Encoder
	members *tar.Writer
}

// NewWriter starts an export of snapshots that have entryCount entries in total.
func NewWriter(output io.Writer, entryCount int64) (*Writer, error) {
	// With a concurrency of 1 the encoder starts no goroutine, so an abandoned Writer needs no cleanup.
	encoder, err := zstd.NewWriter(output, zstd.WithEncoderLevel(zstd.SpeedBetterCompression),
		zstd.WithWindowSize(computeWindowSize(entryCount)), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	w := &Writer{encoder: encoder, members: tar.NewWriter(encoder)}
	return w, w.writeMember(headerName, []byte(headerText))
}

// computeWindowSize returns the zstd window size, a power of two.
// A file compresses against its previous version only if the file fits in the
// window. The encoder and the decoder each allocate twice the window, so the window scales with the commands' memory bound.
func computeWindowSize(entryCount int64) int {
	const minWindow, maxWindow, bytesPerEntry = 4 << 20, 64 << 20, 64
	return 1 << (bits.Len64(uint64(min(minWindow+entryCount*bytesPerEntry, maxWindow))) - 1)
}

func (w *Writer) createMember(name string, size int64) (io.Writer, error) {
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644, Format: tar.FormatGNU}
	return w.members, w.members.WriteHeader(header)
}

func (w *Writer) writeMember(name string, data []byte) error {
	member, err := w.createMember(name, int64(len(data)))
	if err == nil {
		_, err = member.Write(data)
	}
	return err
}

// CreateManifest returns a writer for the size bytes of the manifest of the snapshot digest.
func (w *Writer) CreateManifest(digest tree.Digest, size int64) (io.Writer, error) {
	if size > MaxManifestBytes {
		return nil, fmt.Errorf("the manifest of %s has %d bytes; the limit in an export is %d", digest, size, int64(MaxManifestBytes))
	}
	return w.createMember(formatMemberName(digest, manifestSuffix), size)
}

// WriteTaskFile writes the task file of the snapshot digest, whose manifest must be the previous member.
func (w *Writer) WriteTaskFile(digest tree.Digest, data []byte) error {
	return w.writeMember(formatMemberName(digest, taskSuffix), data)
}

// CreateContent returns a writer for the size bytes of the content with the hash sum, which must be in index.
func (w *Writer) CreateContent(index Index, sum tree.Sum, size int64) (io.Writer, error) {
	return w.createMember(index.formatPrefix(sum), size)
}

// Close completes the export.
func (w *Writer) Close() error {
	if err := w.members.Close(); err != nil {
		return err
	}
	return w.encoder.Close()
}

// Index is a sorted set of content hashes. A member's name is only a prefix of its hash,
// because the manifests already contain the full hashes, and hashes do not compress.
type Index []tree.Sum

func compareSums(a, b tree.Sum) int { return bytes.Compare(a[:], b[:]) }

// NewIndex sorts the distinct hashes sums, and returns them as an Index.
func NewIndex(sums []tree.Sum) Index {
	slices.SortFunc(sums, compareSums)
	return sums
}

// formatPrefix returns the shortest prefix of sum, at a byte boundary, that no other hash in the index has.
func (index Index) formatPrefix(sum tree.Sum) string {
	position, _ := slices.BinarySearchFunc(index, sum, compareSums)
	length := 1
	for _, neighbor := range index[max(position-1, 0):min(position+2, len(index))] {
		for neighbor != sum && bytes.HasPrefix(neighbor[:], sum[:length]) {
			length++
		}
	}
	return hex.EncodeToString(sum[:length])
}

// Find returns the first hash in the index that starts with prefix.
func (index Index) Find(prefix []byte) (sum tree.Sum, found bool) {
	copy(sum[:], prefix)
	position, _ := slices.BinarySearchFunc(index, sum, compareSums)
	if position < len(index) && bytes.HasPrefix(index[position][:], prefix) {
		return index[position], true
	}
	return tree.Sum{}, false
}
