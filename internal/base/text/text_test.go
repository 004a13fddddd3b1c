package text_test

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

func TestQuoteNameAndQuoteShellEscapeInput(t *testing.T) {
	for _, c := range []struct{ raw, name, shell string }{
		{"a/b.txt", "a/b.txt", "a/b.txt"},
		{"", "", "''"},
		{"é $x", "é $x", "'é $x'"},
		{"it's", "it's", `'it'\''s'`},
		{`a\x0a`, `a\\x0a`, `'a\x0a'`},
		{"a\n'", `a\x0a'`, `$'a\x0a\x27'`},
		{"\x1b[2J\xff", `\x1b[2J\xff`, `$'\x1b[2J\xff'`},
		{"\u202e", `\u202e`, `$'\u202e'`},
		{"x##[error]", `x\x23#[error]`, `$'x\x23#[error]'`},
	} {
		require.Equal(t, c.name, text.QuoteName(c.raw))
		require.Equal(t, c.shell, text.QuoteShell(c.raw))
	}
}

func TestStripBOM(t *testing.T) {
	for raw, expected := range map[string]string{"\xef\xbb\xbfab": "ab", "\xff\xfea\x00b\x00": "ab", "a\xff": "a\xff"} {
		actual, err := io.ReadAll(text.StripBOM(strings.NewReader(raw)))
		require.NoError(t, err)
		require.Equal(t, expected, string(actual))
	}
}
