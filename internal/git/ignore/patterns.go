package ignore

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// Patterns contains the patterns of --ignore and --ignore-file, relative to a tree's root.
// It is safe for concurrent use, and a nil *Patterns matches nothing.
type Patterns struct{ index *patternIndex }

// LoadPatterns parses the files at filePaths and then lines, all in .gitignore syntax. The last matching
// pattern takes precedence. It returns nil if there is no pattern.
func LoadPatterns(ctx context.Context, lines, filePaths []string) (*Patterns, error) {
	var patterns []pattern
	for _, path := range filePaths {
		content, err := readPatternFile(ctx, path)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, parsePatterns(content)...)
	}
	for _, line := range lines {
		parsed := parsePatterns(line)
		if len(parsed) == 0 {
			return nil, usage.Errorf("--ignore %q is not a valid .gitignore pattern", line)
		}
		if rest, found := strings.CutPrefix(line, "./"); found {
			return nil, usage.Errorf("--ignore %q matches nothing in .gitignore syntax; write %q", line, "/"+rest)
		}
		patterns = append(patterns, parsed...)
	}
	if len(patterns) == 0 {
		return nil, nil
	}
	return &Patterns{newPatternIndex(patterns)}, nil
}

func readPatternFile(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("read --ignore-file: %w", err)
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	content, err := io.ReadAll(io.LimitReader(text.StripBOM(file), maxFileSize+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("read --ignore-file: %w", err)
	case len(content) > maxFileSize:
		return "", usage.Errorf("--ignore-file %s is larger than %s", path, text.FormatSize(maxFileSize))
	case !bytes.Contains(content, []byte("\n")):
		return strings.ReplaceAll(string(content), "\r", "\n"), nil // CR line endings.
	}
	return string(content), nil
}

// Match reports whether the patterns ignore the entry name in dir. It does not test dir or its parents.
// It is a relpath.Filter.
func (p *Patterns) Match(dir, name string, isDir bool) bool {
	if p == nil {
		return false
	}
	ignored, _ := p.index.matchPath(relpath.Join(dir, name), isDir)
	return ignored
}

// Covers reports whether the patterns ignore the entry at path or one of its parents.
func (p *Patterns) Covers(path string, isDir bool) bool {
	for ; p != nil && path != ""; isDir = true {
		if p.Match("", path, isDir) {
			return true
		}
		path, _ = relpath.Split(path)
	}
	return false
}
