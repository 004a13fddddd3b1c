//go:build linux || darwin

package store_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func TestTempDirExistsUntilItsStoreIsClosed(t *testing.T) {
	path := testkit.TempDir(t) + "/new/store"
	first, err := store.Create(t.Context(), path, 0, false)
	require.NoError(t, err)
	dir, err := first.CreateTempDir(t.Context())
	require.NoError(t, err)
	testkit.CreateTree(t, dir.Path, "d/f=x")

	second, err := store.Create(t.Context(), path, 0, false)
	require.NoError(t, err)

	second.Close(t.Context())
	require.FileExists(t, dir.Abs("d/f"), "the temporary directory of a running process must not be deleted")

	first.Close(t.Context())
	require.NoDirExists(t, filepath.Dir(path))
}
