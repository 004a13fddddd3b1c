package archive

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// MaxNestingDepth is the number of levels of archives that are opened inside the outermost one.
const MaxNestingDepth = 4

// AuditOptions makes a Source read the archives nested in it, under the limits of the outermost one.
type AuditOptions struct {
	// Visit is called for each nested archive, before the archive that contains it is complete.
	// It must not modify nested.Tree. An error stops the listing.
	Visit func(nested Nested) error
	// MinWorkBytes raises the initial budget for decompressing nested archives.
	MinWorkBytes int64
	// Totals is set by List.
	Totals Totals
}

// Nested is an archive inside another archive.
type Nested struct {
	// Path is the archive's path from the outermost root, through the archives that contain it.
	Path string
	// Tree has the entries that were read, with paths relative to Path.
	Tree     *model.Tree
	Warnings []Warning
	// Err is set if the archive could not be read completely.
	Err error

	entryCount int64
}

var (
	zipExtensions = []string{
		".zip", ".jar", ".war", ".ear", ".aar", ".apk", ".jmod", ".whl", ".egg", ".pyz", ".pex", ".conda", ".nupkg",
	}
	tarExtensions         = []string{".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst", ".tlz", ".cpio", ".gem", ".crate"}
	compressionExtensions = []string{".gz", ".bz2", ".xz", ".zst", ".lz4", ".lz", ".lzo", ".lzma", ".z"}

	errNotArchive = errors.New("the member is not an archive")
)

// classifyName reports whether name has an archive extension, and whether it has a compression extension.
func classifyName(name string) (isArchive, isCompressed bool) {
	name = strings.ToLower(name)
	extension := path.Ext(name)
	if isCompressed = slices.Contains(compressionExtensions, extension); isCompressed {
		extension = path.Ext(strings.TrimSuffix(name, extension))
	}
	return slices.Contains(zipExtensions, extension) || slices.Contains(tarExtensions, extension), isCompressed
}

// detectMemberFormat is like detectFormat, and also detects a zip that follows a short launcher.
func detectMemberFormat(start firstBlock) *format {
	detected := detectFormat(start)
	if detected == nil && hasZipPrefix(start) && bytes.Contains(start, []byte(localSignature)) {
		return zipFormat
	}
	return detected
}

// inspectMember reads the file at memberPath as a nested archive, if its content or its name indicates one.
func (l *lister) inspectMember(memberPath string, size int64, content io.Reader) error {
	start := firstBlock(l.memberStart[:min(size, blockSize)])
	if _, err := io.ReadFull(content, start); err != nil || size == 0 {
		return err
	}
	detected := detectMemberFormat(start)
	if detected == nil || detected.kind == nonArchive {
		_, name := relpath.Split(memberPath)
		if hasArchiveName, _ := classifyName(name); !hasArchiveName || strings.HasPrefix(name, "._") {
			return nil
		}
	}
	// A read error from content belongs to the outer archive, so it is stored separately from the nested archive's errors.
	var outerErr error
	input := io.MultiReader(bytes.NewReader(start), readerFunc(func(buffer []byte) (int, error) {
		n, err := cancelableReader{l.ctx, content}.Read(buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			outerErr = err
		}
		return n, err
	}))
	inner := newLister(l.ctx, l.source, l.sharedState, relpath.Join(l.archivePath, strings.Clone(memberPath)), l.depth+1)
	readErr := inner.readNestedArchive(l.work.meterReader(input, 1), size, detected)
	if outerErr != nil {
		return outerErr
	}
	return inner.reportNestedArchive(readErr)
}

// reportNestedArchive passes the nested archive of l to Visit. It returns an error if the outer archive must stop too.
func (l *lister) reportNestedArchive(readErr error) error {
	_, isEntryLimit := errors.AsType[*model.LimitError](readErr)
	_, isFatal := errors.AsType[fatalError](readErr)
	switch {
	case errors.Is(readErr, errNotArchive):
		return nil
	case l.ctx.Err() != nil:
		return l.ctx.Err()
	case isEntryLimit, isFatal:
		return readErr
	case errors.Is(readErr, errWorkBudget) && l.depth > 1: // Reported once, for the archive at depth 1.
		return readErr
	}
	nested := Nested{Path: l.archivePath, entryCount: max(l.memberCount, l.builder.GetEntryCount())}
	nested.Tree, nested.Err = l.finishTree(readErr)
	nested.Warnings = l.warnings
	return l.visitNestedArchive(nested)
}

// readNestedArchive reads the nested archive of l from input, which has size bytes. detected may be nil.
func (l *lister) readNestedArchive(input io.Reader, size int64, detected *format) error {
	if detected != nil && detected.kind == compressedStream {
		return l.readNestedStream(input, detected)
	}
	if err := l.checkNestingLimits(); err != nil {
		return err
	}
	switch {
	case detected == tarFormat, detected == nil && strings.HasSuffix(l.archivePath, ".tar"):
		return readTar(input, "", l)
	case detected != nil && detected != zipFormat:
		return detected.newUnsupportedError()
	case size > maxInMemoryZipBytes:
		return readZipStream(input, l)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(input, data); err != nil {
		return err
	}
	return readZip(bytes.NewReader(data), size, l)
}

func (l *lister) checkNestingLimits() error {
	if l.depth > MaxNestingDepth {
		return fmt.Errorf("the nesting depth %d is over the limit of %d", l.depth, MaxNestingDepth)
	}
	return l.work.consume(archiveCost)
}

// readNestedStream reads a compressed member. It returns errNotArchive for a single compressed file.
func (l *lister) readNestedStream(input io.Reader, compression *format) error {
	hasArchiveName, hasCompressedName := classifyName(l.archivePath)
	// If the compression is unsupported, only a name such as data.csv.lz4 indicates that the content is not an archive.
	mayBeArchive := hasArchiveName || !hasCompressedName
	if compression.newDecompressor == nil {
		if mayBeArchive {
			return compression.newUnsupportedError()
		}
		return errNotArchive
	}
	if err := l.work.consume(decompressorCost * compression.cost); err != nil {
		return err
	}
	decoders := l.getDecoders()
	decompressed, err := compression.newDecompressor(decoders, bufio.NewReader(input), l.checkTrailer)
	var start firstBlock
	output := bufio.NewReaderSize(l.work.meterReader(decompressed, compression.cost), blockSize)
	if err == nil {
		start, err = output.Peek(blockSize)
	}
	detected := detectFormat(start)
	switch {
	case errors.Is(err, errWorkBudget):
		return err
	case err != nil && !errors.Is(err, io.EOF) && (hasArchiveName || mayBeArchive && isUnsupportedStream(err)):
		return decoders.wrapError(compression.name, err)
	case !hasArchiveName && (detected == nil || detected.kind == nonArchive):
		if compression == bzip2Format { // The decoder has processed a complete block; count it in the budget.
			if _, err := io.CopyN(io.Discard, output, maxBzip2BlockBytes); errors.Is(err, errWorkBudget) {
				return err
			}
		}
		return errNotArchive
	}
	if err := l.checkNestingLimits(); err != nil {
		return err
	}
	if detected == zipFormat {
		return decoders.wrapError(compression.name, readZipStream(output, l))
	}
	return decoders.wrapError(compression.name, readCompressedTar(output, compression.name, l))
}
