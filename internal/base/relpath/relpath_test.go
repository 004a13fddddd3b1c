package relpath_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

func TestClean(t *testing.T) {
	for path, expected := range map[string]string{"a/b": "a/b", "./a//b/.": "a/b", ".": "", "..a/...": "..a/..."} {
		actual, inside := relpath.Clean(path)
		require.True(t, inside, path)
		require.Equal(t, expected, actual)
	}
	for _, path := range []string{"/a", "..", "a/../b", "a/..", "a\x00b"} {
		_, inside := relpath.Clean(path)
		require.False(t, inside, path)
	}
}

func TestPrefixesEndAtASlash(t *testing.T) {
	set, moves := relpath.NewSet("a/b"), relpath.Map{"a/b": "x"}
	for path, moved := range map[string]string{"a/b": "x", "a/b/c": "x/c", "a/bc": "a/bc", "a": "a"} {
		within := moved != path
		require.Equal(t, moved, moves.Apply(path))
		require.Equal(t, within, relpath.IsWithin(path, "a/b"), path)
		require.Equal(t, within, set.Covers(path), path)
		require.Equal(t, within, set.CoversIn(relpath.Split(path)), path)
	}
}

func TestGlobs(t *testing.T) {
	for _, c := range []struct {
		pattern, path string
		covers        bool
	}{
		{"x", "a/x/b", true},
		{"x/", "a/x/b", false},
		{"x/", "x", false},
		{"x/", "x/b", true},
		{"./x", "a/x", false},
		{"./x", "x/a", true},
		{"a/*.go", "a/b/c.go", false},
		{"a/**/*.go", "a/b/c.go", true},
		{"\xff", "\xfe", false},
		{relpath.EscapeGlob("[a]*"), "[a]*", true},
		{relpath.EscapeGlob("[a]*"), "ab", false},
	} {
		globs, err := relpath.ParseGlobs([]string{c.pattern})
		require.NoError(t, err)
		require.Equal(t, c.covers, globs.Covers(c.path, false), "%q", c.pattern)
		for path := c.path; c.covers && path != ""; path, _ = relpath.Split(path) {
			require.True(t, globs.MayCover(path), "%q", c.pattern)
		}
	}
	for _, pattern := range []string{"", ".", "/a", "../a", "[", strings.Repeat("{a,b}", 9)} {
		_, err := relpath.ParseGlobs([]string{pattern})
		require.ErrorIs(t, err, fs.ErrInvalid, pattern)
	}
}
