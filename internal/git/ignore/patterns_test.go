package ignore

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func TestLoadPatterns(t *testing.T) {
	for _, content := range []string{
		"*.o\nbuild/\n", "*.o\rbuild/\r", "\ufeff*.o\r\n\r\n# comment\r\nbuild/  ", "\xff\xfe*\x00.\x00o\x00\n\x00b\x00u\x00i\x00l\x00d\x00/\x00",
	} {
		dir := testkit.CreateTree(t, t.TempDir(), "patterns="+content)
		patterns, err := LoadPatterns(t.Context(), []string{"!keep.o", "/top"}, []string{dir + "/patterns"})
		require.NoError(t, err)
		for path, expected := range map[string]bool{
			"a/x.o": true, "a/keep.o": false, "build": false, "a/build/keep.o": true, "top": true, "a/top": false,
		} {
			require.Equal(t, expected, patterns.Covers(path, false), "%s with %q", path, content)
		}
	}
}

func TestLoadPatternsRejectsBadInput(t *testing.T) {
	for _, line := range []string{"", "#a", "[a", "./build"} {
		_, err := LoadPatterns(t.Context(), []string{line}, nil)
		require.ErrorIs(t, err, fs.ErrInvalid, line)
	}
	_, err := LoadPatterns(t.Context(), nil, []string{t.TempDir() + "/missing"})
	require.ErrorIs(t, err, fs.ErrNotExist)

	patterns, err := LoadPatterns(t.Context(), nil, nil)
	require.NoError(t, err)
	require.False(t, patterns.Covers("a", false))
}

func TestIndexSeparatesSimilarPatterns(t *testing.T) {
	var content strings.Builder
	for index := range 2000 {
		fmt.Fprintf(&content, "name%[1]d\n*.ext%[1]d\n*mid%[1]d*\nsrc/generated/*.g%[1]d\n**/dir%[1]d/\n", index)
	}
	index := newPatternIndex(parsePatterns(content.String()))
	for key, candidates := range index.byLiteral {
		require.Len(t, candidates, 1, key.text)
	}
	for _, path := range []string{"a/name7", "x.ext1999", "a-mid12-b", "src/generated/x.g5", "dir3", "a/b/dir3"} {
		ignored, _ := index.matchPath(path, true)
		require.True(t, ignored, path)
	}
}

func TestLineCountAboveLimitIsRejected(t *testing.T) {
	dir := testkit.CreateTree(t, t.TempDir(), ".gitignore="+strings.Repeat("\n", maxTotalLines+1))
	tree, files := gittest.List(t, dir, false)
	_, err := New(t.Context(), tree, files, model.BLAKE3).IsIgnored("a", false)
	require.ErrorContains(t, err, "limit of 1000000 lines")
}
