//go:build linux || darwin

package content

import (
	"bytes"
	"crypto/sha256"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/zeebo/blake3"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

func createFile(t *testing.T, data []byte) *os.File {
	t.Helper()
	file, err := os.CreateTemp(t.TempDir(), "")
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	_, err = file.Write(data)
	require.NoError(t, err)
	return file
}

func runTransfer(t *testing.T, transfer Transfer) (sum model.Sum, err error) {
	t.Helper()
	err = pool.Run(t.Context(), 4, func(w *pool.Worker) (err error) {
		sum, err = transfer.Run(w)
		return err
	})
	return sum, err
}

// The sequential and the parallel code paths must produce the standard hash, for sizes around the buffer and part sizes.
func TestEveryCodePathProducesTheStandardHash(t *testing.T) {
	random := make([]byte, 5*minParallelSize+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	clear(random[5000:70_000])
	for _, boundary := range []int{
		1, 64, 1024, 2048, 3072, 8192, simdGroupSize, 2 * simdGroupSize, 3 * simdGroupSize,
		pool.BufferSize, 3 * pool.BufferSize, minParallelSize, 5 * minParallelSize,
	} {
		for _, size := range []int{boundary - 1, boundary, boundary + 1} {
			data := random[:size]
			sums := map[model.Algorithm]model.Sum{model.BLAKE3: blake3.Sum256(data), model.SHA256: sha256.Sum256(data)}
			for algorithm, expected := range sums {
				for _, stream := range []bool{false, true} {
					to := createFile(t, nil)
					transfer := Transfer{
						Job: &Job{Algorithm: algorithm}, Size: int64(size), To: sys.FD(to.Fd()),
						Sparse: size%2 == 0, Buffer: make([]byte, size),
					}
					transfer.From = sys.FD(createFile(t, data).Fd())
					if stream {
						transfer.Stream = bytes.NewReader(data)
					}
					sum, err := runTransfer(t, transfer)
					require.NoError(t, err)
					require.Equal(t, expected, sum, "%s of %d bytes", algorithm, size)
					written, err := os.ReadFile(to.Name())
					require.NoError(t, err)
					require.True(t, bytes.Equal(data, written) && bytes.Equal(data, transfer.Buffer))
				}
			}
		}
	}
}

func TestPartSizeScalesWithFileSize(t *testing.T) {
	const size = maxParts*pool.BufferSize + 12345
	file := createFile(t, []byte("start"))
	_, err := file.WriteAt([]byte("end"), size-3)
	require.NoError(t, err)
	expected := blake3.New()
	_, _ = file.Seek(0, 0)
	_, err = file.WriteTo(expected)
	require.NoError(t, err)
	sum, err := runTransfer(t, Transfer{Job: new(Job), From: sys.FD(file.Fd()), Size: size})
	require.NoError(t, err)
	require.Equal(t, expected.Sum(nil), sum[:])
}

func TestTransferDetectsSizeChange(t *testing.T) {
	for _, size := range []int{1, 100, pool.BufferSize, pool.BufferSize + 1, minParallelSize} {
		for _, delta := range []int{-1, 1} {
			_, err := runTransfer(t, Transfer{Job: new(Job), From: sys.FD(createFile(t, make([]byte, size)).Fd()), Size: int64(size + delta)})
			require.ErrorIs(t, err, model.ErrChanged)
		}
	}
}
