// Package patch writes the differences between two trees as a patch for git apply.
package patch

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/zlib"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/git/gitobject"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// Input contains the differences and the settings from which Write generates a patch.
type Input struct {
	// Differences is in manifest order. GetRejectionReason must return "" for each element.
	Differences   []compare.Difference
	Renames       Renames
	Before, After source.Files
	Algorithm     model.Algorithm
	// UsesSHA256 selects the object ids of a SHA-256 repository. git apply verifies the ids of a binary change.
	UsesSHA256 bool
}

// Write writes the patch for input, and returns the paths whose hunks are not valid UTF-8. It loads both versions of
// one file at a time, so the caller must limit their sizes. After an error, output may contain part of the patch.
func Write(ctx context.Context, output io.Writer, input Input) (nonUTF8Paths []string, err error) {
	err = pool.Run(ctx, 1, func(worker *pool.Worker) error {
		p := &writer{
			Input:        input,
			out:          bufio.NewWriterSize(contextWriter{ctx, output}, 32<<10),
			worker:       worker,
			job:          &content.Job{Algorithm: input.Algorithm},
			beforeReader: input.Before.NewReader(),
			afterReader:  input.After.NewReader(),
		}
		defer p.beforeReader.Close()
		defer p.afterReader.Close()
		for index, d := range input.Differences {
			if index > 0 && input.Differences[index-1].Path == d.Path {
				continue // The section for a content change includes the mode change.
			}
			if err := p.writeDifference(d); err != nil {
				return err
			}
		}
		nonUTF8Paths = p.nonUTF8Paths
		return p.out.Flush()
	})
	return nonUTF8Paths, err
}

// contextWriter returns an error from Write once ctx is done.
type contextWriter struct {
	ctx    context.Context
	output io.Writer
}

func (w contextWriter) Write(data []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.output.Write(data)
}

type writer struct {
	Input
	// out retains its first error, so one error check after several writes is sufficient.
	out                       *bufio.Writer
	worker                    *pool.Worker
	job                       *content.Job
	beforeReader, afterReader source.Reader
	compressor                *zlib.Writer
	nonUTF8Paths              []string
}

// version is one side of a change. It is zero where that side has no file or symlink.
type version struct {
	mode uint32
	// id is the object id in hex, or "" if the content was not loaded.
	id      string
	content []byte
}

func (p *writer) writeDifference(d compare.Difference) error {
	if reason := GetRejectionReason(d); reason != "" {
		return fmt.Errorf("write the patch for %s: %s", text.QuoteName(d.Path), reason)
	}
	if p.Renames.Contains(d) {
		p.writeRename(d)
		return nil
	}
	switch d.Kind {
	case compare.Thawed:
		return nil
	case compare.Exec:
		return p.writeSection(d.Path, version{mode: gitobject.GetMode(d.Before)}, version{mode: gitobject.GetMode(d.After)})
	}
	from, err := p.loadVersion(p.beforeReader, d.Path, d.Before)
	if err != nil {
		return err
	}
	to, err := p.loadVersion(p.afterReader, d.Path, d.After)
	if err != nil {
		return err
	}
	if d.Kind != compare.Retyped {
		return p.writeSection(d.Path, from, to)
	}
	if err := p.writeSection(d.Path, from, version{}); err != nil {
		return err
	}
	return p.writeSection(d.Path, version{}, to)
}

func (p *writer) loadVersion(reader source.Reader, path string, entry *model.Entry) (version, error) {
	if !gitobject.IsBlob(entry) {
		return version{}, nil
	}
	data := []byte(entry.Target())
	if entry.Kind == model.File {
		data = make([]byte, entry.Size)
		dir, _ := relpath.Split(path)
		if err := source.Read(p.worker, reader, dir, entry, content.Transfer{Job: p.job, Buffer: data}); err != nil {
			return version{}, err
		}
	}
	return version{gitobject.GetMode(entry), p.computeBlobID(data), data}, nil
}

func (p *writer) computeBlobID(data []byte) string {
	if !p.UsesSHA256 {
		return fmt.Sprintf("%x", gitobject.ComputeID("blob", data))
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "blob %d\x00", len(data))
	hash.Write(data)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// writeSection writes one "diff --git" part, unless the two versions are equal.
func (p *writer) writeSection(path string, from, to version) error {
	if from.mode == to.mode && from.id == to.id {
		return nil
	}
	fromName, toName, unchangedMode := quotePath("a/"+path), quotePath("b/"+path), ""
	fmt.Fprintf(p.out, "diff --git %s %s\n", fromName, toName)
	switch {
	case from.mode == 0:
		fromName = "/dev/null"
		fmt.Fprintf(p.out, "new file mode %o\n", to.mode)
	case to.mode == 0:
		toName = "/dev/null"
		fmt.Fprintf(p.out, "deleted file mode %o\n", from.mode)
	case from.mode != to.mode:
		fmt.Fprintf(p.out, "old mode %o\nnew mode %o\n", from.mode, to.mode)
	default:
		unchangedMode = fmt.Sprintf(" %o", to.mode)
	}
	if from.id != to.id {
		nullID := strings.Repeat("0", max(len(from.id), len(to.id)))
		fmt.Fprintf(p.out, "index %s..%s%s\n", cmp.Or(from.id, nullID), cmp.Or(to.id, nullID), unchangedMode)
	}
	switch {
	case bytes.Equal(from.content, to.content):
		return p.worker.Err()
	case bytes.IndexByte(from.content, 0) >= 0 || bytes.IndexByte(to.content, 0) >= 0:
		return p.writeBinary(from.content, to.content)
	}
	fmt.Fprintf(p.out, "--- %s\n+++ %s\n", fromName, toName)
	isUTF8, err := writeHunks(p.out, from.content, to.content, findEdits(from.content, to.content))
	if !isUTF8 {
		p.nonUTF8Paths = append(p.nonUTF8Paths, path)
	}
	return err
}

// quotePath returns name as a C string if it has a special character. A space is special: it makes a header ambiguous.
func quotePath(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
		return name
	}
	quoted := []byte{'"'}
	for _, b := range []byte(name) {
		switch {
		case b == '"' || b == '\\':
			quoted = append(quoted, '\\', b)
		case b < ' ' || b > '~':
			quoted = fmt.Appendf(quoted, "\\%03o", b)
		default:
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}
