package archive

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

const (
	blockSize = 512
	// maxHeaderBytes bounds all the headers between one member and the next.
	maxHeaderBytes = 16 << 20
)

// GNU tar's type flags that archive/tar has no constant for.
const (
	typeVolumeLabel = 'V'
	typeDumpDir     = 'D'
	typeMultiVolume = 'M'
)

// readTar adds the members of the tar in input to list. compression is empty for a plain tar.
func readTar(input io.Reader, compression string, list *lister) error {
	reader := tarReader{
		input: &tarInput{Reader: input, maxOffset: maxHeaderBytes}, list: list,
		metadataBudget: model.NewBudget(list.MaxEntries),
	}
	err := reader.readMembers()
	if err == nil {
		if reader.input.isAtEOF {
			return nil
		}
		return list.checkTrailer(input)
	}
	isTruncated := reader.input.isAtEOF && errors.Is(err, io.ErrUnexpectedEOF)
	switch {
	case !isTruncated && !errors.Is(err, tar.ErrHeader):
		return err
	case list.memberName == "" && compression != "":
		return fmt.Errorf("the %s stream does not start with a complete tar header", compression)
	case list.memberName == "":
		return errUnknownFormat
	case !isTruncated:
		return errors.New("a tar header is corrupt")
	}
	return reader.checkEarlyEOF(compression)
}

type tarReader struct {
	input *tarInput
	list  *lister
	// metadataBudget bounds global headers, volume labels and GNU dumpdir lists, which no other limit counts.
	metadataBudget *model.Budget
}

// checkEarlyEOF handles a stream that ends before the two end-of-archive blocks are complete.
func (r *tarReader) checkEarlyEOF(compression string) error {
	zeroBytes := r.input.offset - r.input.headerOffset
	isBetweenMembers := zeroBytes == 0 && !r.input.hasHeaderBytes
	switch {
	case zeroBytes == blockSize && !r.input.hasHeaderBytes:
		r.list.addWarning("the tar ends with one end-of-archive block instead of two", rebuildHint)
		return nil
	case isBetweenMembers && compression == "":
		return errors.New("the tar has no end-of-archive blocks, so it may be truncated; if no member is missing, " +
			formatPipeHint(convertCommand))
	case isBetweenMembers && r.list.source.Audit != nil: // An audit accepts missing members; a capture does not.
		r.list.addWarning("the tar in the complete "+compression+" stream has no end-of-archive blocks", rebuildHint)
		return nil
	case isBetweenMembers:
		return fmt.Errorf("the %s stream is complete, but its tar has no end-of-archive blocks; if no member is missing, %s",
			compression, formatPipeHint(convertCommand))
	case compression != "":
		return fmt.Errorf("the %s stream is complete, but its tar is truncated", compression)
	}
	return io.ErrUnexpectedEOF
}

// readMembers reads up to and including the end-of-archive blocks.
func (r *tarReader) readMembers() error {
	members := tar.NewReader(r.input)
	maxMetadataBytes := r.metadataBudget.GetRemainingNameBytes()
	for {
		member, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if reason := findAmbiguity(member); reason != "" {
			r.list.memberName = member.Name
			return errors.New("tar programs would extract different members: " + reason)
		}
		size := max(member.Size, 0)
		isMember, metadataBytes := true, int64(0)
		switch member.Typeflag {
		case tar.TypeXGlobalHeader, typeVolumeLabel:
			isMember, metadataBytes = false, max(r.input.offset-r.input.headerOffset, blockSize)
		case typeDumpDir:
			metadataBytes = min(size, maxMetadataBytes+1)
		case tar.TypeDir:
			size = 0 // archive/tar reads no content for a directory, whatever its size field.
		}
		if metadataBytes > 0 && r.metadataBudget.Consume(metadataBytes, 0) != nil {
			return &model.LimitError{
				Excess: text.FormatSize(maxMetadataBytes) + " of global headers, volume labels and directory lists",
			}
		}
		// For a sparse member, size includes the holes, so contentEnd is an upper bound.
		contentEnd := model.AddSizes(r.input.offset, size)
		r.input.headerOffset, r.input.hasHeaderBytes = model.AddSizes(contentEnd, -contentEnd&(blockSize-1)), false
		if !isMember {
			continue
		}
		r.input.maxOffset = model.AddSizes(contentEnd, maxHeaderBytes)
		if err := r.list.addMember(convertTarHeader(member), members); err != nil {
			return err
		}
	}
}

// findAmbiguity returns the reason why GNU tar or bsdtar would read member differently from archive/tar, or "".
func findAmbiguity(member *tar.Header) string {
	pax := member.PAXRecords
	switch member.Typeflag {
	case tar.TypeXGlobalHeader:
		if pax["path"]+pax["linkpath"]+pax["size"] != "" {
			return "a global header overrides path, linkpath or size"
		}
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		if strings.HasSuffix(member.Name, "/") && member.Size != 0 {
			return fmt.Sprintf("a file of size %d has a name that ends with a slash", member.Size)
		}
	case tar.TypeSymlink, tar.TypeLink, tar.TypeFifo, tar.TypeChar, tar.TypeBlock, typeVolumeLabel:
		if member.Size != 0 {
			return fmt.Sprintf("a member of type %q has size %d, expected 0", member.Typeflag, member.Size)
		}
	case tar.TypeDir, typeDumpDir:
	case typeMultiVolume:
		return "the member continues a file from an earlier volume"
	default:
		return fmt.Sprintf("a member has the unknown type %q", member.Typeflag)
	}
	name, target := cmp.Or(pax["GNU.sparse.name"], pax["path"], member.Name), cmp.Or(pax["linkpath"], member.Linkname)
	if name != member.Name || target != member.Linkname {
		return "a member has both a PAX name and a GNU long name"
	}
	return ""
}

func convertTarHeader(member *tar.Header) header {
	h := header{name: member.Name, mode: uint16(member.Mode & 0o7777), target: member.Linkname, mtime: member.ModTime}
	switch member.Typeflag {
	case tar.TypeDir, typeDumpDir:
		h.kind = model.Dir
	case tar.TypeSymlink:
		h.kind = model.Link
	case tar.TypeLink:
		h.isHardLink = true
	case tar.TypeFifo:
		h.kind = model.FIFO
	case tar.TypeChar, tar.TypeBlock:
		h.kind = model.Device
	default:
		h.size = member.Size
		if strings.HasSuffix(h.name, "/") {
			h.kind = model.Dir
		}
	}
	return h
}
