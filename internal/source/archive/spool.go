package archive

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

const (
	// spoolStartOffset keeps every offset positive, because offset 0 marks a file that was not spooled.
	spoolStartOffset = 4096
	// minPunchBytes is the minimum file size for which the file's range of the spool is deallocated after the last read.
	minPunchBytes = 1 << 20
)

// spool stores the concatenated content of an archive's files, because the archive itself
// can be read only once and sequentially. An entry's Stamp.Inode is its offset in the spool.
type spool struct {
	file sys.FD
	// buffer contains the data after the first writtenBytes.
	buffer       []byte
	writtenBytes int64
	// remainingReads counts the expected reads of each large file, by offset.
	remainingReads map[uint64]*atomic.Int32
}

// appendFile appends size bytes of content, and records their offset in entry.
func (s *spool) appendFile(entry *model.Entry, size int64, content io.Reader) error {
	entry.Stamp.Inode = uint64(s.writtenBytes) + uint64(len(s.buffer))
	for size > 0 {
		start := len(s.buffer)
		s.buffer = s.buffer[:start+int(min(size, int64(cap(s.buffer)-start)))]
		if _, err := io.ReadFull(content, s.buffer[start:]); err != nil {
			entry.Stamp.Inode = 0
			return err
		}
		size -= int64(len(s.buffer) - start)
		if len(s.buffer) == cap(s.buffer) {
			if err := s.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *spool) flush() error {
	err := content.WriteSparse(s.file, s.buffer, s.writtenBytes)
	s.buffer, s.writtenBytes = s.buffer[:0], s.writtenBytes+int64(len(s.buffer))
	if err == nil {
		err = s.file.Truncate(s.writtenBytes)
	}
	if err != nil {
		return fatalError{fmt.Errorf("write the archive's content to a temporary file: %w", err)}
	}
	return nil
}

// HasContent reports whether the file entry can be read.
// No content is spooled after an unsafe member or an exceeded limit.
func HasContent(entry *model.Entry) bool { return entry.Stamp.Inode != 0 }

// WillCopy declares one additional read of each file below root. A large file's range of the spool is deallocated
// after the last declared read, so the spool and the copy rarely use disk space for the same file at the same time.
func (s *Source) WillCopy(root *model.Entry) {
	s.spool.remainingReads = map[uint64]*atomic.Int32{}
	for cursor := range root.All() {
		if cursor.Kind == model.File && cursor.Size >= minPunchBytes {
			if s.spool.remainingReads[cursor.Stamp.Inode] == nil {
				s.spool.remainingReads[cursor.Stamp.Inode] = new(atomic.Int32)
			}
			s.spool.remainingReads[cursor.Stamp.Inode].Add(1)
		}
	}
}

// NewReader returns a Reader of the files in the spool.
func (s *Source) NewReader() source.Reader { return &spoolReader{spool: s.spool} }

type spoolReader struct {
	spool *spool
	entry *model.Entry
}

func (r *spoolReader) Open(_ *pool.Worker, dir, name string, entry *model.Entry) (uint16, error) {
	if !HasContent(entry) {
		return 0, fmt.Errorf("read %s: the content was not extracted, because the archive exceeds a limit", relpath.Join(dir, name))
	}
	r.entry = entry
	return entry.Mode, nil
}

func (r *spoolReader) Read(w *pool.Worker, transfer content.Transfer) error {
	offset, size := r.entry.Stamp.Inode, r.entry.Size
	var remainingReads *atomic.Int32
	if size >= minPunchBytes {
		remainingReads = r.spool.remainingReads[offset]
	}
	if remainingReads != nil && remainingReads.Load() <= 0 { // The range was deallocated, and reads as zeros.
		return fmt.Errorf("read %s: more reads than WillCopy declared", r.entry.Name)
	}
	transfer.From, transfer.Offset, transfer.Size = r.spool.file, int64(offset), size
	transfer.Sparse = size > pool.BufferSize
	sum, err := transfer.Run(w)
	if err != nil {
		return err
	}
	if remainingReads != nil && remainingReads.Add(-1) == 0 {
		r.spool.file.PunchHole(int64(offset), size)
	}
	return source.SetOrVerifyHash(r.entry, sum)
}

func (*spoolReader) Close() {}
