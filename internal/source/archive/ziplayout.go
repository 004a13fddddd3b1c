package archive

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

// A zip describes each member twice: in a local header before its data, and in the central directory at the end.
// archive/zip reads only the last central directory, even if it belongs to a zip stored inside a truncated outer zip.
// Streaming programs read the local headers. This file verifies that both list the same members.

const (
	localSignature    = "PK\x03\x04"
	zip64EndSignature = "PK\x06\x06"
	endSignature      = "PK\x05\x06"

	directoryRecordSize = 46

	flagEncrypted  = 1 << 0
	flagDescriptor = 1 << 3
)

var errZipLayout = errors.New("the zip's central directory does not match its local headers; " +
	"if unzip can read the zip, extract it and use the directory")

type localHeader struct {
	Signature                       [4]byte
	Version, Flags, Method          uint16
	Time, CRC, CompressedSize, Size uint32
	NameSize, ExtraSize             uint16
}

// checkZipLayout verifies that the file consists of the members, the central directory and the end record.
// Other data, such as a launcher script or an APK signature, causes a warning if it contains no local header.
func checkZipLayout(file io.ReaderAt, size int64, members []*zip.File, list *lister) error {
	type locatedMember struct {
		*zip.File
		dataOffset int64
	}
	sorted := make([]locatedMember, len(members))
	var directorySize int64
	for index, member := range members {
		dataOffset, err := member.DataOffset()
		if err != nil || member.CompressedSize64 > uint64(size) {
			return errZipLayout
		}
		sorted[index] = locatedMember{member, dataOffset}
		directorySize += int64(directoryRecordSize + len(member.Name) + len(member.Extra) + len(member.Comment))
	}
	slices.SortFunc(sorted, func(a, b locatedMember) int { return cmp.Compare(a.dataOffset, b.dataOffset) })
	offset, descriptorSizes := int64(0), []int64{0}
	// findRecord returns the offset of the record that follows offset and satisfies isRecord, or -1.
	findRecord := func(signature string, isRecord func(offset int64) bool) int64 {
		for _, descriptorSize := range descriptorSizes {
			if isRecord(offset + descriptorSize) {
				return offset + descriptorSize
			}
		}
		next := findSignature(io.NewSectionReader(file, offset, max(size-offset, 0)), localSignature, signature)
		if next < 0 || !isRecord(offset+next) {
			return -1
		}
		list.addWarning("the zip has data outside its members, such as a launcher or a signature, which was ignored",
			"to read only the members, extract the zip and use the directory")
		return offset + next
	}
	for _, member := range sorted {
		if findRecord(localSignature, func(start int64) bool {
			return hasMatchingLocalHeader(file, start, member.File, member.dataOffset)
		}) < 0 {
			return fmt.Errorf("member %s: %w", quoteMemberName(member.Name), errZipLayout)
		}
		offset, descriptorSizes = member.dataOffset+int64(member.CompressedSize64), []int64{0}
		if member.Flags&flagDescriptor != 0 {
			descriptorSizes = []int64{16, 24, 12, 20}
		}
	}
	directoryOffset := findRecord(directorySignature,
		func(start int64) bool { return findZipEnd(file, start+directorySize) >= 0 })
	if directoryOffset < 0 {
		return errZipLayout
	}
	end := findZipEnd(file, directoryOffset+directorySize)
	return list.checkTrailer(io.NewSectionReader(file, end, max(size-end, 0)))
}

// findSignature returns the offset of the first occurrence of either 4-byte signature in section, or -1.
func findSignature(section *io.SectionReader, first, second string) int64 {
	const overlap = 3
	buffer := make([]byte, 4<<10)
	for offset := int64(0); ; offset += int64(len(buffer) - overlap) {
		n, err := section.ReadAt(buffer, offset)
		for index := range n - overlap {
			if candidate := buffer[index : index+4]; string(candidate) == first || string(candidate) == second {
				return offset + int64(index)
			}
		}
		if err != nil {
			return -1
		}
	}
}

func hasSignatureAt(file io.ReaderAt, offset int64, signature string) bool {
	actual := make([]byte, len(signature))
	_, err := file.ReadAt(actual, offset)
	return err == nil && bytes.Equal(actual, []byte(signature))
}

// findZipEnd returns the offset after the end records that start at offset, or -1 if none starts there.
func findZipEnd(file io.ReaderAt, offset int64) int64 {
	const zip64RecordsSize, commentSizeOffset = zip64EndSize + 20, 20
	if hasSignatureAt(file, offset, zip64EndSignature) {
		offset += zip64RecordsSize
	}
	var record [commentSizeOffset + 2]byte
	if n, _ := file.ReadAt(record[:], offset); n < len(record) || string(record[:4]) != endSignature {
		return -1
	}
	return offset + int64(len(record)) + int64(binary.LittleEndian.Uint16(record[commentSizeOffset:]))
}

// hasMatchingLocalHeader reports whether the bytes from start to dataOffset are a local header that equals member.
func hasMatchingLocalHeader(file io.ReaderAt, start int64, member *zip.File, dataOffset int64) bool {
	const fixedSize = 30
	if dataOffset-start < fixedSize || dataOffset-start > fixedSize+2*math.MaxUint16 {
		return false
	}
	raw := make([]byte, dataOffset-start)
	if _, err := file.ReadAt(raw, start); err != nil {
		return false
	}
	var local localHeader
	_, _ = binary.Decode(raw, binary.LittleEndian, &local) // raw has at least fixedSize bytes.
	if string(local.Signature[:]) != localSignature || fixedSize+int(local.NameSize)+int(local.ExtraSize) != len(raw) {
		return false
	}
	name, extra := raw[fixedSize:][:local.NameSize], raw[fixedSize:][local.NameSize:]
	isSameSize := func(local uint32, central uint64) bool { return local == math.MaxUint32 || uint64(local) == central }
	const comparedFlags = flagEncrypted | flagDescriptor
	return string(name) == member.Name && local.Method == member.Method &&
		local.Flags&comparedFlags == member.Flags&comparedFlags &&
		slices.Contains([]string{"", getUnicodePath(member.Extra)}, getUnicodePath(extra)) &&
		(local.Flags&flagDescriptor != 0 || local.CRC == member.CRC32 &&
			isSameSize(local.CompressedSize, member.CompressedSize64) && isSameSize(local.Size, member.UncompressedSize64))
}
