package archive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	gzipMagic  = "\x1f\x8b\x08"
	bzip2Magic = "BZh"
	xzMagic    = "\xfd7zXZ\x00"
	zstdMagic  = "\x28\xb5\x2f\xfd"
	// convertCommand is the shell command that converts most archive formats to a tar.
	convertCommand = "bsdtar -cf - @FILE"
)

var errUnknownFormat = errors.New("the input is not a tar or a zip, or is truncated")

// formatKind classifies a format by its content.
type formatKind uint8

const (
	// nonArchive is the kind of a file that is not an archive, but is often mistaken for an archive.
	nonArchive formatKind = iota
	// memberContainer is the kind of an archive.
	memberContainer
	// compressedStream is the kind of a compressed file, whose content may be an archive.
	compressedStream
)

// format is a file format that is recognized by its first bytes.
type format struct {
	name string
	kind formatKind
	// newDecompressor is set for a supported compression, and cost is the relative CPU time of one output byte.
	newDecompressor decompressorFactory
	cost            int64
	// hint is set for an unsupported format.
	hint string
}

var (
	tarFormat   = &format{name: "tar", kind: memberContainer}
	zipFormat   = &format{name: "zip", kind: memberContainer}
	gzipFormat  = &format{name: "gzip", kind: compressedStream, newDecompressor: (*decoders).newGzipReader, cost: 1}
	bzip2Format = &format{name: "bzip2", kind: compressedStream, newDecompressor: (*decoders).newBzip2Reader, cost: 10}
	xzFormat    = &format{name: "xz", kind: compressedStream, newDecompressor: (*decoders).newXzReader, cost: 4}
	zstdFormat  = &format{name: "zstd", kind: compressedStream, newDecompressor: (*decoders).newZstdReader, cost: 1}
)

func formatPipeHint(command string) string { return "pipe in the output of: " + command }

func newUnsupportedArchive(name, command string) *format {
	return &format{name: name, kind: memberContainer, hint: formatPipeHint(command)}
}

func newUnsupportedCompression(name, command string) *format {
	return &format{name: name, kind: compressedStream, hint: formatPipeHint(command + " -dc FILE")}
}

func (f *format) newUnsupportedError() error {
	return fmt.Errorf("unsupported format: %s; %s", f.name, f.hint)
}

// firstBlock is the first 512 bytes of a file, or all of a shorter file.
type firstBlock []byte

func (b firstBlock) hasMagic(offset int, magic string) bool {
	return len(b) >= offset+len(magic) && string(b[offset:offset+len(magic)]) == magic
}

func isZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

// isTarHeader reports whether b has the ustar magic or, as in the v7 format, only a valid checksum.
func (b firstBlock) isTarHeader() bool {
	const magicOffset, checksumOffset, checksumSize = 257, 148, 8
	if len(b) < blockSize {
		return false
	}
	if b.hasMagic(magicOffset, "ustar\x00") || b.hasMagic(magicOffset, "ustar ") {
		return true
	}
	field := b[checksumOffset:][:checksumSize]
	digits := bytes.Trim(field, " \x00")
	if len(digits) == 0 || digits[0] < '0' || digits[0] > '7' {
		return false
	}
	expected, err := strconv.ParseInt(string(digits), 8, 64)
	var unsignedSum, signedSum int64
	for index, value := range b[:blockSize] {
		if index >= checksumOffset && index < checksumOffset+checksumSize {
			value = ' '
		}
		unsignedSum, signedSum = unsignedSum+int64(value), signedSum+int64(int8(value))
	}
	return err == nil && (expected == unsignedSum || expected == signedSum)
}

// isCpioHeader checks more than the magic number, which is short enough to occur in other files.
func (b firstBlock) isCpioHeader() bool {
	const asciiHeaderSize, binaryHeaderSize, nameSizeOffset = 76, 26, 20
	if b.hasMagic(0, "070701") || b.hasMagic(0, "070702") || b.hasMagic(0, "070707") {
		return len(b) > asciiHeaderSize && strings.Trim(string(b[:asciiHeaderSize]), "0123456789abcdefABCDEF") == ""
	}
	return b.hasMagic(0, "\xc7\x71") && len(b) > binaryHeaderSize &&
		bytes.IndexByte(b[binaryHeaderSize:], 0)+1 == int(binary.LittleEndian.Uint16(b[nameSizeOffset:]))
}

// hasZipPrefix reports whether start begins a file type that can precede a zip: a script, an executable or a Java module.
func hasZipPrefix(start firstBlock) bool {
	return start.hasMagic(0, "#!") || start.hasMagic(0, "JM\x01\x00") ||
		start.hasMagic(0, "\x7fELF") || start.hasMagic(0, "MZ")
}

// detectFormat returns the format of a file from its first block, or nil.
func detectFormat(start firstBlock) *format {
	switch {
	case start.isTarHeader(): // Checked first, because a member's name can match any magic number.
		return tarFormat
	case start.hasMagic(0, localSignature), start.hasMagic(0, endSignature):
		return zipFormat
	case start.hasMagic(0, gzipMagic):
		return gzipFormat
	case start.hasMagic(0, bzip2Magic) && start.hasMagic(4, "1AY&SY"):
		return bzip2Format
	case start.hasMagic(0, xzMagic):
		return xzFormat
	case start.hasMagic(0, zstdMagic),
		start.hasMagic(1, "\x2a\x4d\x18") && start[0]>>4 == 5: // pzstd starts with a skippable frame.
		return zstdFormat
	}
	return detectUnsupportedFormat(start)
}

func detectUnsupportedFormat(start firstBlock) *format {
	switch {
	case start.hasMagic(0, "!<arch>\ndebian-binary"):
		return newUnsupportedArchive("Debian package", "dpkg-deb --fsys-tarfile FILE")
	case start.hasMagic(0, "\xed\xab\xee\xdb"):
		return newUnsupportedArchive("RPM package", "rpm2archive - < FILE")
	case start.hasMagic(0, "7z\xbc\xaf\x27\x1c"):
		return newUnsupportedArchive("7z", convertCommand)
	case start.hasMagic(0, "Rar!\x1a\x07"):
		return newUnsupportedArchive("RAR", convertCommand)
	case start.isCpioHeader():
		return newUnsupportedArchive("cpio", convertCommand)
	case start.hasMagic(0, "PK\x07\x08"), start.hasMagic(0, "PK00PK"):
		return &format{name: "split zip", kind: memberContainer, hint: "join it with: zip -s 0 FILE --out joined.zip"}
	case start.hasMagic(0, "\x04\x22\x4d\x18"):
		return newUnsupportedCompression("lz4", "lz4")
	case start.hasMagic(0, "LZIP\x01"):
		return newUnsupportedCompression("lzip", "lzip")
	case start.hasMagic(0, "\x89LZO"):
		return newUnsupportedCompression("lzop", "lzop")
	case start.hasMagic(0, "\x5d\x00\x00") && start.hasMagic(5, "\xff\xff\xff\xff\xff\xff\xff\xff"):
		return newUnsupportedCompression("lzma", "xz")
	case start.hasMagic(0, "\x1f\x9d\x90"):
		return newUnsupportedCompression("compress", "gzip")
	case start.hasMagic(0, "!<arch>\n"):
		return &format{name: "ar library", kind: nonArchive, hint: formatPipeHint(convertCommand)}
	case start.hasMagic(0, "version https://git-lfs"):
		return &format{name: "Git LFS pointer", kind: nonArchive, hint: "fetch its content with: git lfs pull"}
	}
	return nil
}
