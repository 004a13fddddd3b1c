package sys

import (
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestUnsharedTableDoesNotAffectSharedTable(t *testing.T) {
	if !canCloseInBatches() {
		t.Skip("skipped: close_range is not available")
	}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/file", nil, 0o600))
	UseDirectCalls()
	defer func() { useDirectCalls.Store(false); startupDescriptors = 0 }()
	retained, err := OpenDirPath(dir)
	require.NoError(t, err)
	defer retained.Close()
	other, err := OpenDirPath(dir)
	require.NoError(t, err)
	defer other.Close()

	var workers sync.WaitGroup
	for range 50 {
		workers.Go(func() {
			WithUnsharedTable(retained, func(own *Table) {
				assert.NotSame(t, SharedTable, own)
				assert.NotEqual(t, unix.Getpid(), unix.Gettid())
				_, err := other.Stat()
				assert.Equal(t, unix.EBADF, err, "a duplicate descriptor would retain the lock")
				for range 3 * closeBatchSize {
					file, err := retained.OpenFile("file")
					if assert.NoError(t, err) {
						own.CloseDeferred(file)
					}
				}
			})
		})
	}
	workers.Wait()
	for _, shared := range []FD{retained, other} {
		stat, err := shared.Stat()
		require.NoError(t, err)
		require.Equal(t, TypeDir, stat.Type)
	}
}
