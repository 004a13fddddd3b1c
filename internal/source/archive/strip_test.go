//go:build linux || darwin

package archive_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/source/archive"
)

func newDir(name string) member {
	return member{header: tar.Header{Name: name, Mode: 0o755, Typeflag: tar.TypeDir}}
}

func newSymlink(name, target string) member {
	return member{header: tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}}
}

func createZip(t *testing.T, members ...member) io.Reader {
	t.Helper()
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, m := range members {
		content, err := w.Create(m.header.Name)
		require.NoError(t, err)
		_, err = io.WriteString(content, m.content)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return &out
}

func listPaths(root *model.Entry) []string {
	var all []string
	for at := range root.All() {
		all = append(all, at.Path())
	}
	return all
}

func TestStrip(t *testing.T) {
	members := []member{
		newDir("./"), newDir("./top/"), newFile("./top/f", "1"), newFile("a//b//d/g", "2"), newFile("./top/secret", "3"),
	}
	for _, input := range []io.Reader{createTar(t, members...), createZip(t, members...)} {
		from := newSpooledSource(t, input)
		from.Strip = 2
		exact := newRequest("secret")
		exact.MaxEntries = 3
		listed, err := from.List(t.Context(), exact)
		require.NoError(t, err)
		require.Nil(t, listed.Limit)
		require.Equal(t, []string{"d", "d/g", "f"}, listPaths(listed.Root))
		requireContent(t, from, listed.Root, "d/g", "2")
	}
}

func TestStripOfLinksAndDuplicates(t *testing.T) {
	from := newSpooledSource(t, createTar(t,
		newFile("a/f", "1"), newHardLink("a/link1", "a/f"), newSymlink("a/link", "a/f"), newFile("a/g", "old"), newFile("b/g", "new")))
	from.Strip = 1
	listed, err := from.List(t.Context(), newRequest())
	require.NoError(t, err)
	requireContent(t, from, listed.Root, "link1", "1")
	requireContent(t, from, listed.Root, "g", "new")
	require.Equal(t, "a/f", listed.Root.FindChild("link").Target())
	require.EqualValues(t, len("old"), listed.Overwritten)
}

func TestStripReportsUnsafeMembers(t *testing.T) {
	for _, unsafe := range []member{newFile("../f", ""), newFile("/f", ""), newHardLink("a/h", "../g"), newSymlink("b/g", "x")} {
		from := archive.Source{Input: createTar(t, newFile("a/g", ""), unsafe), Strip: 1}
		listed, err := from.List(t.Context(), newRequest())
		require.NoError(t, err)
		require.Len(t, listed.Unsafe, 1, unsafe.header.Name)
	}
	for _, input := range []io.Reader{
		createTar(t, newFile("README", "")), createTar(t, newSymlink("README", "x")), createZip(t, newFile("README", "")),
	} {
		_, err := (&archive.Source{Input: input, Strip: 1}).List(t.Context(), newRequest())
		require.ErrorContains(t, err, "README: --strip-components 1 removes the whole name")
	}
}

func TestStripSkipsMacOSMetadata(t *testing.T) {
	from := archive.Source{Strip: 1, Input: createTar(t,
		newFile("._pkg", "x"), newFile(".DS_Store", "x"), newDir("pkg/"), newFile("pkg/._a", "x"), newFile("pkg/a", "x"))}
	listed, err := from.List(t.Context(), newRequest())
	require.NoError(t, err)
	require.Equal(t, []string{"._a", "a"}, listPaths(listed.Root))
	require.Empty(t, from.Warnings)
}

func TestStripWarnsOfMergedDirectories(t *testing.T) {
	from := archive.Source{Strip: 1, Input: createTar(t, newFile("a/f", ""), newFile("b/g", ""), newFile("c/h", ""))}
	_, err := from.List(t.Context(), newRequest())
	require.NoError(t, err)
	require.Len(t, from.Warnings, 1)
	require.Equal(t, "--strip-components 1 merges the directories a and b", from.Warnings[0].Message)
}
