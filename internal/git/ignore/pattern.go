package ignore

import (
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
)

// pattern is one line of a .gitignore.
type pattern struct {
	// glob is in doublestar's syntax, converted by bytesToRunes.
	glob                        string
	negated, dirsOnly, anchored bool
}

// matches reports whether p matches path, whose last component is name.
// path is relative to the pattern's directory, and converted by bytesToRunes.
func (p pattern) matches(path, name string, isDir bool) bool {
	if !p.anchored {
		path = name
	}
	return (isDir || !p.dirsOnly) && doublestar.MatchUnvalidated(p.glob, path)
}

// bytesToRunes converts each byte of s to one rune, because git matches bytes and doublestar matches runes.
func bytesToRunes(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return s
	}
	runes := make([]rune, len(s))
	for i := range len(s) {
		runes[i] = rune(s[i])
	}
	return string(runes)
}

// parsePatterns parses the content of a .gitignore. Like git, it skips a malformed line.
func parsePatterns(content string) (patterns []pattern) {
	for line := range strings.SplitSeq(strings.TrimPrefix(content, "\ufeff"), "\n") {
		line, _, _ = strings.Cut(strings.TrimSuffix(line, "\r"), "\x00")
		if line == "" || line[0] == '#' {
			continue
		}
		var p pattern
		line, p.negated = strings.CutPrefix(trimTrailingSpaces(line), "!")
		line, p.dirsOnly = strings.CutSuffix(line, "/")
		p.anchored = strings.Contains(line, "/")
		p.glob = translateGlob(strings.TrimPrefix(line, "/"))
		if p.glob != "" {
			patterns = append(patterns, p)
		}
	}
	return patterns
}

// trimTrailingSpaces removes the trailing spaces of line that are not escaped.
func trimTrailingSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	return line[:min(len(trimmed)+backslashes%2, len(line))]
}

// translateGlob converts a glob from git's syntax to doublestar's. It returns "" if the glob can match nothing.
func translateGlob(rest string) string {
	var glob []byte
	for rest != "" {
		first := rest[0]
		rest = rest[1:]
		switch first {
		case '\\':
			if rest == "" {
				return ""
			}
			glob, rest = appendLiteral(glob, rest[0]), rest[1:]
		case '?':
			glob = append(glob, '?')
		case '*':
			afterStars := strings.TrimLeft(rest, "*")
			crossesDirs := len(afterStars) < len(rest) && (len(glob) == 0 || glob[len(glob)-1] == '/')
			switch {
			case crossesDirs && afterStars == "":
				glob = append(glob, "**/*"...) // In doublestar, "a/**" also matches "a".
			case crossesDirs && afterStars[0] == '/':
				glob = append(glob, "**"...)
			default:
				glob = append(glob, '*')
			}
			rest = afterStars
		case '[':
			var class string
			class, rest = translateClass(rest)
			if class == "" {
				return ""
			}
			glob = append(glob, class...)
		default:
			glob = appendLiteral(glob, first)
		}
	}
	if strings.HasSuffix(string(glob), "/") {
		return ""
	}
	return string(glob)
}

func appendLiteral(glob []byte, b byte) []byte {
	if strings.IndexByte(`\*?[]{}!^-`, b) >= 0 {
		glob = append(glob, '\\')
	}
	return utf8.AppendRune(glob, rune(b))
}
