package model_test

import (
	"fmt"
	"io/fs"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func listPaths(root *model.Entry) (list []string) {
	for cursor := range root.All() {
		list = append(list, cursor.Path())
	}
	return list
}

func buildTree(t *testing.T, files ...string) *model.Entry {
	t.Helper()
	builder := model.NewBuilder()
	for _, path := range files {
		_, existed, err := builder.Add(path, model.File)
		require.NoError(t, err)
		require.False(t, existed)
	}
	return builder.Finish()
}

func TestBuilderSortsUnorderedInput(t *testing.T) {
	require.Equal(t, []string{"a", "a/b", "a.b", "b"}, listPaths(buildTree(t, "a.b", "b", "a/b")))
	var files []string
	for n := range 500 {
		files = append(files, fmt.Sprintf("d%d/f%03d", n%3, n))
	}
	slices.Sort(files)
	expected := listPaths(buildTree(t, files...))
	testkit.NewRandom(0).Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	require.Equal(t, expected, listPaths(buildTree(t, files...)))
}

func TestWithEntryDoesNotModifyTheOriginal(t *testing.T) {
	root := buildTree(t, "a/b", "a/c")
	require.Equal(t, []string{"a", "a/c", "x", "x/y", "x/y/b", "x/y/c"}, listPaths(root.WithEntry("a/b", nil).WithEntry("x/y", root.FindChild("a"))))
	require.Equal(t, []string{"a", "a/b", "a/c"}, listPaths(root))
}

func TestGlobs(t *testing.T) {
	for _, c := range []struct {
		pattern, canonical string
		covers, misses     []string
	}{
		{"x", "x", []string{"x", "a/x", "a/x/b"}, []string{"xy", "a/yx"}},
		{"./x/", "x/", []string{"x", "x/b"}, []string{"a/x"}},
		{"./x", "./x", []string{"x", "x/b"}, []string{"a/x"}},
		{"./a//b/", "a/b/", []string{"a/b/c"}, []string{"a", "c/a/b"}},
		{"a/**/*.{go,c}", "a/**/*.{go,c}", []string{"a/x.go", "a/b/c/x.c"}, []string{"x.go", "a/x.h"}},
		{"{a,b}/c", "{a,b}/c", []string{"b/c"}, []string{"c"}},
		{"\xff", "\xff", []string{"\xff"}, []string{"\xfe", "\ufffd"}},
		{relpath.EscapeGlob(`[a]*\`), `\[a\]\*\\`, []string{`[a]*\`}, []string{"a"}},
	} {
		globs, err := relpath.ParseGlobs([]string{c.pattern, c.pattern})
		require.NoError(t, err)
		require.Equal(t, relpath.Globs{c.canonical}, globs)
		for _, path := range c.covers {
			require.True(t, globs.Covers(path, true), "%s %s", c.pattern, path)
			for ; path != ""; path, _ = relpath.Split(path) {
				require.True(t, globs.MayCover(path), "%s %s", c.pattern, path)
			}
		}
		for _, path := range c.misses {
			require.False(t, globs.Covers(path, true), "%s %s", c.pattern, path)
		}
	}
	for _, invalid := range []string{"", ".", "/a", "../a", "[a", "{a"} {
		_, err := relpath.ParseGlobs([]string{invalid})
		require.ErrorIs(t, err, fs.ErrInvalid, invalid)
	}
}
