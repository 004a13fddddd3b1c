package content

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"

	"lukechampine.com/blake3/guts"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

const (
	// Files of at least minParallelSize bytes are hashed on all workers, in at most maxParts parts.
	minParallelSize = 4 * pool.BufferSize
	maxParts        = 2048
	// Below minCloneSize bytes, cloning a file and reading the clone from disk is slower than writing a copy.
	minCloneSize = 16 << 10
	blockSize    = 4096
)

var zeroBlock [blockSize]byte

// WriteError wraps an error from writing a transfer's destination, to distinguish it from a read error.
type WriteError struct{ Err error }

func (e WriteError) Error() string { return e.Err.Error() }
func (e WriteError) Unwrap() error { return e.Err }

// Job is the state that the transfers of one call share.
type Job struct {
	Algorithm          model.Algorithm
	Progress           *model.Progress
	isCloneUnsupported atomic.Bool
}

// NewJob returns a job that reports to the Progress of ctx.
func NewJob(ctx context.Context, algorithm model.Algorithm) *Job {
	return &Job{Algorithm: algorithm, Progress: model.GetProgress(ctx)}
}

// Transfer hashes a file of a known size, and copies exactly the bytes that it hashes.
// It fails with model.ErrChanged if the file's size is not Size.
type Transfer struct {
	Job  *Job
	Size int64
	// From and Stream are the alternative inputs; the source sets exactly one of them.
	From   sys.FD
	Stream io.Reader
	// Reopen opens From again, for a worker that reads part of a large file and has a different descriptor table.
	Reopen func() (sys.FD, error)
	// Offset, if nonzero, restricts the input to the Size bytes of From that start at Offset.
	Offset int64
	// Sparse writes a hole for each block of zeros.
	Sparse bool

	// Each of the following destinations that is set receives the content.

	// To is an empty file.
	To sys.FD
	// Buffer is at least Size bytes long.
	Buffer []byte
	// Tee receives the content sequentially.
	Tee io.Writer
	// OnSmallFile receives the content if it is at most one buffer long, and must not retain it.
	OnSmallFile func(content []byte)
}

// Run performs the transfer and returns the content's hash.
func (t Transfer) Run(w *pool.Worker) (model.Sum, error) {
	if t.To != 0 && t.Stream == nil && t.Offset == 0 && t.Size >= minCloneSize && !t.Job.isCloneUnsupported.Load() {
		if t.To.Clone(t.From) == nil {
			t.From, t.To = t.To, 0 // Hash the clone: the source may have changed since.
		} else {
			t.Job.isCloneUnsupported.Store(true)
		}
	}
	if t.To != 0 && t.Sparse {
		if err := t.To.Truncate(t.Size); err != nil {
			return model.Sum{}, WriteError{err}
		}
	}
	switch {
	case t.Size <= pool.BufferSize:
		data, err := t.transferChunk(w, 0, t.Size)
		if t.OnSmallFile != nil && err == nil {
			t.OnSmallFile(data)
		}
		return HashBytes(t.Job.Algorithm, data), err
	case t.Job.Algorithm == model.SHA256:
		return t.transferSequentially(w)
	case t.Size < minParallelSize || t.Stream != nil || t.Tee != nil:
		node, err := t.transferRange(w, 0, t.Size)
		return computeRootSum(node), err
	}
	return transferInParallel(w, t)
}

func (t *Transfer) transferSequentially(w *pool.Worker) (model.Sum, error) {
	hash := NewHash(t.Job.Algorithm)
	for offset := int64(0); offset < t.Size; offset += pool.BufferSize {
		data, err := t.transferChunk(w, offset, min(pool.BufferSize, t.Size-offset))
		if err != nil {
			return model.Sum{}, err
		}
		hash.Write(data)
	}
	return model.Sum(hash.Sum(nil)), nil
}

// transferInParallel hashes aligned parts of the file on all workers, and merges them into the standard digest.
func transferInParallel(owner *pool.Worker, t Transfer) (model.Sum, error) {
	partSize := int64(pool.BufferSize)
	for (t.Size-1)/partSize >= maxParts {
		partSize *= 2
	}
	nodes := make([]guts.Node, (t.Size-1)/partSize+1)
	err := owner.RunParts(len(nodes), func(w *pool.Worker, index int) (err error) {
		part, offset := t, int64(index)*partSize
		if w.Table != owner.Table {
			part.From, err = t.Reopen()
			if err != nil {
				return err
			}
			defer part.From.Close()
		}
		nodes[index], err = part.transferRange(w, offset, min(partSize, t.Size-offset))
		return err
	})
	return computeRootSum(mergeNodes(nodes)), err
}

// transferRange transfers an aligned range sequentially, and returns its BLAKE3 node.
func (t *Transfer) transferRange(w *pool.Worker, offset, size int64) (guts.Node, error) {
	if size <= pool.BufferSize {
		data, err := t.transferChunk(w, offset, size)
		return hashSubtree(data, offset), err
	}
	split := computeLeftSize(size)
	left, err := t.transferRange(w, offset, split)
	if err != nil {
		return left, err
	}
	right, err := t.transferRange(w, offset+split, size-split)
	return buildParentNode(left, right), err
}

// transferChunk reads at most one buffer, and writes it to every destination.
func (t *Transfer) transferChunk(w *pool.Worker, offset, size int64) ([]byte, error) {
	if err := w.Err(); err != nil {
		return nil, err
	}
	data := w.Buffer[:size]
	if err := t.readChunk(data, offset); err != nil {
		return nil, err
	}
	t.Job.Progress.Add(0, size)
	if t.Buffer != nil {
		copy(t.Buffer[offset:], data)
	}
	var err error
	switch {
	case t.To != 0 && t.Sparse:
		err = WriteSparse(t.To, data, offset)
	case t.To != 0:
		err = t.To.WriteAt(data, offset)
	}
	if t.Tee != nil && err == nil {
		_, err = t.Tee.Write(data)
	}
	if err != nil {
		return nil, WriteError{err}
	}
	return data, nil
}

func (t *Transfer) readChunk(data []byte, offset int64) error {
	if t.Stream != nil {
		_, err := io.ReadFull(t.Stream, data)
		return err
	}
	buffer := data
	if offset+int64(len(data)) == t.Size && t.Offset == 0 {
		buffer = data[:len(data)+1]
	}
	n, err := t.From.ReadAtLeast(buffer, t.Offset+offset, len(data))
	if err == nil && n != len(data) {
		return model.ErrChanged
	}
	return err
}

// WriteSparse writes data at offset, skipping each block of zeros.
func WriteSparse(to sys.FD, data []byte, offset int64) error {
	start := 0
	for offsetInData := 0; offsetInData < len(data); offsetInData += blockSize {
		block := data[offsetInData:min(offsetInData+blockSize, len(data))]
		if bytes.Equal(block, zeroBlock[:len(block)]) {
			if err := to.WriteAt(data[start:offsetInData], offset+int64(start)); err != nil {
				return err
			}
			start = offsetInData + len(block)
		}
	}
	return to.WriteAt(data[start:], offset+int64(start))
}
