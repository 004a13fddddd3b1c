package archive

import (
	"context"
	"errors"
	"io"
	"io/fs"
)

// getFileSection returns the unread part of input, or nil if input is not a regular file.
func getFileSection(input io.Reader) *io.SectionReader {
	file, ok := input.(interface {
		io.ReaderAt
		Stat() (fs.FileInfo, error)
	})
	if !ok {
		return nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	var start int64
	if seeker, ok := input.(io.Seeker); ok {
		start, err = seeker.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil
		}
	}
	return io.NewSectionReader(file, start, max(info.Size()-start, 0))
}

// The read size of a fileReader is minReadSize after a skip, and doubles while the reads are sequential.
const minReadSize, maxReadSize = 2 << 10, 128 << 10

// fileReader is a buffered reader that can skip content without reading it.
type fileReader struct {
	ctx  context.Context
	file io.ReaderAt
	// buffer contains the file's content, starting at bufferOffset.
	buffer               []byte
	bufferOffset, offset int64
}

func newFileReader(ctx context.Context, file io.ReaderAt) *fileReader {
	return &fileReader{ctx: ctx, file: file, buffer: make([]byte, 0, maxReadSize)}
}

func (r *fileReader) Read(p []byte) (int, error) {
	if gap := r.offset - r.bufferOffset - int64(len(r.buffer)); gap >= 0 {
		if err := r.ctx.Err(); err != nil {
			return 0, err
		}
		size := minReadSize
		if gap < 4*minReadSize {
			size = min(max(2*len(r.buffer), minReadSize), maxReadSize)
		}
		n, err := r.file.ReadAt(r.buffer[:size], r.offset)
		r.buffer, r.bufferOffset = r.buffer[:n], r.offset
		if n == 0 || err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	n := copy(p, r.buffer[r.offset-r.bufferOffset:])
	r.offset += int64(n)
	return n, nil
}

// cancelableReader returns an error from Read once ctx is done.
type cancelableReader struct {
	ctx context.Context
	io.Reader
}

func (r cancelableReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
