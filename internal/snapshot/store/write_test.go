//go:build linux || darwin

package store_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// largeContent is larger than a worker's buffer.
var largeContent = strings.Repeat("x", pool.BufferSize+1)

// newTree creates a source directory with entries, in the syntax of testkit.CreateTree.
func newTree(t *testing.T, options store.Options, entries ...string) store.Tree {
	t.Helper()
	root, err := disk.Open(testkit.CreateTree(t, testkit.TempDir(t), entries...), 0)
	require.NoError(t, err)
	t.Cleanup(root.Close)
	listed, err := root.Scan(t.Context(), disk.Scan{})
	require.NoError(t, err)
	return store.Tree{Options: options, Root: listed.Root, Algorithm: model.BLAKE3, Files: disk.Source{Root: root}}
}

func writeAndPublish(ctx context.Context, s *store.Store, tree store.Tree) (store.Published, error) {
	pending, err := s.WriteTree(ctx, tree)
	if err != nil {
		return store.Published{}, err
	}
	return pending.Publish(ctx)
}

// publishTree publishes tree through a new Store, as a single command does.
func publishTree(t *testing.T, storePath string, tree store.Tree) store.Published {
	t.Helper()
	s, err := store.Create(t.Context(), storePath, 0, tree.WorldReadable)
	require.NoError(t, err)
	defer s.Close(t.Context())
	published, err := writeAndPublish(t.Context(), s, tree)
	require.NoError(t, err)
	return published
}

func publishEntries(t *testing.T, storePath string, entries ...string) store.Published {
	t.Helper()
	return publishTree(t, storePath, newTree(t, store.Options{}, entries...))
}

func verifySnapshot(t *testing.T, path string) (findings rules.Findings, err error) {
	t.Helper()
	opened, err := snapshot.Open(t.Context(), path, snapshot.Pin{}, 0, &findings)
	require.NoError(t, err)
	defer opened.Close()
	_, err = opened.Verify(t.Context(), true, &findings)
	return findings, err
}

func requireIntact(t *testing.T, snapshots ...store.Published) {
	t.Helper()
	for _, published := range snapshots {
		findings, err := verifySnapshot(t, published.Path)
		require.NoError(t, err)
		require.Empty(t, findings)
	}
}

func statFile(t *testing.T, path string) fs.FileInfo {
	t.Helper()
	info, err := os.Lstat(path)
	require.NoError(t, err)
	return info
}

func isSameFile(t *testing.T, path, otherPath string) bool {
	t.Helper()
	return os.SameFile(statFile(t, path), statFile(t, otherPath))
}

func countObjects(t *testing.T, storePath string) int {
	t.Helper()
	paths, err := filepath.Glob(storePath + "/" + disk.ObjectsDirName + "/*/*")
	require.NoError(t, err)
	return len(paths)
}

func editFile(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.Chmod(path, 0o600))
	require.NoError(t, os.WriteFile(path, []byte(content), 0))
}

func TestDistinctFilesAreStoredOnce(t *testing.T) {
	t.Parallel()
	path := testkit.TempDir(t)
	first := publishEntries(t, path, "a=1", "d/copy=1", "run*=1", "large="+largeContent, "link->a")
	second := publishEntries(t, path, "b=1", "large2="+largeContent, "other=2")
	public := publishTree(t, path, newTree(t, store.Options{WorldReadable: true}, "c=1"))

	require.True(t, isSameFile(t, first.Path+"/a", first.Path+"/d/copy"))
	require.True(t, isSameFile(t, first.Path+"/a", second.Path+"/b"))
	require.True(t, isSameFile(t, first.Path+"/large", second.Path+"/large2"))
	require.False(t, isSameFile(t, first.Path+"/a", first.Path+"/run"))
	require.False(t, isSameFile(t, first.Path+"/a", public.Path+"/c"))
	require.Equal(t, 5, countObjects(t, path))
	requireIntact(t, first, second, public)
}

func TestHashedEntryIsLinkedWithoutItsSource(t *testing.T) {
	t.Parallel()
	path, tree := testkit.TempDir(t), newTree(t, store.Options{}, "a=1", "b=2")
	first := publishTree(t, path, tree)
	testkit.RemoveTree(t, tree.Files.(disk.Source).Root.Path)
	tree.Root = tree.Root.WithEntry("b", nil)

	second := publishTree(t, path, tree)
	require.False(t, second.Reused)
	require.True(t, isSameFile(t, first.Path+"/a", second.Path+"/a"))
}

func TestGoroutinesShareOneStore(t *testing.T) {
	t.Parallel()
	path := testkit.TempDir(t)
	s, err := store.Create(t.Context(), path, 0, false)
	require.NoError(t, err)
	results := make([]store.Published, 8)
	var group sync.WaitGroup
	for index := range results {
		tree := newTree(t, store.Options{}, "common=1", "large="+largeContent, "own="+strings.Repeat("y", index/2))
		group.Go(func() {
			var err error
			results[index], err = writeAndPublish(t.Context(), s, tree)
			assert.NoError(t, err)
		})
	}
	group.Wait()
	s.Close(t.Context())
	requireIntact(t, results...)
	for index, published := range results {
		require.True(t, isSameFile(t, results[0].Path+"/large", published.Path+"/large"))
		require.NotEqual(t, published.Reused, results[index^1].Reused)
	}
}

func TestDiscardedTreeLeavesNoObject(t *testing.T) {
	t.Parallel()
	path := testkit.TempDir(t) + "/store"
	writeAndDiscard := func() {
		s, err := store.Create(t.Context(), path, 0, false)
		require.NoError(t, err)
		defer s.Close(t.Context())
		pending, err := s.WriteTree(t.Context(), newTree(t, store.Options{}, "a=1", "solution=2"))
		require.NoError(t, err)
		pending.Discard(t.Context())
	}
	writeAndDiscard()
	require.NoDirExists(t, path)
	publishEntries(t, path, "a=1")
	writeAndDiscard()
	require.Equal(t, 1, countObjects(t, path))
}

func TestOneCaptureRepairsEverySnapshot(t *testing.T) {
	t.Parallel()
	for _, content := range []string{"1", largeContent} {
		path := testkit.TempDir(t)
		first, second := publishEntries(t, path, "a="+content), publishEntries(t, path, "d/b="+content, "c="+content)
		editFile(t, first.Path+"/a", "edited")
		for _, published := range []store.Published{first, second} {
			_, err := verifySnapshot(t, published.Path)
			require.Error(t, err)
		}

		third := publishEntries(t, path, "e="+content, "f="+content)
		require.Len(t, third.Findings, 1)
		requireIntact(t, first, second, third)
		require.True(t, isSameFile(t, first.Path+"/a", second.Path+"/d/b"))
		backups, err := filepath.Glob(path + "/" + disk.BackupPrefix + "*")
		require.NoError(t, err)
		require.Len(t, backups, 1)
		saved, err := os.ReadFile(backups[0])
		require.NoError(t, err)
		require.Equal(t, "edited", string(saved))
	}
}

func TestWriteBitIsAWarningUntilTheNextCapture(t *testing.T) {
	t.Parallel()
	path := testkit.TempDir(t)
	first, second := publishEntries(t, path, "a=1"), publishEntries(t, path, "b=1")
	require.NoError(t, os.Chmod(first.Path+"/a", 0o600))
	findings, err := verifySnapshot(t, second.Path)
	require.NoError(t, err)
	require.Len(t, findings, 1)
	require.Equal(t, rules.Warn, findings[0].Severity)

	requireIntact(t, publishEntries(t, path, "c=1"), first, second)
}

func TestWorldReadableChangesNoOtherSnapshot(t *testing.T) {
	t.Parallel()
	path := testkit.TempDir(t)
	first, second := publishEntries(t, path, "d/a=1"), publishEntries(t, path, "b=1")
	before := testkit.DescribeTree(t, second.Path)

	again := publishTree(t, path, newTree(t, store.Options{WorldReadable: true}, "d/a=1"))
	require.True(t, again.Reused)
	for name, mode := range map[string]fs.FileMode{"": 0o555, "/d": 0o555, "/d/a": 0o444, ".manifest": 0o644} {
		require.Equal(t, mode, statFile(t, first.Path+name).Mode().Perm(), name)
	}
	require.Equal(t, before, testkit.DescribeTree(t, second.Path))
	requireIntact(t, first, second)
}

func TestUnshareFilesKeepsTheSnapshotIntact(t *testing.T) {
	t.Parallel()
	path := testkit.TempDir(t)
	first, second := publishEntries(t, path, "d/a=1", "run*=2"), publishEntries(t, path, "b=1")
	before := testkit.DescribeTree(t, path)
	root, err := disk.Open(first.Path, 0)
	require.NoError(t, err)
	defer root.Close()
	require.NoError(t, root.UnshareFiles(t.Context()))
	require.False(t, isSameFile(t, first.Path+"/d/a", second.Path+"/b"))
	require.Equal(t, before, testkit.DescribeTree(t, path))
}

func TestSpoolServesFilesByHash(t *testing.T) {
	t.Parallel()
	tree := newTree(t, store.Options{}, "a=1", "d/run*=1")
	expected := publishTree(t, testkit.TempDir(t), tree)
	s, err := store.Create(t.Context(), testkit.TempDir(t), 0, false)
	require.NoError(t, err)
	defer s.Close(t.Context())
	spoolContent := func(content string) (*store.Spool, error) {
		spool, err := s.NewSpool(t.Context(), model.BLAKE3, false)
		require.NoError(t, err)
		return spool, pool.Run(t.Context(), 1, func(w *pool.Worker) error {
			return spool.Add(w, tree.Root.FindChild("a"), strings.NewReader(content))
		})
	}
	_, err = spoolContent("2")
	require.ErrorIs(t, err, model.ErrChanged)
	tree.Files, err = spoolContent("1")
	require.NoError(t, err)
	actual, err := writeAndPublish(t.Context(), s, tree)
	require.NoError(t, err)
	require.Equal(t, expected.Digest, actual.Digest)
	requireIntact(t, actual)
}

// ext4 allows 65,000 links to one inode.
func TestFileIsCopiedAtTheLinkLimit(t *testing.T) {
	testkit.RequireSlowTests(t)
	t.Parallel()
	tree := newTree(t, store.Options{}, "000000=")
	path := testkit.TempDir(t)
	publishTree(t, path, tree)
	children := make([]*model.Entry, 66_000)
	for index := range children {
		children[index] = new(*tree.Root.FindChild("000000"))
		children[index].Name = fmt.Sprintf("%06d", index)
	}
	toSource := relpath.Map{}
	for _, child := range children {
		toSource[child.Name] = "000000"
	}
	tree.Root, tree.Files = tree.Root.WithChildren(children), source.MapPaths(tree.Files, toSource)
	published := publishTree(t, path, tree)
	requireIntact(t, published)
	inodes := map[uint64]bool{}
	for _, child := range children {
		inodes[statFile(t, published.Path+"/"+child.Name).Sys().(*syscall.Stat_t).Ino] = true
	}
	require.Less(t, len(inodes), 100, "the files after the limit share a new inode")
}
