package archive

import (
	"errors"
	"io"
	"sync/atomic"
)

// Nesting multiplies compression ratios, so a few kilobytes can expand to max-total-size and cost excessive CPU time
// to decompress. The work on nested archives is therefore limited in proportion to the size of the input.
// The unit of work is one byte of gzip output.
const (
	initialWorkBytes      = 512 << 20
	workBytesPerInputByte = 100

	// The fixed costs of opening a nested archive, a decompressor, and a member of a nested zip.
	archiveCost, decompressorCost, zipMemberCost = 16 << 10, 16 << 10, 4 << 10
	maxBzip2BlockBytes                           = 900_000
)

var errWorkBudget = errors.New("nested archives expand to over 512 MiB plus 100 times the size of the input; " +
	"if that is expected, set --max-total-size to a larger limit")

// workBudget limits the work on nested archives.
type workBudget struct {
	// inputBytes is the size of the outermost archive or, for a stream, the number of bytes read so far.
	inputBytes          atomic.Int64
	minBytes, usedBytes int64
}

// creditInput returns a reader of input that adds the bytes read to the budget. file is nil unless input is a regular file.
func (b *workBudget) creditInput(input io.Reader, file *io.SectionReader) io.Reader {
	if file != nil {
		b.inputBytes.Store(file.Size())
		return input
	}
	return readerFunc(func(buffer []byte) (int, error) {
		n, err := input.Read(buffer)
		b.inputBytes.Add(int64(n))
		return n, err
	})
}

func (b *workBudget) consume(byteCount int64) error {
	b.usedBytes += byteCount
	if (b.usedBytes-max(initialWorkBytes, b.minBytes))/workBytesPerInputByte > b.inputBytes.Load() {
		return errWorkBudget
	}
	return nil
}

// meterReader returns a reader of input that subtracts cost from the budget for each byte read.
func (b *workBudget) meterReader(input io.Reader, cost int64) io.Reader {
	return readerFunc(func(buffer []byte) (int, error) {
		if err := b.consume(0); err != nil {
			return 0, err
		}
		n, err := input.Read(buffer)
		b.usedBytes += int64(n) * cost
		return n, err
	})
}
