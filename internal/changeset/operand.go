package changeset

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source/archive"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// Operand names one side of a comparison.
type Operand struct {
	// Path is a directory, a snapshot, a manifest or an archive.
	Path string
	// Revision, if set, selects a commit of the repository that contains Path. Fetch allows a partial clone to fetch.
	Revision string
	Fetch    bool
	// Input, if set, provides the manifest or the archive instead of Path.
	Input io.Reader
	// Archive, if set, is the archive, with its spool.
	Archive *archive.Source
}

// operand is an Operand that is open but not yet read. At most one of Revision, Archive, manifest and workspace is set.
type operand struct {
	Operand
	manifest *manifest.Manifest
	// workspace is set for any directory. record is zero unless stage created the directory.
	workspace  *state.Workspace
	record     state.Metadata
	isSnapshot bool
	closers    []func()
}

// isUnlisted reports whether o has no manifest, so that its entries must be scanned.
func (o *operand) isUnlisted() bool { return o.manifest == nil && !o.isSnapshot }

func (o *operand) isDirectory() bool { return o.workspace != nil && !o.isSnapshot }

func (o *operand) open(ctx context.Context, options Options) (err error) {
	switch {
	case o.Archive != nil || o.Revision != "":
		return nil
	case o.Input != nil:
		return o.openStream(o.Input, options.StripComponents)
	}
	if info, err := os.Stat(o.Path); err == nil && !info.IsDir() {
		file, err := disk.OpenInput(ctx, o.Path)
		if err != nil {
			return err
		}
		o.closers = append(o.closers, file.Close)
		return o.openStream(file, options.StripComponents)
	}
	if o.workspace, err = state.OpenWorkspace(o.Path, options.Jobs); err != nil {
		return err
	}
	o.closers = append(o.closers, o.workspace.Root.Close)
	if o.workspace.Record != nil {
		o.record = *o.workspace.Record
	}
	o.isSnapshot, err = snapshot.IsSnapshot(ctx, o.workspace.Root)
	return err
}

// openStream reads input as a manifest if it starts with text. Otherwise it prepares to read it as an archive.
func (o *operand) openStream(input io.Reader, stripComponents int) (err error) {
	start, input := peekStart(input)
	if isText(start) {
		o.manifest, _, err = manifest.Read(input, o.Path)
		return err
	}
	spool, err := createUnlinkedFile()
	if err != nil {
		return err
	}
	o.closers = append(o.closers, func() { _ = spool.Close() })
	o.Archive = &archive.Source{Input: input, Spool: sys.FD(spool.Fd()), Strip: stripComponents}
	return nil
}

// peekStart returns the first bytes of input, and a reader that has not consumed them.
// A seekable input is returned unwrapped, since a zip needs random access.
func peekStart(input io.Reader) ([]byte, io.Reader) {
	const probeSize = 512
	if file, ok := input.(io.ReaderAt); ok {
		start := make([]byte, probeSize)
		if count, _ := file.ReadAt(start, 0); count > 0 {
			return start[:count], input
		}
	}
	buffered := bufio.NewReader(input)
	start, err := buffered.Peek(probeSize)
	if err != nil { // Peek has consumed the error.
		return start, io.MultiReader(bytes.NewReader(start), errorReader{err})
	}
	return start, buffered
}

type errorReader struct{ err error }

func (r errorReader) Read([]byte) (int, error) { return 0, r.err }

// isText reports whether start is UTF-16 or has no control character.
// Each archive format has a control character in its first block.
func isText(start []byte) bool {
	return bytes.HasPrefix(start, []byte("\xff\xfe")) || bytes.HasPrefix(start, []byte("\xfe\xff")) ||
		!bytes.ContainsFunc(start, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' })
}

// createUnlinkedFile returns a temporary file without a name, so that a killed process leaves no file on disk.
func createUnlinkedFile() (*os.File, error) {
	file, err := os.CreateTemp("", "snapfreeze-diff-")
	if err == nil {
		_ = os.Remove(file.Name())
	}
	return file, err
}

func (o *operand) isWorkspace() bool { return o.workspace != nil && o.workspace.Record != nil }
