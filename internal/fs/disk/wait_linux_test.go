package disk

import (
	"context"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// createLeasedTree returns a root whose file "a" is under a write lease, and the descriptor that holds it.
func createLeasedTree(t *testing.T) (*Root, *os.File) {
	t.Helper()
	root, err := Open(testkit.CreateTree(t, testkit.TempDir(t), "a=1"), 1)
	require.NoError(t, err)
	t.Cleanup(root.Close)
	holder, err := os.OpenFile(root.Abs("a"), os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { holder.Close() })
	if _, err := unix.FcntlInt(holder.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		t.Skipf("skipped: file leases are not supported: %v", err)
	}
	return root, holder
}

func openAllFiles(ctx context.Context, root *Root) error {
	_, err := root.Scan(ctx, Scan{File: func(_ *pool.Worker, d *Dir, entry, _ *model.Entry) error {
		file, err := d.Open(entry.Name)
		if err == nil {
			file.Close()
		}
		return err
	}})
	return err
}

func TestWriteLease(t *testing.T) {
	t.Run("is waited for in a tree", func(t *testing.T) {
		root, holder := createLeasedTree(t)
		time.AfterFunc(50*time.Millisecond, func() { holder.Close() })
		require.NoError(t, openAllFiles(t.Context(), root))
	})
	t.Run("is waited for on a named file", func(t *testing.T) {
		root, holder := createLeasedTree(t)
		time.AfterFunc(50*time.Millisecond, func() { holder.Close() })
		input, err := OpenInput(t.Context(), root.Abs("a"))
		require.NoError(t, err)
		input.Close()
	})
	t.Run("times out", func(t *testing.T) {
		root, _ := createLeasedTree(t)
		root.leases.elapsed.Store(int64(leaseTimeout - 20*time.Millisecond))
		require.ErrorIs(t, openAllFiles(t.Context(), root), errLeased)
	})
	t.Run("is not waited for after an interrupt", func(t *testing.T) {
		root, _ := createLeasedTree(t)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, openAllFiles(ctx, root), context.DeadlineExceeded)
		require.Less(t, root.leases.elapsed.Load(), int64(leaseTimeout/2))
	})
}

// The runtime polls neither a FIFO on macOS, nor a pipe that was in blocking mode when os.NewFile wrapped it.
func TestSlowWriterOfUnpolledPipe(t *testing.T) {
	var ends [2]int
	require.NoError(t, unix.Pipe2(ends[:], unix.O_CLOEXEC))
	reader, writer := os.NewFile(uintptr(ends[0]), "reader"), os.NewFile(uintptr(ends[1]), "writer")
	defer reader.Close()
	require.NoError(t, unix.SetNonblock(ends[0], true))
	time.AfterFunc(20*time.Millisecond, func() {
		_, _ = writer.WriteString("late")
		writer.Close()
	})
	content, err := io.ReadAll(&Input{file: reader, ctx: t.Context()})
	require.NoError(t, err)
	require.Equal(t, "late", string(content))
}

func TestReplacedPendingFileIsNotPublished(t *testing.T) {
	dir := testkit.TempDir(t)
	file, err := CreateNamedPendingFile(t.Context(), dir+"/out", "temp", 0o600)
	require.NoError(t, err)
	require.NoError(t, os.Remove(dir+"/temp"))
	testkit.CreateTree(t, dir, "temp=incomplete")
	require.ErrorIs(t, file.Publish(), errRenamed)
	file.Discard()
	require.NoFileExists(t, dir+"/out")
	require.FileExists(t, dir+"/temp")
}
