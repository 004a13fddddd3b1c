package manifest

import (
	"cmp"
	"context"
	"encoding/hex"
	"io"
	"slices"
	"strconv"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/stream"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

const (
	// Magic is the first field of a manifest.
	Magic   = "snapfreeze-manifest"
	version = "1"
)

// Manifest describes a tree: its names, contents, link targets and execute bits.
type Manifest struct {
	Algorithm Algorithm
	// Exclude contains the patterns whose matches were skipped. They are part of the digest.
	Exclude relpath.Globs
	Root    *model.Entry
}

// Digest returns the hash of the manifest's bytes, or the zero Digest if Write would fail.
func (m *Manifest) Digest() Digest {
	digest, _ := m.Write(io.Discard)
	return digest
}

// Write writes the manifest in its one canonical form, and returns the hash of those bytes.
// It writes nothing if a file is not hashed, or the tree has an entry that a manifest cannot represent.
func (m *Manifest) Write(w io.Writer) (Digest, error) {
	if err := m.validate(); err != nil {
		return Digest{}, err
	}
	hash := content.NewHash(m.Algorithm)
	out := &manifestWriter{sink: stream.WriteBehind(context.Background(), io.MultiWriter(hash, w))}
	out.line = []byte(Magic + " " + version + " " + string(cmp.Or(m.Algorithm, BLAKE3)) + "\n")
	for _, pattern := range m.Exclude {
		out.line = append(appendEscaped(append(out.line, "exclude "...), pattern), '\n')
	}
	_, _ = out.sink.Write(out.line) // Close returns the first error.
	count := out.writeDir(make([]byte, 0, 256), m.Root)
	_, _ = out.sink.Write([]byte("end " + strconv.FormatInt(count, 10) + "\n"))
	if err := out.sink.Close(); err != nil {
		return Digest{}, err
	}
	return New(m.Algorithm, model.Sum(hash.Sum(nil))), nil
}

// validate returns an error if a manifest would misrepresent the tree.
func (m *Manifest) validate() error {
	if !slices.Contains([]Algorithm{"", BLAKE3, SHA256}, m.Algorithm) {
		return usage.NewUnknownError("hash", m.Algorithm, []Algorithm{BLAKE3, SHA256})
	}
	if m.Root == nil || m.Root.Incomplete {
		return usage.Errorf("cannot write a manifest of an incompletely read tree")
	}
	for cursor := range m.Root.All() {
		var problem string
		switch {
		case cursor.Kind.IsSpecial():
			problem = "is a " + cursor.Kind.String()
		case cursor.Incomplete:
			problem = "was not read"
		case cursor.Kind == model.File && !cursor.Hashed:
			problem = "was not hashed"
		case cursor.Kind == model.File && cursor.Size < 0:
			problem = "has no known size"
		default:
			continue
		}
		return usage.Errorf("cannot write a manifest: %s %s", text.QuoteName(cursor.Path()), problem)
	}
	return nil
}

type manifestWriter struct {
	sink *stream.Writer
	line []byte
}

// writeDir writes the entries below dir, and returns their count. prefix is dir's escaped path with a trailing slash.
func (w *manifestWriter) writeDir(prefix []byte, dir *model.Entry) int64 {
	count := int64(len(dir.Children()))
	for _, entry := range dir.Children() {
		line := appendEscaped(append(append(w.line[:0], getKeyword(entry)...), prefix...), entry.Name)
		switch entry.Kind {
		case model.Link:
			line = appendEscaped(append(line, ' '), entry.Target())
		case model.File:
			line = hex.AppendEncode(append(strconv.AppendInt(append(line, ' '), entry.Size, 10), ' '), entry.Sum[:])
		}
		line = append(line, '\n')
		w.line = line
		_, _ = w.sink.Write(line)
		if entry.Kind == model.Dir {
			count += w.writeDir(append(appendEscaped(prefix, entry.Name), '/'), entry)
		}
	}
	return count
}

func getKeyword(entry *model.Entry) string {
	switch {
	case entry.Kind == model.Dir:
		return "dir "
	case entry.Kind == model.Link:
		return "link "
	case entry.IsExecutable():
		return "exec "
	}
	return "file "
}

// Escape encodes a name as a manifest does: "%" and each byte outside 0x21-0x7E as %XX.
func Escape(name string) string { return string(appendEscaped(nil, name)) }

func needsEscape(b byte) bool { return b-0x21 > 0x7e-0x21 || b == '%' }

func appendEscaped[Bytes string | []byte](line []byte, raw Bytes) []byte {
	const digits = "0123456789ABCDEF"
	start := 0
	for i := range len(raw) {
		if b := raw[i]; needsEscape(b) {
			line = append(append(line, raw[start:i]...), '%', digits[b>>4], digits[b&15])
			start = i + 1
		}
	}
	return append(line, raw[start:]...)
}
