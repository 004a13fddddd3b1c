package git

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unsafe"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// The lengths of object ids, in bytes.
const (
	sha1Size   = 20
	sha256Size = 32
)

const maxRecordBytes = 1 << 20

const reasonDuplicate = "is recorded twice"

func newMalformedError(record []byte) error {
	return fmt.Errorf("parse git's output: malformed record %.100q; the repository or its index is corrupt", record)
}

// readRecord returns the bytes up to delimiter, valid until the next read. It returns io.EOF only between records.
func readRecord(output *bufio.Reader, delimiter byte) ([]byte, error) {
	record, err := output.ReadSlice(delimiter)
	if err == nil {
		return record[:len(record)-1], nil
	}
	if errors.Is(err, bufio.ErrBufferFull) {
		// The record exceeds model.MaxPathBytes, so its prefix is enough to report it.
		record = append(slices.Clone(record), delimiter)
		for size := 0; errors.Is(err, bufio.ErrBufferFull); size += output.Size() {
			if size > maxRecordBytes {
				return nil, fmt.Errorf("a path in the repository exceeds the limit of %d bytes: %.200q", maxRecordBytes, record)
			}
			_, err = output.ReadSlice(delimiter)
		}
	}
	if errors.Is(err, io.EOF) && len(record) > 0 {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, err
	}
	return record[:len(record)-1], nil
}

// forEachRecord calls use for each NUL-terminated record.
func forEachRecord(output *bufio.Reader, use func(record []byte) error) error {
	for {
		record, err := readRecord(output, 0)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = use(record)
		}
		if err != nil {
			return err
		}
	}
}

// parseObject sets entry from git's mode and object id. It returns false if either is invalid.
func parseObject(entry *model.Entry, mode, id []byte) bool {
	switch string(mode) {
	case "100644", "100664":
		entry.Kind, entry.Mode = model.File, 0o644
	case "100755":
		entry.Kind, entry.Mode = model.File, 0o755
	case "120000":
		entry.Kind, entry.Incomplete = model.Link, true // ReadLinks clears Incomplete.
	case "160000":
		entry.Kind, entry.Mode, entry.Incomplete = model.Dir, 0o755, true
	case "040000":
		entry.Kind, entry.Mode = model.Dir, 0o755
	default:
		return false
	}
	if len(id) != 2*sha1Size && len(id) != 2*sha256Size {
		return false
	}
	_, err := hex.Decode(entry.Sum[:], id)
	return err == nil
}

// appendID appends an entry's object id. A Sum that ends in 12 zero bytes is a SHA-1 id.
func appendID(buffer []byte, entry *model.Entry) []byte {
	if [sha256Size - sha1Size]byte(entry.Sum[sha1Size:]) == [sha256Size - sha1Size]byte{} {
		return hex.AppendEncode(buffer, entry.Sum[:sha1Size])
	}
	return hex.AppendEncode(buffer, entry.Sum[:])
}

// FormatID returns the object id of an entry that was listed from git and has not been hashed.
func FormatID(entry *model.Entry) string { return string(appendID(nil, entry)) }

// splitListing parses "A B C<tab>PATH", which both ls-files and ls-tree print.
func splitListing(record []byte) (fields [3][]byte, path []byte, ok bool) {
	rest, path, ok := bytes.Cut(record, []byte("\t"))
	fields[0], rest, _ = bytes.Cut(rest, []byte(" "))
	fields[1], fields[2], _ = bytes.Cut(rest, []byte(" "))
	return fields, path, ok && len(path) > 0
}

// treeBuilder builds a tree from records.
type treeBuilder struct {
	builder *model.Builder
	unsafe  []model.Unsafe
	// unsafeBytes counts the bytes added to unsafe since the last consumeBudget.
	unsafeBytes int
	// cleanDir is the directory of the last clean path, with its slash.
	cleanDir []byte
}

// addEntry inserts object at rawPath, or records it as unsafe. Only a crafted repository has such a path.
func (b *treeBuilder) addEntry(rawPath []byte, object *model.Entry) {
	path := unsafe.String(unsafe.SliceData(rawPath), len(rawPath))
	reason := "is absolute, or has an empty, . or .. component"
	if b.isCleanPath(path) {
		entry, existed, err := b.builder.Add(path, object.Kind)
		switch {
		case err != nil:
			reason = err.Error()
		case existed:
			reason = reasonDuplicate
		case entry == nil:
			return
		default:
			name := entry.Name
			*entry = *object
			entry.Name = name
			return
		}
	}
	b.unsafe = append(b.unsafe, model.Unsafe{Name: string(rawPath), Reason: reason})
	b.unsafeBytes += len(rawPath)
}

// isCleanPath validates path. The directory part is validated only once for consecutive paths in the same directory.
func (b *treeBuilder) isCleanPath(path string) bool {
	nameStart := strings.LastIndexByte(path, '/') + 1
	suffix := path
	if path[:nameStart] == string(b.cleanDir) {
		suffix = path[nameStart:]
	}
	if clean, inside := relpath.Clean(suffix); !inside || clean != suffix || clean == "" {
		return false
	}
	b.cleanDir = append(b.cleanDir[:0], path[:nameStart]...)
	return true
}

// consumeBudget subtracts the memory usage of the record at path from budget.
func (b *treeBuilder) consumeBudget(budget *model.Budget, path []byte) error {
	unsafeBytes := b.unsafeBytes
	b.unsafeBytes = 0
	return b.builder.ConsumeBudget(budget, len(path), unsafeBytes)
}

func (b *treeBuilder) buildTree() *model.Tree {
	return &model.Tree{Root: b.builder.Finish(), Unsafe: b.unsafe}
}
