package audit

import (
	"context"
	"io/fs"

	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// OpenInput opens an archive or another input file. Unlike with os.Open, canceling ctx interrupts a read
// from a pipe, and a FIFO without a writer is an error. A regular file's result also implements io.ReaderAt.
func OpenInput(ctx context.Context, path string) (fs.File, error) {
	input, err := disk.OpenInput(ctx, path)
	if err != nil {
		return nil, err
	}
	return inputFile{input}, nil
}

type inputFile struct{ *disk.Input }

func (f inputFile) Close() error {
	f.Input.Close()
	return nil
}
