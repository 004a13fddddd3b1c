//go:build linux || darwin

package disk_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func openRoot(t *testing.T, path string) *disk.Root {
	t.Helper()
	root, err := disk.Open(path, 4)
	require.NoError(t, err)
	t.Cleanup(root.Close)
	return root
}

func createRoot(t *testing.T, entries ...string) *disk.Root {
	t.Helper()
	return openRoot(t, testkit.CreateTree(t, testkit.TempDir(t), entries...))
}

func scanTree(t *testing.T, root *disk.Root, options disk.Scan) *model.Tree {
	t.Helper()
	listed, err := root.Scan(t.Context(), options)
	require.NoError(t, err)
	return listed
}

func TestScanListsInOrderUpToItsLimit(t *testing.T) {
	names := []string{"prefix", "prefix-12345678a", "prefix-12345678b", "prefix.", "prefixZ", "prefixa"}
	root := createRoot(t, append([]string{"prefix-skipped/f"}, names...)...)
	skip := func(_, name string, _ bool) bool { return name == "prefix-skipped" }
	var actual []string
	for _, entry := range scanTree(t, root, disk.Scan{Skip: skip, MaxEntries: 6}).Root.Children() {
		actual = append(actual, entry.Name)
	}
	require.Equal(t, names, actual)
	require.NotNil(t, scanTree(t, root, disk.Scan{Skip: skip, MaxEntries: 5}).Limit)
}

func TestChildrenFirstWaitsForEveryBatch(t *testing.T) {
	var entries []string
	for i := range 600 {
		entries = append(entries, fmt.Sprint("a/b/", i))
	}
	root := createRoot(t, entries...)
	require.NoError(t, root.DeleteListedEntries(t.Context(), scanTree(t, root, disk.Scan{}).Root))
	require.Empty(t, root.TryListNames(""))
}

func TestChangesAfterTheScanAreDetected(t *testing.T) {
	for _, replacement := range []string{"other", "d/f", "d->old"} {
		root := createRoot(t, "d/f")
		tree := scanTree(t, root, disk.Scan{}).Root
		require.NoError(t, os.Rename(root.Abs("d"), root.Abs("old")))
		testkit.CreateTree(t, root.Path, replacement)
		require.ErrorIs(t, root.DeleteListedEntries(t.Context(), tree), model.ErrChanged, replacement)
		require.FileExists(t, root.Abs("old/f"))
	}
}

func TestFindDirReturnsNilForAMissingDirectory(t *testing.T) {
	root := createRoot(t, "d/", "file", "link->d")
	for path, exists := range map[string]bool{"d": true, "missing": false, "file/x": false, "link": false} {
		d, err := root.FindDir(path)
		require.NoError(t, err)
		require.Equal(t, exists, d != nil, path)
		if exists {
			d.Close()
		}
	}
}

func TestRemoveAllAtAnyDepthFollowsNoLink(t *testing.T) {
	root := createRoot(t, "kept/f=x", "deleted/link->../kept")
	at, err := root.FD.OpenDir("deleted")
	require.NoError(t, err)
	for range 300 {
		name := strings.Repeat("d", 20)
		require.NoError(t, errors.Join(at.Mkdir(name, 0o700), at.Mkdir("side", 0), at.Symlink(root.Abs("kept"), "out")))
		next, err := at.OpenDir(name)
		require.NoError(t, errors.Join(err, at.Chmod(0o500), at.Close()))
		at = next
	}
	require.NoError(t, at.Close())
	for range 2 {
		require.NoError(t, root.Dir().RemoveAll(t.Context(), "deleted"))
	}
	require.Equal(t, []string{"kept"}, root.TryListNames(""))
	require.FileExists(t, root.Abs("kept/f"))
}

// newCancelledContext returns a canceled context, so that a lock call fails immediately instead of waiting.
func newCancelledContext(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestLockExclusiveWaitsForEverySharedLock(t *testing.T) {
	writer := createRoot(t)
	var readers []*disk.Root
	for range 2 {
		reader, err := disk.Open(writer.Path, 1)
		require.NoError(t, err)
		require.NoError(t, reader.LockShared(t.Context()))
		readers = append(readers, reader)
	}
	for _, reader := range readers {
		require.ErrorIs(t, writer.LockExclusive(newCancelledContext(t)), context.Canceled)
		reader.Close()
	}
	require.NoError(t, writer.LockExclusive(t.Context()))
	require.ErrorIs(t, openRoot(t, writer.Path).LockShared(newCancelledContext(t)), context.Canceled)
}

func TestLockSharedRejectsRenamedDirectory(t *testing.T) {
	parent := createRoot(t, "d/")
	root := openRoot(t, parent.Abs("d"))
	require.NoError(t, os.Rename(root.Path, parent.Abs("renamed")))
	require.ErrorIs(t, root.LockShared(t.Context()), model.ErrChanged)
}

func TestWithLockIsMutuallyExclusive(t *testing.T) {
	root := createRoot(t)
	var inside atomic.Int32
	var group sync.WaitGroup
	errs := make([]error, 16)
	for i := range errs {
		group.Go(func() {
			errs[i] = root.WithLock(t.Context(), func(*disk.Dir) error {
				defer inside.Add(-1)
				if inside.Add(1) > 1 {
					return errors.New("two goroutines hold the lock")
				}
				time.Sleep(time.Millisecond)
				return nil
			})
		})
	}
	group.Wait()
	require.NoError(t, errors.Join(errs...))
}

func TestStaleTempDirIsReplaced(t *testing.T) {
	root := createRoot(t, "work/left-over")
	created, err := root.Dir().CreateLockedTempDir(t.Context(), "work")
	require.NoError(t, err)
	require.Empty(t, created.TryListNames(""))
	require.ErrorContains(t, root.Dir().RemoveStaleTemp(t.Context(), "work", false), "in use")
	created.Close()
	require.NoError(t, root.Dir().RemoveStaleTemp(t.Context(), "work", false))
	require.NoDirExists(t, root.Abs("work"))
}

func TestPendingFileReplacesAFileOnlyWhenPublished(t *testing.T) {
	for publish, expected := range map[bool]string{false: "old", true: "new"} {
		root := createRoot(t, "f=old", disk.FormatTempName("f", "draft")+"=stale")
		file, err := disk.CreatePendingFile(t.Context(), root.Abs("f"), 0o644)
		require.NoError(t, err)
		_, err = file.WriteString("new")
		require.NoError(t, err)
		if publish {
			require.NoError(t, file.Publish())
		}
		file.Discard()
		require.Equal(t, testkit.DescribeContent(t, createRoot(t, "f="+expected).Path), testkit.DescribeContent(t, root.Path))
	}
}

func TestCheckChangeableRejectsHomeDirectoryAndAncestors(t *testing.T) {
	root := createRoot(t, "users/home/project/", "alias->users")
	t.Setenv("HOME", root.Abs("users/home"))
	for _, path := range []string{"users", "users/home", "alias/home"} {
		require.ErrorAs(t, disk.CheckChangeable(root.Abs(path)), new(*model.ProtectedError), path)
	}
	require.NoError(t, disk.CheckChangeable(root.Abs("users/home/project")))
}

func TestNewHardLinkIsAChangeOnlyOutsideAStore(t *testing.T) {
	name := strings.Repeat("a", 64)
	for sibling, expected := range map[string]error{disk.ObjectsDirName: nil, "other": model.ErrChanged} {
		parent := createRoot(t, name+"/d/f=x", sibling+"/")
		file, err := openRoot(t, parent.Abs(name+"/d")).Dir().Open("f")
		require.NoError(t, err)
		require.NoError(t, os.Link(parent.Abs(name+"/d/f"), parent.Abs(sibling+"/link")))
		require.ErrorIs(t, file.CheckUnchanged(), expected)
		file.Close()
	}
}
