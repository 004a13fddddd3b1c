// Package text escapes untrusted bytes for terminals, CI logs and shells, and formats counts and sizes.
package text

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// IsDeceptive reports whether r is a control, bidi or line separator character, which can alter how text is displayed.
func IsDeceptive(r rune) bool {
	return unicode.IsControl(r) || r >= 0x61c && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Sanitize escapes control, bidi and invalid bytes, and "##[", which starts a CI command anywhere in a line.
func Sanitize(s string) string {
	plain := true
	for i := 0; i < len(s) && plain; i++ {
		plain = s[i] >= ' ' && s[i] < 0x7f && s[i] != '#'
	}
	if plain {
		return s
	}
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case size == 1 && (r == utf8.RuneError || IsDeceptive(r)) || strings.HasPrefix(s, "##["):
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case IsDeceptive(r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

// QuoteName escapes the file name with Sanitize, and doubles backslashes so that distinct names produce distinct results.
func QuoteName(name string) string { return Sanitize(strings.ReplaceAll(name, `\`, `\\`)) }

// QuoteShell quotes s as one argument of a shell command, in a form that is safe to print.
func QuoteShell(s string) string {
	const safeCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@,"
	switch {
	case s != "" && strings.Trim(s, safeCharacters) == "":
		return s
	case Sanitize(s) != s:
		return "$'" + strings.ReplaceAll(QuoteName(s), "'", `\x27`) + "'"
	}
	return Quote(s)
}

// Quote quotes s as one argument for any POSIX shell, without escaping control characters.
func Quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// FormatSize formats a byte count with a binary unit.
func FormatSize(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// FormatCount formats count with its noun.
func FormatCount[N int | int64](count N, singular, plural string) string {
	if count == 1 {
		return "1 " + singular
	}
	return humanize.Comma(int64(count)) + " " + plural
}

// StripBOM strips a byte-order mark, and decodes UTF-16 if the mark specifies it. Other bytes are unchanged.
func StripBOM(r io.Reader) io.Reader {
	return transform.NewReader(r, encoding.BOMOverride(transform.Nop))
}
