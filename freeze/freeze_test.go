package freeze_test

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/freeze"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

const frozenRoot = 0o500

func newTree(t *testing.T) string {
	t.Helper()
	return testkit.CreateTree(t, testkit.TempDir(t)+"/tree", "a=1", "d/run*=2", "empty/")
}

func getMode(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode().Perm()
}

func TestFreezeVerifyThawRemove(t *testing.T) {
	dir := newTree(t)
	frozen, err := freeze.Freeze(t.Context(), dir, freeze.Options{})
	require.NoError(t, err)
	require.EqualValues(t, frozenRoot, getMode(t, dir))
	verified, err := freeze.Verify(t.Context(), dir, freeze.VerifyOptions{})
	require.NoError(t, err)
	require.Equal(t, frozen.Digest, verified.Digest)

	_, err = freeze.Thaw(t.Context(), dir, freeze.ThawOptions{})
	require.NoError(t, err)
	require.EqualValues(t, 0o600, getMode(t, dir+"/a"))
	_, err = freeze.Remove(t.Context(), dir, freeze.RemoveOptions{})
	require.ErrorIs(t, err, compare.ErrDiffers, "a thawed tree is not a snapshot")

	_, err = freeze.Freeze(t.Context(), dir, freeze.Options{})
	require.NoError(t, err)
	_, err = freeze.Remove(t.Context(), dir, freeze.RemoveOptions{})
	require.NoError(t, err)
	require.NoDirExists(t, dir)
	require.NoFileExists(t, frozen.ManifestPath)
}

func TestModesAreRestoredIfTheManifestCannotBeWritten(t *testing.T) {
	dir := newTree(t)
	before := testkit.DescribeTree(t, dir)
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	_, err := freeze.Freeze(t.Context(), dir, freeze.Options{ManifestOutput: writer})
	require.ErrorIs(t, err, io.ErrClosedPipe)
	require.Equal(t, before, testkit.DescribeTree(t, dir))
}

func TestFreezePreservesExternalHardlinkMode(t *testing.T) {
	dir := newTree(t)
	outside := filepath.Join(filepath.Dir(dir), "outside")
	require.NoError(t, os.Link(dir+"/a", outside))
	before := getMode(t, outside)
	_, err := freeze.Freeze(t.Context(), dir, freeze.Options{})
	require.ErrorIs(t, err, rules.ErrViolation)
	_, err = freeze.Freeze(t.Context(), dir, freeze.Options{DetachHardlinks: true})
	require.NoError(t, err)
	require.EqualValues(t, 0o400, getMode(t, dir+"/a"))
	require.Equal(t, before, getMode(t, outside))
}
