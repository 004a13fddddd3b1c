//go:build linux || darwin

package copier_test

import (
	"cmp"
	"crypto/sha256"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func TestCopyIsAtomic(t *testing.T) {
	original, parent := testkit.TempDir(t), testkit.TempDir(t)
	testkit.CreateRandomTree(t, testkit.NewRandom(0), testkit.CreateTree(t, original, "f=abc"), 60)
	root, err := disk.Open(original, 0)
	require.NoError(t, err)
	defer root.Close()
	listed, err := root.Scan(t.Context(), disk.Scan{})
	require.NoError(t, err)
	copyTo := func(path string) error {
		c := copier.Copier{
			Job: content.NewJob(t.Context(), model.SHA256), From: disk.Source{Root: root},
			Mode: func(_ *model.Entry, original uint16) uint16 { return cmp.Or(original, 0o755) },
		}
		return copier.CreateDirAtomically(t.Context(), path, 0, false, func(to *disk.Root) error {
			return c.Copy(t.Context(), listed.Root, to)
		})
	}
	require.NoError(t, copyTo(parent+"/copy"))
	require.Equal(t, testkit.DescribeContent(t, original), testkit.DescribeContent(t, parent+"/copy"))
	require.EqualValues(t, sha256.Sum256([]byte("abc")), listed.Root.FindChild("f").Sum)

	before := testkit.DescribeTree(t, parent)
	require.ErrorIs(t, copyTo(parent+"/copy"), fs.ErrExist)
	listed.Root.FindChild("f").Sum[0]++
	require.ErrorIs(t, copyTo(parent+"/new/parents/copy"), model.ErrChanged)
	require.Equal(t, before, testkit.DescribeTree(t, parent))
}
