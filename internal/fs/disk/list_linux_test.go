package disk

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// createScannedDir returns the directory "d" of a tree that was created before the clock's last tick, and then scanned.
func createScannedDir(t *testing.T) *Dir {
	t.Helper()
	path := testkit.CreateTree(t, testkit.TempDir(t), "d/a=1")
	for createdAt := time.Now().UnixNano(); sys.ReadFileClock() <= createdAt; {
		time.Sleep(time.Millisecond)
	}
	root, err := Open(path, 1)
	require.NoError(t, err)
	t.Cleanup(root.Close)
	if !root.FD.IsCtimeReliable() {
		t.Skip("skipped: this filesystem's ctime is not reliable")
	}
	scanned, err := root.Scan(t.Context(), Scan{})
	require.NoError(t, err)
	d, err := root.OpenDir("d")
	require.NoError(t, err)
	t.Cleanup(d.Close)
	d.Entry = scanned.Root.FindChild("d")
	return d
}

func statDir(t *testing.T, d *Dir) sys.Stat {
	t.Helper()
	stat, err := d.FD.Stat()
	require.NoError(t, err)
	return stat
}

func TestIsListingUnchanged(t *testing.T) {
	t.Run("is true after the caller's own chmod", func(t *testing.T) {
		d := createScannedDir(t)
		require.NoError(t, d.FD.Chmod(0o500))
		require.True(t, d.IsListingUnchanged(statDir(t, d)))
	})
	t.Run("detects a new name despite a restored mtime", func(t *testing.T) {
		d := createScannedDir(t)
		require.NoError(t, d.FD.Mkdir("new", 0o700))
		require.NoError(t, os.Chtimes(d.Root.Abs("d"), time.Time{}, time.Unix(0, d.Stat.Mtime)))
		d.Stat = statDir(t, d)
		require.False(t, d.IsListingUnchanged(d.Stat))
	})
	t.Run("detects a new name just before the chmod", func(t *testing.T) {
		d := createScannedDir(t)
		require.NoError(t, d.FD.Mkdir("new", 0o700))
		require.NoError(t, d.FD.Chmod(0o500))
		require.False(t, d.IsListingUnchanged(statDir(t, d)))
	})
	t.Run("is false for a timestamp in the current clock tick", func(t *testing.T) {
		d := createScannedDir(t)
		d.Root.opened = d.Stat.Ctime
		require.False(t, d.IsListingUnchanged(d.Stat))
	})
	t.Run("is false for a timestamp in the current second at one-second resolution", func(t *testing.T) {
		d := createScannedDir(t)
		d.Stat.Ctime, d.Stat.Mtime, d.Root.opened = 7e9, 7e9, 7.9e9
		CopyStat(d.Entry, d.Stat)
		require.False(t, d.IsListingUnchanged(d.Stat))
	})
}
