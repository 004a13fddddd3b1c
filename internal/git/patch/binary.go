package patch

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/pool"
)

const (
	// A line of a binary patch starts with a letter that encodes its byte count.
	lengthLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	bytesPerLine  = len(lengthLetters)
	base85Digits  = "0123456789" + lengthLetters + "!#$%&()*+-;<=>?@^_`{|}~"
)

// writeBinary writes both versions as literals. git apply --reverse requires the old version.
func (p *writer) writeBinary(from, to []byte) error {
	fmt.Fprintln(p.out, "GIT binary patch")
	if err := p.writeLiteral(to); err != nil {
		return err
	}
	return p.writeLiteral(from)
}

func (p *writer) writeLiteral(data []byte) error {
	fmt.Fprintf(p.out, "literal %d\n", len(data))
	if p.compressor == nil {
		p.compressor, _ = zlib.NewWriterLevel(nil, zlib.BestSpeed) // Only an invalid level fails.
	}
	var compressed bytes.Buffer
	p.compressor.Reset(&compressed)
	for chunk := range slices.Chunk(data, pool.BufferSize) {
		if err := p.worker.Err(); err != nil {
			return err
		}
		if _, err := p.compressor.Write(chunk); err != nil {
			return err
		}
		p.writeBase85Lines(compressed.Next(compressed.Len() / bytesPerLine * bytesPerLine))
	}
	if err := p.compressor.Close(); err != nil {
		return err
	}
	p.writeBase85Lines(compressed.Bytes())
	return p.out.WriteByte('\n')
}

func (p *writer) writeBase85Lines(data []byte) {
	for part := range slices.Chunk(data, bytesPerLine) {
		line := append(p.out.AvailableBuffer(), lengthLetters[len(part)-1])
		for group := range slices.Chunk(part, 4) {
			var padded [4]byte
			copy(padded[:], group)
			value := binary.BigEndian.Uint32(padded[:])
			var digits [5]byte
			for i := len(digits) - 1; i >= 0; i-- {
				digits[i] = base85Digits[value%85]
				value /= 85
			}
			line = append(line, digits[:]...)
		}
		_, _ = p.out.Write(append(line, '\n'))
	}
}
