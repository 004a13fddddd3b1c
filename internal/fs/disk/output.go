package disk

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/stream"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// ResolveOutputPath returns the real path of a user-specified output file. The path must be outside the root and, if it
// exists, must be a regular file.
func (r *Root) ResolveOutputPath(path string) (string, error) {
	resolved, err := ResolvePath(path)
	if err != nil {
		return "", err
	}
	if strings.HasSuffix(path, "/") {
		return "", usage.Errorf("the output path %s names a directory; specify a file path", path)
	}
	if info, err := os.Stat(resolved); err == nil {
		if !info.Mode().IsRegular() {
			return "", usage.Errorf("the output path %s is not a regular file; specify a regular file, or use - for standard output",
				path)
		}
		resolved, err = filepath.EvalSymlinks(resolved)
		if err != nil {
			return "", err
		}
	}
	if ContainsPath(r.Stat, resolved) {
		return "", usage.Errorf("the output path %s is inside the input tree %s; name a path outside that tree",
			path, r.Path)
	}
	return resolved, nil
}

// Output is the destination of a result. It is complete only after Publish. The caller must always call Discard.
type Output interface {
	io.Writer
	Publish() error
	Discard()
}

// ErrTwoOutputs is returned when a caller passes both a path and a writer for one result.
var ErrTwoOutputs = usage.Errorf("an output path and an output writer are mutually exclusive")

// OpenOutput returns a PendingFile for path, or a buffered writer for writer.
// If both path and writer are unset, the output is discarded.
func (r *Root) OpenOutput(ctx context.Context, path string, writer io.Writer) (Output, error) {
	switch {
	case path != "" && writer != nil:
		return nil, ErrTwoOutputs
	case path == "" && writer == nil:
		return noOutput{io.Discard}, nil
	case path == "":
		return &streamOutput{Writer: stream.WriteBehind(ctx, writer)}, nil
	}
	resolved, err := r.ResolveOutputPath(path)
	if err != nil {
		return nil, err
	}
	return CreatePendingFile(ctx, resolved, 0o666)
}

type noOutput struct{ io.Writer }

func (noOutput) Publish() error { return nil }
func (noOutput) Discard()       {}

type streamOutput struct {
	*stream.Writer
	closed bool
}

func (s *streamOutput) Publish() error {
	s.closed = true
	if err := s.Close(); err != nil {
		return fmt.Errorf("write the output: %w", err)
	}
	return nil
}

func (s *streamOutput) Discard() {
	if !s.closed {
		_ = s.Close()
	}
}
