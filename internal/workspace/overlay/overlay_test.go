//go:build linux

package overlay

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func TestSelectEvictions(t *testing.T) {
	for name, test := range map[string]struct {
		maxPlainSize, maxTotalSize int64
		expected                   []string
	}{
		"within both limits":             {30, 130, []string{"obsolete"}},
		"over the plain limit":           {29, 130, []string{"obsolete", "old"}},
		"over the total limit":           {30, 129, []string{"obsolete", "dependencies"}},
		"plain layers are evicted first": {20, 120, []string{"obsolete", "old"}},
		"only retained remain":           {0, 0, []string{"obsolete", "old", "new", "dependencies"}},
	} {
		entries := []cacheEntry{
			{name: "new", size: 10, lastUse: 4},
			{name: "old", size: 10, lastUse: 3},
			{name: "dependencies", size: 100, lastUse: 2, hasDependencies: true},
			{name: "retained", size: 10, lastUse: 1, isRetained: true},
			{name: "obsolete", isObsolete: true},
		}
		require.Equal(t, test.expected, selectEvictions(entries, test.maxPlainSize, test.maxTotalSize), name)
	}
}

func buildTree(paths ...string) *model.Entry {
	tree := &model.Entry{Kind: model.Dir}
	for _, path := range paths {
		tree = tree.WithEntry(path, &model.Entry{Kind: model.File})
	}
	return tree
}

func describeLayer(layer *model.Entry) string {
	var lines []string
	for cursor := range layer.All() {
		lines = append(lines, cursor.Path()+":"+cursor.Kind.String())
	}
	return strings.Join(lines, " ")
}

func TestSubtractTree(t *testing.T) {
	below := buildTree("a/edited", "a/removed", "a/same", "b/c/same", "d/x", "f")
	above := model.Merge(below.WithoutPaths(relpath.NewSet("a/removed")), buildTree("a/edited", "d", "f/new"))
	require.Equal(t, "a:directory a/edited:file a/removed:device d:file f:directory f/new:file",
		describeLayer(subtractTree("", below, above, nil)))

	isReusable := func(path string, _ *model.Entry) bool { return path != "b/c/same" && path != "d" }
	require.Equal(t, "b:directory b/c:directory b/c/same:file d:directory", describeLayer(subtractTree("", below, below, isReusable)))
}

func TestIncludeSubtree(t *testing.T) {
	view := &View{NameFilter: map[string][]string{"": {"a"}, "a": {"x"}, "a/x": {"y"}}}
	view.includeSubtree("a/x")
	view.includeSubtree("b/c")
	require.Equal(t, map[string][]string{"": {"a", "b"}, "a": {"x"}, "b": {".gitignore", "c"}}, view.NameFilter)
	require.Equal(t, "a:directory a/x:directory a/x/z:file b:directory b/c:file",
		describeLayer(view.applyFilter("", buildTree("a/other", "a/x/z", "b/c", "b/other", "other"))))
}

func TestTranslateID(t *testing.T) {
	ids := idMap{{ID: 0, ParentID: 1000, Count: 1}, {ID: 1, ParentID: 100_000, Count: 10}}
	parentID, err := ids.translateID("uid", 10)
	require.NoError(t, err)
	require.EqualValues(t, 100_009, parentID)
	_, err = ids.translateID("uid", 11)
	require.ErrorContains(t, err, "uid 11 is not mapped")
}

func TestCacheSlotReplacesInvalidLayer(t *testing.T) {
	hex := strings.Repeat("0", 64)
	slot := cacheSlot{snapshot: gittest.Open(t, testkit.CreateTree(t, t.TempDir(), hex+"/")+"/"+hex), key: "key"}
	buildCount := 0
	openLayer := func() *cachedLayer {
		layer, err := slot.findOrBuild(t.Context(), func(*disk.Root) (layerContent, error) {
			buildCount++
			return layerContent{
				index:    layerIndex{Layers: []manifest.Digest{manifest.New(manifest.BLAKE3, model.Sum{1})}},
				manifest: &manifest.Manifest{Algorithm: manifest.BLAKE3, Root: buildTree()},
			}, nil
		})
		require.NoError(t, err)
		return layer
	}
	openLayer().Close()
	inUse := openLayer()
	require.Equal(t, 1, buildCount)

	require.NoError(t, os.Remove(inUse.Abs(manifestFile)))
	replacement := openLayer()
	require.NotEqual(t, inUse.Path, replacement.Path)
	require.DirExists(t, inUse.Abs(treeDir), "a locked layer must not be deleted")
	inUse.Close()
	replacement.Close()

	rebuilt := openLayer()
	defer rebuilt.Close()
	require.Equal(t, inUse.Path, rebuilt.Path)
	require.Equal(t, 3, buildCount)
}
