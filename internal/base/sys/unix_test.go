//go:build linux || darwin

package sys_test

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func openTempDir(t *testing.T, entries ...string) sys.FD {
	t.Helper()
	dir, err := sys.OpenDirPath(testkit.CreateTree(t, testkit.TempDir(t), entries...))
	require.NoError(t, err)
	t.Cleanup(func() { _ = dir.Close() })
	return dir
}

func TestNoCallFollowsSymlinkOrTruncatesName(t *testing.T) {
	dir := openTempDir(t, "d/sub/", "f=x", "to-d->d", "to-f->f", "dangling->missing")
	getError := func(_ sys.FD, err error) error { return err }
	for name, err := range map[string]error{
		"OpenDir":           getError(dir.OpenDir("to-d")),
		"OpenDir below":     getError(dir.OpenDir("to-d/sub")),
		"OpenDirNoSymlinks": getError(dir.OpenDirNoSymlinks("to-d/sub")),
		"OpenFile":          getError(dir.OpenFile("to-f")),
		"OpenFile, NUL":     getError(dir.OpenFile("f\x00x")),
		"Create":            getError(dir.Create("dangling", 0o600)),
		"OpenToOverwrite":   getError(dir.OpenToOverwrite("to-f", 0o600)),
		"RenameNew":         dir.RenameNew("f", dir, "dangling"),
	} {
		require.Error(t, err, name)
	}
}

func TestImmutableFlag(t *testing.T) {
	dir := openTempDir(t)
	changed, err := dir.SetImmutable(true)
	if err != nil {
		t.Skip("skipped: cannot set the immutable flag on this system:", err)
	}
	defer func() { _, _ = dir.SetImmutable(false) }()
	require.True(t, changed)
	require.ErrorIs(t, dir.Mkdir("a", 0o700), fs.ErrPermission)
	restore := dir.ClearImmutableFlags()
	require.NoError(t, dir.Mkdir("a", 0o700))
	restore()
	require.ErrorIs(t, dir.Rmdir("a"), fs.ErrPermission)
}

func TestMountPointsIncludeRoot(t *testing.T) {
	points, err := sys.ListMountPoints()
	require.NoError(t, err)
	require.Contains(t, points, "/")
}
