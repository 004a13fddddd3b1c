package digest

import (
	"context"
	"io"
	"iter"

	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/tree"
)

// Manifest describes a tree: its names, contents, link targets and execute bits.
// Only [Dir] and [Load] create a Manifest. It is immutable, so it is safe for concurrent use.
type Manifest struct{ listing manifest.Manifest }

// Load reads the manifest at path, and returns it with its digest. CRLF, a byte-order mark and blank
// lines affect neither result. Load uses about 130 bytes per entry; from a pipe it reads at most 2,000,000 entries.
func Load(ctx context.Context, path string) (*Manifest, Digest, error) {
	listing, digest, err := manifest.Load(ctx, path)
	if err != nil {
		return nil, digest, err
	}
	return &Manifest{*listing}, digest, nil
}

// Write writes the manifest in its one canonical form, and returns the hash of those bytes.
func (m *Manifest) Write(w io.Writer) (Digest, error) { return m.listing.Write(w) }

// Entries yields every entry, depth first, with siblings sorted bytewise by name.
func (m *Manifest) Entries() iter.Seq[tree.Entry] {
	return func(yield func(tree.Entry) bool) {
		for cursor := range m.listing.Root.All() {
			if !yield(tree.Entry{
				Path: cursor.Path(), Kind: cursor.Kind, Size: cursor.Size, Sum: cursor.Sum,
				Executable: cursor.IsExecutable(), Target: cursor.Target(),
			}) {
				return
			}
		}
	}
}
