// Package stream reads and writes on a separate goroutine, so that I/O and decompression overlap
// with the caller's work. After Close, the underlying reader or writer is no longer used.
package stream

import (
	"cmp"
	"context"
	"io"
	"sync/atomic"
	"time"
)

const (
	chunkSize       = 128 << 10
	maxQueuedChunks = 4
)

type chunk struct {
	data []byte
	err  error
}

func newFreeList() chan []byte {
	free := make(chan []byte, maxQueuedChunks)
	for range maxQueuedChunks {
		free <- nil // The buffer is allocated on first use.
	}
	return free
}

func acquireBuffer(ctx context.Context, free <-chan []byte) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	select {
	case buffer := <-free:
		if buffer == nil {
			buffer = make([]byte, chunkSize)
		}
		return buffer[:0], nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

type reader struct {
	ctx         context.Context
	filled      chan chunk
	free        chan []byte
	current     chunk
	offset      int
	cancel      func()
	done        chan struct{}
	setDeadline func(time.Time) error
}

// ReadAhead reads source in the background until EOF or until ctx is done. The result must be closed.
func ReadAhead(ctx context.Context, source io.Reader) io.ReadCloser {
	ctx, cancel := context.WithCancel(ctx)
	r := &reader{
		ctx: ctx, cancel: cancel, filled: make(chan chunk, maxQueuedChunks+1), free: newFreeList(), done: make(chan struct{}),
	}
	if deadliner, ok := source.(readDeadliner); ok {
		r.setDeadline = deadliner.SetReadDeadline
	}
	go func() {
		last := r.readChunks(source)
		close(r.done)
		r.filled <- last
	}()
	return r
}

// readChunks queues each chunk except the last, and returns the last chunk.
func (r *reader) readChunks(source io.Reader) chunk {
	for {
		buffer, err := acquireBuffer(r.ctx, r.free)
		if err != nil {
			return chunk{err: r.ctx.Err()}
		}
		n, err := source.Read(buffer[:chunkSize])
		if err != nil {
			return chunk{buffer[:n], err}
		}
		r.filled <- chunk{data: buffer[:n]}
	}
}

func (r *reader) Close() error {
	r.cancel()
	waitForGoroutine(r.done, r.setDeadline)
	return nil
}

func (r *reader) Read(p []byte) (int, error) {
	for r.offset == len(r.current.data) {
		if r.current.err != nil {
			return 0, r.current.err
		}
		if r.current.data != nil {
			r.free <- r.current.data
		}
		r.offset = 0
		select {
		case r.current = <-r.filled:
		case <-r.ctx.Done():
			r.current = chunk{err: r.ctx.Err()}
		}
	}
	n := copy(p, r.current.data[r.offset:])
	r.offset += n
	return n, nil
}

// Writer buffers writes and performs them in the background.
type Writer struct {
	ctx     context.Context
	filled  chan []byte
	free    chan []byte
	done    chan struct{}
	current []byte
	// complete is set before done is closed, if all data was written.
	complete    atomic.Bool
	setDeadline func(time.Time) error
}

// WriteBehind returns a Writer that writes to sink. The caller must close the Writer.
func WriteBehind(ctx context.Context, sink io.Writer) *Writer {
	ctx, cancel := context.WithCancelCause(ctx)
	w := &Writer{ctx: ctx, filled: make(chan []byte, maxQueuedChunks), free: newFreeList(), done: make(chan struct{})}
	if deadliner, ok := sink.(writeDeadliner); ok {
		w.setDeadline = deadliner.SetWriteDeadline
	}
	go func() {
		err := w.writeChunks(sink)
		w.complete.Store(err == nil)
		close(w.done)
		cancel(cmp.Or(err, io.ErrClosedPipe))
	}()
	return w
}

func (w *Writer) writeChunks(sink io.Writer) error {
	for buffer := range w.filled {
		if err := w.ctx.Err(); err != nil {
			return err
		}
		if _, err := sink.Write(buffer); err != nil {
			return err
		}
		w.free <- buffer
	}
	return nil
}

func (w *Writer) Write(p []byte) (n int, err error) {
	for n < len(p) {
		if w.current == nil {
			w.current, err = acquireBuffer(w.ctx, w.free)
			if err != nil {
				return n, err
			}
		}
		count := min(len(p)-n, chunkSize-len(w.current))
		w.current, n = append(w.current, p[n:n+count]...), n+count
		if len(w.current) == chunkSize {
			w.filled <- w.current
			w.current = nil
		}
	}
	return n, nil
}

// Close waits until all data is written, and returns the first error.
func (w *Writer) Close() error {
	if len(w.current) > 0 {
		w.filled <- w.current
	}
	close(w.filled)
	<-w.ctx.Done()
	waitForGoroutine(w.done, w.setDeadline)
	if w.complete.Load() {
		return nil
	}
	return context.Cause(w.ctx)
}
