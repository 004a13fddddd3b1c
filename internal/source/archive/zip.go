package archive

import (
	"archive/zip"
	"bufio"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

const (
	unixSymlinkType = 0o12
	methodBzip2     = 12
	// maxInMemoryZipBytes is the size up to which a nested zip is read into memory instead of a temporary file.
	maxInMemoryZipBytes = 4 << 20
)

// readZipStream copies input to a temporary file, because a zip's central directory is at its end.
func readZipStream(input io.Reader, list *lister) error {
	file, err := os.CreateTemp("", "snapfreeze-zip-")
	if err != nil {
		return fatalError{err}
	}
	// The file is unlinked immediately if the system allows it, so that a killed process leaves no temporary file.
	if os.Remove(file.Name()) != nil {
		defer os.Remove(file.Name())
	}
	defer file.Close()
	limit := model.AddSizes(list.MaxTotalSize, maxOverrunBytes)
	size, err := io.Copy(file, io.LimitReader(input, limit))
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == file.Name() {
		return fatalError{err}
	} else if err != nil {
		return err
	} else if size == limit {
		return fmt.Errorf("the zip is larger than --max-total-size %s", text.FormatSize(list.MaxTotalSize))
	}
	return readZip(file, size, list)
}

// readZip adds the members of the zip in file to list. Other data may precede the zip.
func readZip(file io.ReaderAt, size int64, list *lister) error {
	limited := &limitedZipFile{file: file, list: list, directoryBudget: model.NewBudget(list.MaxEntries)}
	err := readZipMembers(limited, size, list)
	if limited.err != nil {
		return limited.err
	}
	return err
}

func readZipMembers(file *limitedZipFile, size int64, list *lister) error {
	reader, err := zip.NewReader(file, size)
	file.directoryBudget = nil
	if errors.Is(err, zip.ErrFormat) {
		if !hasSignatureAt(file, 0, localSignature) {
			return errUnknownFormat
		}
		return errors.New("the zip's central directory is missing or corrupt; the zip may be truncated")
	} else if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return err
	}
	list.openZipRecords += int64(len(reader.File))
	defer func() { list.openZipRecords -= int64(len(reader.File)) }()
	reader.RegisterDecompressor(methodBzip2,
		func(input io.Reader) io.ReadCloser { return io.NopCloser(bzip2.NewReader(input)) })
	reader.RegisterDecompressor(zstd.ZipMethodWinZip, list.openZstdMember)
	if list.depth > 0 {
		if err := list.work.consume(int64(len(reader.File)) * zipMemberCost); err != nil {
			return err
		}
	}
	if err := checkZipLayout(file, size, reader.File, list); err != nil {
		return err
	}
	// The central directory lists each member's size, so a zip bomb is rejected before decompression.
	totalBytes := list.totals.Bytes
	for _, member := range reader.File {
		if err := list.ctx.Err(); err != nil {
			return err
		}
		h, _ := convertZipHeader(member) // addZipMember reports the error, with the member's name.
		if path, isInside := list.resolveName(h.name); h.kind == model.File && (!isInside || !list.isExcluded(path, false)) {
			totalBytes = model.AddSizes(totalBytes, h.size)
		}
	}
	list.hasRandomAccess = true
	list.totals.IsOverLimit = list.totals.IsOverLimit || totalBytes > list.MaxTotalSize
	for index, member := range reader.File {
		if err := addZipMember(member, list); err != nil {
			return err
		}
		reader.File[index] = nil
	}
	return nil
}

// openZstdMember is the zip.Decompressor for zstd.
func (l *lister) openZstdMember(input io.Reader) io.ReadCloser {
	decoders := l.getDecoders()
	if decoders.zipZstd == nil { // The decoder of this depth may be decompressing the zip itself.
		decoders.zipZstd = newDecoders(min(decoders.maxWindow, maxZipWindow))
	}
	err := decoders.zipZstd.resetZstd(bufio.NewReader(input))
	return io.NopCloser(readerFunc(func(buffer []byte) (int, error) {
		if err != nil {
			return 0, err
		}
		return decoders.zipZstd.zstd.Read(buffer)
	}))
}

func addZipMember(member *zip.File, list *lister) error {
	list.memberName = member.Name
	if member.Flags&flagEncrypted != 0 {
		return errors.New("the zip member is encrypted; extract the zip, and use the directory")
	}
	h, err := convertZipHeader(member)
	if err != nil {
		return err
	}
	opened, err := member.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return fmt.Errorf("unsupported zip compression method %d, expected deflate, bzip2 or zstd; %s",
			member.Method, formatPipeHint(convertCommand))
	} else if err != nil {
		return err
	}
	defer opened.Close()
	var content io.Reader = cancelableReader{list.ctx, opened}
	if list.depth > 0 && member.Method == methodBzip2 {
		content = list.work.meterReader(content, bzip2Format.cost)
		list.work.usedBytes += decompressorCost * bzip2Format.cost
	} else if list.depth > 0 {
		content = list.work.meterReader(content, 1)
	}
	if h.kind == model.Link {
		target, err := io.ReadAll(io.LimitReader(content, model.MaxPathBytes+1))
		if err != nil {
			return err
		}
		h.target = string(target)
	}
	if err := list.addMember(h, content); err != nil || h.kind != model.File || list.totals.IsOverLimit {
		return err
	}
	if len(list.result.Unsafe) > 0 {
		return nil
	}
	_, err = io.Copy(io.Discard, content) // archive/zip verifies the checksum at the end of the content.
	return err
}

func convertZipHeader(member *zip.File) (header, error) {
	name, err := decodeZipName(member)
	if err != nil {
		return header{}, err
	}
	mode := member.Mode()
	h := header{
		name: name, mode: uint16(mode.Perm()), size: int64(min(member.UncompressedSize64, math.MaxInt64)),
		mtime: member.Modified, isModeMissing: !hasUnixMode(member),
	}
	if escapesOnWindows(name) || escapesOnWindows(member.Name) {
		h.name, h.isNameUnsafe = member.Name, true
	}
	if mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		h.mode |= 0o4000
	}
	switch {
	case member.ExternalAttrs>>28 == unixSymlinkType: // unzip accepts this for more creator systems than archive/zip.
		h.kind = model.Link
	case mode.IsDir(), strings.HasSuffix(name, "/"):
		h.kind = model.Dir
	case h.size > 0: // zip records input from a pipe as a FIFO, and unzip extracts it as a regular file.
	case mode&fs.ModeNamedPipe != 0:
		h.kind = model.FIFO
	case mode&fs.ModeSocket != 0:
		h.kind = model.Socket
	case mode&fs.ModeDevice != 0:
		h.kind = model.Device
	}
	switch {
	case h.kind == model.Link && h.name != member.Name: // A relative target depends on the symlink's directory.
		return h, errors.New("the member is a symlink whose name zip programs decode differently")
	case h.kind == model.Dir && h.size > 0 && !strings.HasSuffix(member.Name, "/"):
		return h, fmt.Errorf("the member is a directory of size %d, which some programs extract as a file", h.size)
	}
	return h, nil
}

// hasUnixMode reports whether member.Mode comes from Unix permission bits, not from MS-DOS attributes or a default.
func hasUnixMode(member *zip.File) bool {
	const creatorUnix, creatorMacOS = 3, 19
	creator := member.CreatorVersion >> 8
	return (creator == creatorUnix || creator == creatorMacOS) && member.ExternalAttrs>>16&0o777 != 0
}
