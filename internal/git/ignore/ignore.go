// Package ignore matches paths against patterns in .gitignore syntax: a tree's .gitignore files, or those of --ignore.
package ignore

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

const (
	// FileName is the name of a directory's pattern file.
	FileName = ".gitignore"
	// maxFileSize is the size above which git skips a pattern file.
	maxFileSize = 100 << 20
	// maxTotalBytes and maxTotalLines limit the pattern files that one Matcher loads, since a run can write them.
	maxTotalBytes = 128 << 20
	maxTotalLines = 1_000_000
)

// Lookup returns the entry at path, or nil, and the files that provide its content.
type Lookup func(path string) (*model.Entry, source.Files, error)

// Matcher loads each .gitignore lazily. It is safe for concurrent use.
type Matcher struct {
	ctx       context.Context
	lookUp    Lookup
	algorithm model.Algorithm

	mutex                  sync.Mutex
	scopes                 map[string]scope
	totalBytes, totalLines int
}

// scope contains the rules for the entries of one directory.
type scope struct {
	allIgnored bool
	nearest    *patternFile
}

// patternFile is one .gitignore. It overrides those of its parent directories.
type patternFile struct {
	// prefixLength is the length of its directory's path, including the final slash.
	prefixLength int
	patterns     *patternIndex
	parent       *patternFile
}

// New returns the matcher for the .gitignore files of tree, whose content files provides.
func New(ctx context.Context, tree *model.Entry, files source.Files, algorithm model.Algorithm) *Matcher {
	return NewWithLookup(ctx, algorithm, func(path string) (*model.Entry, source.Files, error) {
		return tree.Lookup(path), files, nil
	})
}

// NewWithLookup returns the matcher for the .gitignore files that lookUp finds.
func NewWithLookup(ctx context.Context, algorithm model.Algorithm, lookUp Lookup) *Matcher {
	return &Matcher{ctx: ctx, lookUp: lookUp, algorithm: algorithm, scopes: map[string]scope{}}
}

// IsIgnored reports whether git would ignore the clean path if it were untracked.
// path and its parent directories do not have to exist.
func (m *Matcher) IsIgnored(path string, isDir bool) (bool, error) {
	if err := m.ctx.Err(); err != nil || path == "" {
		return false, err
	}
	dir, _ := relpath.Split(path)
	m.mutex.Lock()
	dirScope, err := m.loadScope(dir)
	m.mutex.Unlock()
	return err == nil && dirScope.isIgnored(path, isDir), err
}

func (s scope) isIgnored(path string, isDir bool) bool {
	for file := s.nearest; file != nil; file = file.parent {
		if ignored, found := file.patterns.matchPath(path[file.prefixLength:], isDir); found {
			return ignored
		}
	}
	return s.allIgnored
}

func (m *Matcher) loadScope(dir string) (result scope, err error) {
	if cached, found := m.scopes[dir]; found {
		return cached, nil
	}
	if dir != "" {
		parent, _ := relpath.Split(dir)
		if result, err = m.loadScope(parent); err != nil {
			return scope{}, err
		}
		if result.isIgnored(dir, true) {
			m.scopes[dir] = scope{allIgnored: true}
			return m.scopes[dir], nil
		}
	}
	path := relpath.Join(dir, FileName)
	patterns, err := m.readPatterns(path)
	if err != nil {
		return scope{}, err
	}
	if len(patterns) > 0 {
		result.nearest = &patternFile{len(path) - len(FileName), newPatternIndex(patterns), result.nearest}
	}
	m.scopes[dir] = result
	return result, nil
}

func (m *Matcher) readPatterns(path string) ([]pattern, error) {
	entry, files, err := m.lookUp(path)
	if err != nil || entry == nil || entry.Kind != model.File || entry.Size > maxFileSize {
		return nil, err
	}
	if m.totalBytes+int(entry.Size) > maxTotalBytes {
		return nil, fmt.Errorf("read %s: the .gitignore files exceed the limit of %s in total",
			text.QuoteName(path), text.FormatSize(maxTotalBytes))
	}
	data, err := source.ReadAll(m.ctx, files, path, entry, m.algorithm)
	if err != nil {
		return nil, err
	}
	m.totalBytes, m.totalLines = m.totalBytes+len(data), m.totalLines+bytes.Count(data, []byte("\n"))
	if m.totalLines > maxTotalLines {
		return nil, fmt.Errorf("read %s: the .gitignore files exceed the limit of %d lines in total",
			text.QuoteName(path), maxTotalLines)
	}
	return parsePatterns(string(data)), nil
}
