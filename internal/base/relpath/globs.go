package relpath

import (
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// Filter reports whether the entry name in the directory dir is selected. It must not retain name.
type Filter = func(dir, name string, isDir bool) bool

// Globs select paths. A pattern without a slash matches a name at any depth, and any other pattern is anchored at the root.
// A trailing slash matches only a directory. The patterns are sorted, unique and in a manifest's canonical form.
type Globs []string

// ParseGlobs validates patterns and canonicalizes them: "./a//b" becomes "a/b", and "./x/" becomes "x/".
func ParseGlobs(patterns []string) (Globs, error) {
	if err := CheckGlobs(patterns); err != nil {
		return nil, err
	}
	return ParseStoredGlobs(patterns)
}

// ParseStoredGlobs is like ParseGlobs, for the patterns of a manifest or a task file. It does not apply MaxPatterns, and
// treats unsupported syntax as literal text, as the release that stored the patterns did.
func ParseStoredGlobs(patterns []string) (Globs, error) {
	var globs Globs
	for _, pattern := range patterns {
		if err := checkWellFormed(pattern); err != nil {
			return nil, err
		}
		clean, inside := Clean(pattern)
		if !inside || clean == "" {
			return nil, usage.Errorf(
				"pattern %q must name a path below the root; write ./NAME for a top-level name", pattern)
		}
		if strings.HasSuffix(pattern, "/") {
			clean += "/"
		}
		if strings.HasPrefix(pattern, "./") && !strings.Contains(clean, "/") {
			clean = "./" + clean
		}
		globs = append(globs, clean)
	}
	slices.Sort(globs)
	return slices.Compact(globs), nil
}

// Match reports whether a pattern matches the entry name in dir. It does not test dir or its parents.
func (g Globs) Match(dir, name string, isDir bool) bool { return g.match(dir, name, "", isDir) }

// MatchPath reports whether a pattern matches the entry at path. It does not test the parents of path.
func (g Globs) MatchPath(path string, isDir bool) bool {
	dir, name := Split(path)
	return g.match(dir, name, path, isDir)
}

// GetSkipFilter returns Match, or nil if there are no patterns.
func (g Globs) GetSkipFilter() Filter {
	if len(g) == 0 {
		return nil
	}
	return g.Match
}

// match implements Match and MatchPath. It joins dir and name at most once, and only if path is empty.
func (g Globs) match(dir, name, path string, isDir bool) bool {
	for _, pattern := range g {
		subject := name
		if strings.Contains(pattern, "/") {
			var needsDir bool
			if pattern, needsDir = strings.CutSuffix(pattern, "/"); needsDir && !isDir {
				continue
			}
			if path == "" {
				path = Join(dir, name)
			}
			pattern, subject = strings.TrimPrefix(pattern, "./"), path
		}
		if MatchGlob(pattern, subject) {
			return true
		}
	}
	return false
}

// Covers reports whether a pattern matches the entry at path or one of its parents.
func (g Globs) Covers(path string, isDir bool) bool {
	for len(g) > 0 && path != "" {
		dir, name := Split(path)
		if g.match(dir, name, path, isDir) {
			return true
		}
		path, isDir = dir, true
	}
	return false
}

// MayCover reports whether Covers could be true for path or for a path below it.
func (g Globs) MayCover(path string) bool {
	for _, pattern := range g {
		if prefix := findLiteralPrefix(pattern); IsWithin(path, prefix) || IsWithin(prefix, path) {
			return true
		}
	}
	return false
}

// findLiteralPrefix returns a path that contains every match of pattern, or "" if pattern is not anchored.
func findLiteralPrefix(pattern string) string {
	if !strings.Contains(pattern, "/") {
		return ""
	}
	pattern = trimAnchors(pattern)
	if index := strings.IndexAny(pattern, `\*?[{`); index >= 0 {
		pattern, _ = Split(pattern[:index])
	}
	return pattern
}
