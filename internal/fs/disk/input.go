package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// writerTimeout is the maximum time to wait for a writer to open a FIFO.
const writerTimeout = 2 * time.Second

var errNoWriter = errors.New("no process wrote to the pipe")

// Input is a user-specified input file, such as a manifest or an archive. Pipes are supported, and their reads can be
// interrupted. A FIFO without a writer is an error, so that a read neither blocks nor returns an empty input.
type Input struct {
	file *os.File
	ctx  context.Context
	stop func() bool
	// writerDeadline is set until the first read from a pipe returns data.
	writerDeadline time.Time
}

// OpenInput opens the file at path.
func OpenInput(ctx context.Context, path string) (*Input, error) {
	var file *os.File
	open := func() (err error) { file, err = os.OpenFile(path, os.O_RDONLY|sys.NonBlocking, 0); return err }
	err := open()
	if errors.Is(err, syscall.EAGAIN) {
		err = new(leaseWait).retryOpen(ctx.Err, open)
	}
	if errors.Is(err, errLeased) {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	if err != nil {
		return nil, err
	}
	input := &Input{file: file, ctx: ctx, stop: context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })}
	if info, err := file.Stat(); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		input.writerDeadline = time.Now().Add(writerTimeout)
	}
	return input, nil
}

func (i *Input) Read(p []byte) (int, error) {
	for {
		n, err := i.file.Read(p)
		switch {
		case errors.Is(err, syscall.EAGAIN) && i.ctx.Err() == nil:
			// The writer has not written yet, and on macOS the runtime does not poll a FIFO.
			time.Sleep(time.Millisecond)
			continue
		case i.ctx.Err() != nil:
			return n, i.ctx.Err()
		case i.writerDeadline.IsZero() || !errors.Is(err, io.EOF):
			i.writerDeadline = time.Time{}
			return n, err
		case time.Now().After(i.writerDeadline):
			return 0, &fs.PathError{Op: "read", Path: i.file.Name(), Err: errNoWriter}
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// ReadAt reads from a regular file at offset.
func (i *Input) ReadAt(p []byte, offset int64) (int, error) { return i.file.ReadAt(p, offset) }

// Stat returns the status of the file.
func (i *Input) Stat() (fs.FileInfo, error) { return i.file.Stat() }

// Close closes the file.
func (i *Input) Close() {
	i.stop()
	_ = i.file.Close()
}
