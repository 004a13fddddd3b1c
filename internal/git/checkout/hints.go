package checkout

import (
	"bytes"
	"context"
	"crypto/sha1" //nolint:gosec // It is git's object id.
	"crypto/sha256"
	"fmt"
	"hash"
	"io"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
)

// A hint record is the first 8 bytes of a blob's id, and its content hash.
const (
	hintKeySize    = 8
	hintRecordSize = hintKeySize + len(model.Sum{})
	// MaxHintBytes bounds the encoded hints.
	MaxHintBytes = 1 << 15 * hintRecordSize
)

type hintKey [hintKeySize]byte

// Hints maps blob ids to content hashes. It is untrusted: CacheStoredHashes verifies each hint against the content.
type Hints struct {
	encoded []byte
	offsets map[hintKey]int
}

// ParseHints decodes hint records. It accepts any input, since an invalid record only fails verification.
func ParseHints(data []byte) *Hints {
	hints := &Hints{encoded: data[:len(data)-len(data)%hintRecordSize], offsets: make(map[hintKey]int, len(data)/hintRecordSize)}
	for offset := 0; offset < len(hints.encoded); offset += hintRecordSize {
		hints.offsets[hintKey(data[offset:])] = offset
	}
	return hints
}

// IsEmpty reports whether the hint count is zero.
func (h *Hints) IsEmpty() bool { return len(h.offsets) == 0 }

// StoredReader writes the stored content for file's Sum and Mode to the writer that openOutput returns for the content's size.
// It reports false if the content is missing, or does not have that Sum.
type StoredReader func(w *pool.Worker, file *model.Entry, openOutput func(size int64) io.Writer) bool

// CacheStoredHashes caches the size and the hash of each of files whose hint refers to stored content with the blob's id.
// Verifying stored content is faster than inflating the blob with git.
func (c *Cache) CacheStoredHashes(ctx context.Context, jobs int, files []*model.Entry, hints *Hints, algorithm model.Algorithm,
	readStored StoredReader,
) error {
	return pool.Run(ctx, jobs, func(w *pool.Worker) error {
		return w.RunParts(len(files), func(w *pool.Worker, index int) error {
			cached := c.getBlob(files[index])
			offset, found := hints.offsets[hintKey(cached.id[:])]
			if !found || cached.hash.Load() != nil {
				return nil
			}
			hinted := &model.Entry{Sum: model.Sum(hints.encoded[offset+hintKeySize:]), Mode: files[index].Mode}
			idHash := newIDHash(cached.id)
			found = readStored(w, hinted, func(size int64) io.Writer {
				hinted.Size = size
				fmt.Fprintf(idHash, "blob %d\x00", size)
				return idHash
			})
			if found && bytes.HasPrefix(cached.id[:], idHash.Sum(nil)) {
				cached.size.Store(hinted.Size)
				cached.hash.Store(&contentHash{algorithm, hinted.Sum})
			}
			return nil
		})
	})
}

// newIDHash returns the hash function that produced id. A SHA-1 id is padded with zeros.
func newIDHash(id model.Sum) hash.Hash {
	if bytes.Equal(id[sha1.Size:], make([]byte, sha256.Size-sha1.Size)) {
		return sha1.New() //nolint:gosec // It is git's object id.
	}
	return sha256.New()
}

// EncodeHints returns the hints for the cache's blobs, newest first, followed by those of previous, up to MaxHintBytes.
// isChanged is false if previous already contains all of the cache's hints.
func (c *Cache) EncodeHints(previous *Hints) (encoded []byte, isChanged bool) {
	written := map[hintKey]bool{}
	for index := len(c.blobs) - 1; index > 0 && len(encoded) < MaxHintBytes; index-- {
		cached := c.blobs[index]
		key, known := hintKey(cached.id[:]), cached.hash.Load()
		if known == nil || cached.object != nil || written[key] {
			continue
		}
		written[key] = true
		encoded = append(append(encoded, key[:]...), known.sum[:]...)
		offset, found := previous.offsets[key]
		isChanged = isChanged || !found || !bytes.HasPrefix(previous.encoded[offset:], encoded[len(encoded)-hintRecordSize:])
	}
	for rest := previous.encoded; len(rest) > 0 && len(encoded) < MaxHintBytes; rest = rest[hintRecordSize:] {
		if !written[hintKey(rest)] {
			encoded = append(encoded, rest[:hintRecordSize]...)
		}
	}
	return encoded, isChanged
}
