package exportfile

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/tree"
)

func TestPrefixIdentifiesOneHash(t *testing.T) {
	index := NewIndex([]tree.Sum{{2}, {1, 2, 4}, {1, 3}, {1, 2, 3}, {31: 1}, {}})
	var lengths []int
	for position, sum := range index {
		prefix, err := hex.DecodeString(index.formatPrefix(sum))
		require.NoError(t, err)
		lengths = append(lengths, len(prefix))
		actual, found := index.Find(prefix)
		require.True(t, found)
		require.Equal(t, sum, actual)
		// If this hash is not in the index, its prefix must not match another hash.
		_, found = append(index[:position:position], index[position+1:]...).Find(prefix)
		require.False(t, found)
	}
	require.Equal(t, []int{32, 32, 3, 3, 2, 1}, lengths)
}

// FuzzReader checks that every accepted member has the documented position and its declared size.
func FuzzReader(f *testing.F) {
	sample, err := os.ReadFile("../../../testdata/exports/sample.tar.zst")
	require.NoError(f, err)
	plain, err := zstd.DecodeTo(nil, sample)
	require.NoError(f, err)
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	require.NoError(f, err)
	f.Add(sample, false)
	f.Add(plain, true)
	f.Fuzz(func(t *testing.T, input []byte, isPlain bool) {
		if isPlain {
			input = encoder.EncodeAll(input, nil)
		}
		reader, err := NewReader(t.Context(), bytes.NewReader(input))
		if err != nil {
			return
		}
		defer reader.Close()
		var previous Member
		for member, err := reader.Next(); err == nil; member, err = reader.Next() {
			require.True(t, previous.Kind != Content || member.Kind == Content)
			require.True(t, member.Kind != TaskFile || previous.Kind == Manifest && previous.Digest == member.Digest)
			size, readErr := io.Copy(io.Discard, reader)
			require.True(t, size == member.Size || readErr != nil && !errors.Is(readErr, io.EOF))
			previous = member
		}
	})
}
