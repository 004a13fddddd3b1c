package relpath

import (
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

const (
	maxPatternBytes = 4096
	// maxAlternatives limits brace expansion, the only part of matching that could take exponential time.
	maxAlternatives = 256
	// MaxPatterns limits the length of one list of patterns, each of which is tested against every entry.
	MaxPatterns = 10_000
)

var (
	escapeSequence = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)\\.`) })
	// foreignSyntax matches syntax that other tools expand but doublestar matches literally: a POSIX class, an extglob, a
	// brace range, and git's pathspec magic.
	foreignSyntax = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\[:\w+:\]|\[\[[=.].+[=.]\]\]|[@+!]\(.*\)|[?*]\(.*\|.*\)|\{\w+\.\.\w+\}|^:[(!^]`)
	})
)

// CheckGlobs calls CheckGlob for each pattern, and rejects a list of more than MaxPatterns.
func CheckGlobs(patterns []string) error {
	if len(patterns) > MaxPatterns {
		return usage.Errorf("pattern list has %d elements, over the limit of %d patterns; use wildcards, or name a directory",
			len(patterns), MaxPatterns)
	}
	for _, pattern := range patterns {
		if err := CheckGlob(pattern); err != nil {
			return err
		}
	}
	return nil
}

// CheckGlob rejects a pattern that is malformed, is too expensive to match, or uses unsupported syntax.
func CheckGlob(pattern string) error {
	if err := checkWellFormed(pattern); err != nil {
		return err
	}
	if strings.HasPrefix(pattern, "!") {
		return usage.Errorf(`pattern %q starts with "!", but globs have no negation; write \! for a literal "!"`, pattern)
	}
	if !strings.ContainsAny(pattern, "[({:") {
		return nil
	}
	if syntax := foreignSyntax().FindString(escapeSequence().ReplaceAllString(pattern, "%")); syntax != "" {
		return usage.Errorf("pattern %q uses the unsupported syntax %q; use *, ?, **, [0-9] or {a,b}, "+
			"or escape a literal character with a backslash", pattern, syntax)
	}
	return nil
}

func checkWellFormed(pattern string) error {
	switch {
	case len(pattern) > maxPatternBytes:
		return usage.Errorf("pattern has %d bytes, over the limit of %d bytes", len(pattern), maxPatternBytes)
	case pattern == "" || !doublestar.ValidatePattern(pattern):
		return usage.Errorf("pattern %q is not a valid glob", pattern)
	case countAlternatives(pattern) > maxAlternatives:
		return usage.Errorf("pattern %q has over %d {a,b} alternatives; split it into several patterns",
			pattern, maxAlternatives)
	}
	return nil
}

// countAlternatives returns an upper bound on the number of patterns that the braces expand to.
func countAlternatives(pattern string) int {
	product := 1
	var open []int
	for i := 0; i < len(pattern) && product <= maxAlternatives; i++ {
		switch last := len(open) - 1; {
		case pattern[i] == '\\':
			i++
		case pattern[i] == '{':
			open = append(open, 1)
		case pattern[i] == ',' && last >= 0:
			product = product / open[last] * (open[last] + 1)
			open[last]++
		case pattern[i] == '}' && last >= 0:
			open = open[:last]
		}
	}
	return product
}

// MatchGlob matches one validated pattern against a full path.
func MatchGlob(pattern, path string) bool {
	if strings.ContainsRune(pattern, utf8.RuneError) {
		pattern, path = encodeInvalidBytes(pattern), encodeInvalidBytes(path)
	}
	return doublestar.MatchUnvalidated(pattern, path)
}

// encodeInvalidBytes maps each byte that is not UTF-8 to a private-use code point, since doublestar treats
// all such bytes as equal.
func encodeInvalidBytes(s string) string {
	var runes []rune
	for i, r := range s {
		if r == utf8.RuneError && !strings.HasPrefix(s[i:], string(utf8.RuneError)) {
			r = 0x10fe00 + rune(s[i])
		}
		runes = append(runes, r)
	}
	return string(runes)
}

// EscapeGlob returns the pattern that matches only path.
func EscapeGlob(path string) string {
	var pattern []byte
	for index, b := range []byte(path) {
		startsForeignSyntax := index == 0 && (b == '!' || b == ':') ||
			index > 0 && b == '(' && strings.IndexByte("@+!", path[index-1]) >= 0
		if startsForeignSyntax || strings.IndexByte(`\*?[]{}`, b) >= 0 {
			pattern = append(pattern, '\\')
		}
		pattern = append(pattern, b)
	}
	return string(pattern)
}

// ParseLiteralPath returns the only path that pattern matches, if it is anchored and has no wildcard.
func ParseLiteralPath(pattern string) (path string, ok bool) {
	var literal []byte
	for i := 0; i < len(pattern); i++ {
		if strings.IndexByte("*?[{", pattern[i]) >= 0 {
			return "", false
		}
		if pattern[i] == '\\' && i+1 < len(pattern) {
			i++
		}
		literal = append(literal, pattern[i])
	}
	return trimAnchors(string(literal)), strings.Contains(pattern, "/")
}

// trimAnchors removes a leading "./" and a trailing "/".
func trimAnchors(pattern string) string {
	return strings.TrimSuffix(strings.TrimPrefix(pattern, "./"), "/")
}
