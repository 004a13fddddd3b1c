//go:build linux || darwin

package source_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func createListedTree(t *testing.T, entries ...string) (disk.Source, *model.Entry) {
	t.Helper()
	root, err := disk.Open(testkit.CreateTree(t, testkit.TempDir(t), entries...), 0)
	require.NoError(t, err)
	t.Cleanup(root.Close)
	files := disk.Source{Root: root}
	all, err := files.List(t.Context(), source.Request{})
	require.NoError(t, err)
	return files, all.Root
}

func TestForEachFileVisitsEachSelectedFileOnce(t *testing.T) {
	entries, expected := []string{"link->wide", "unselected=x"}, []string{"wide/sub/f"}
	for i := range 600 {
		expected = append(expected, fmt.Sprint("wide/", i))
	}
	files, root := createListedTree(t, append(entries, expected...)...)
	var mutex sync.Mutex
	var actual []string
	require.NoError(t, source.ForEachFile(t.Context(), 4, files, root, func(e *model.Entry) bool { return e.Size == 0 },
		func(_ *pool.Worker, _ source.Reader, dir string, entry *model.Entry) error {
			mutex.Lock()
			defer mutex.Unlock()
			actual = append(actual, relpath.Join(dir, entry.Name))
			return nil
		}))
	require.ElementsMatch(t, expected, actual)
}

func TestMapPathsReadsFromSourcePaths(t *testing.T) {
	files, root := createListedTree(t, "unmapped=1", "file=2", "dir/sub/f=3")
	toSource := relpath.Map{"new/name": "file", "other": "dir", "empty": ""}
	for path, expected := range map[string]string{"unmapped": "1", "new/name": "2", "other/sub/f": "3", "empty": ""} {
		entry := model.Entry{}
		if expected != "" {
			entry = *root.Lookup(toSource.Apply(path))
		}
		_, entry.Name = relpath.Split(path)
		actual, err := source.ReadAll(t.Context(), source.MapPaths(files, toSource), path, &entry, model.BLAKE3)
		require.NoError(t, err, path)
		require.Equal(t, expected, string(actual))
	}
}

func TestReadRejectsHashMismatch(t *testing.T) {
	files, root := createListedTree(t, "forged=1", "grown=1")
	root.FindChild("forged").Hashed = true
	testkit.CreateTree(t, files.Root.Path, "grown=12")
	for _, entry := range root.Children() {
		_, err := source.ReadAll(t.Context(), files, entry.Name, entry, model.BLAKE3)
		require.ErrorIs(t, err, model.ErrChanged, entry.Name)
	}
}
