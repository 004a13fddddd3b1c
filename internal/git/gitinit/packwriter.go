package gitinit

import (
	"bufio"
	"crypto/sha1"
	"encoding/binary"
	"hash"
	"hash/adler32"
	"hash/crc32"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/git/gitobject"
)

// objectType is the number of an object's type in a pack.
type objectType byte

const (
	commitType objectType = iota + 1
	treeType
	blobType
	tagType
)

func (t objectType) String() string {
	return [...]string{"commit", "tree", "blob", "tag"}[t-commitType]
}

// An object's content is a zlib stream of stored blocks: that is fast, and independent of any library's version.
const (
	packSignature = "PACK\x00\x00\x00\x02"
	zlibHeader    = "\x78\x01"
	maxBlockSize  = 0xffff
)

// packRecord is the entry of an object in a pack's index.
type packRecord struct {
	id       gitobject.ID
	offset   int64
	checksum uint32
}

// hashingFile appends to a file, and hashes what it writes.
type hashingFile struct {
	fd   sys.FD
	size int64
	hash hash.Hash
}

func (f *hashingFile) Write(data []byte) (int, error) {
	if err := f.fd.WriteAt(data, f.size); err != nil {
		return 0, err
	}
	f.size += int64(len(data))
	return f.hash.Write(data)
}

var bufferPool = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 256<<10) }}

// packWriter writes a pack sequentially: startObject, Write and finishObject for each object, and then finish.
type packWriter struct {
	file hashingFile
	// buffer retains its first error, which Write and finish return.
	buffer  *bufio.Writer
	records []packRecord

	// The remaining fields describe the current object.
	record                      packRecord
	idHash                      hash.Hash
	adler                       hash.Hash32
	remaining, remainingInBlock int64
}

func newPackWriter(fd sys.FD, objectCount int) *packWriter {
	p := &packWriter{file: hashingFile{fd: fd, hash: sha1.New()}, adler: adler32.New()}
	p.buffer, _ = bufferPool.Get().(*bufio.Writer)
	p.buffer.Reset(&p.file)
	p.writeRaw(appendWords([]byte(packSignature), uint32(objectCount)))
	return p
}

func (p *packWriter) writeRaw(data []byte) {
	p.record.checksum = crc32.Update(p.record.checksum, crc32.IEEETable, data)
	_, _ = p.buffer.Write(data)
}

func (p *packWriter) startObject(kind objectType, size int64) {
	p.record = packRecord{offset: p.file.size + int64(p.buffer.Buffered())}
	p.idHash, p.remaining = gitobject.NewHash(kind.String(), size), size
	p.adler.Reset()
	header := []byte{byte(kind)<<4 | byte(size&0xf)}
	if size > 0xf {
		header[0] |= 0x80
		header = binary.AppendUvarint(header, uint64(size>>4))
	}
	p.writeRaw(append(header, zlibHeader...))
	p.startBlock()
}

func (p *packWriter) startBlock() {
	p.remainingInBlock = min(p.remaining, maxBlockSize)
	var header [5]byte
	if p.remainingInBlock == p.remaining {
		header[0] = 1 // BFINAL
	}
	binary.LittleEndian.PutUint16(header[1:], uint16(p.remainingInBlock))
	binary.LittleEndian.PutUint16(header[3:], ^uint16(p.remainingInBlock))
	p.writeRaw(header[:])
}

// Write appends data to the content of the current object.
func (p *packWriter) Write(data []byte) (int, error) {
	if int64(len(data)) > p.remaining {
		return 0, model.ErrChanged
	}
	p.idHash.Write(data)
	p.adler.Write(data)
	for rest := data; len(rest) > 0; {
		if p.remainingInBlock == 0 {
			p.startBlock()
		}
		size := min(int64(len(rest)), p.remainingInBlock)
		p.writeRaw(rest[:size])
		rest, p.remaining, p.remainingInBlock = rest[size:], p.remaining-size, p.remainingInBlock-size
	}
	_, err := p.buffer.Write(nil)
	return len(data), err
}

func (p *packWriter) finishObject() gitobject.ID {
	p.writeRaw(p.adler.Sum(nil))
	p.record.id = gitobject.ID(p.idHash.Sum(nil))
	p.records = append(p.records, p.record)
	return p.record.id
}

// finish writes and returns the pack's trailer.
func (p *packWriter) finish() (trailer []byte, err error) {
	defer bufferPool.Put(p.buffer)
	if err := p.buffer.Flush(); err != nil {
		return nil, err
	}
	trailer = p.file.hash.Sum(nil)
	return trailer, p.file.fd.WriteAt(trailer, p.file.size)
}
