// Package archive lists the entries of a zip, or of a plain or compressed tar, without extracting them.
// It verifies every checksum that the format has, so a truncated or corrupt archive is an error.
package archive

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/stream"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// Source implements [source.Source] for an archive. Each entry's Stamp.Mtime is the mtime of its member in
// Unix nanoseconds, or 0 for a directory that is only implied.
type Source struct {
	Input io.Reader
	// Spool, if set, is an empty file that receives the content of the files. NewReader requires it.
	Spool sys.FD
	// ExcludeAs, if set, maps a member's path to the path that is matched against the exclude patterns.
	ExcludeAs func(path string) string
	// Strip is the number of leading components to remove from each name and hard link target, as GNU tar's
	// --strip-components counts them. A file with at most Strip components is an error, unless it is macOS metadata.
	Strip int
	// Audit, if set, makes List open nested archives. It must not be combined with Spool.
	Audit *AuditOptions

	// Warnings is set by List.
	Warnings []Warning
	// UnmatchedExcludes is set by List to the exclude patterns that matched no member.
	UnmatchedExcludes relpath.Globs

	spool       *spool
	memberCount int64
}

// Warning describes an irregularity that did not prevent the archive from being read.
type Warning struct{ Path, Message, Hint string }

// missingModeCtime is the Stamp.Ctime of a file whose member has no mode. No file on disk has this ctime.
const missingModeCtime = math.MinInt64

// IsModeMissing reports whether entry is a zip member without Unix permission bits, so that entry.Mode is a default.
func IsModeMissing(entry *model.Entry) bool { return entry.Stamp.Ctime == missingModeCtime }

// IsEmpty reports whether List found no member.
func (s *Source) IsEmpty() bool { return s.memberCount == 0 }

// List reads the entire archive, and detects its format from its first bytes. On error it also returns the
// entries read so far. It does not use Input after it returns, so it waits for a pending read,
// which it interrupts if Input has a SetReadDeadline method.
func (s *Source) List(ctx context.Context, request source.Request) (*model.Tree, error) {
	if s.Spool != 0 {
		s.spool = &spool{file: s.Spool, buffer: make([]byte, 0, pool.BufferSize), writtenBytes: spoolStartOffset}
	}
	s.UnmatchedExcludes = request.Exclude
	list := newLister(ctx, s, newSharedState(request.ScanLimits, s.Audit), "", 0)
	listed, err := list.finishTree(readInput(ctx, s.Input, list))
	s.Warnings, s.memberCount = list.warnings, list.memberCount
	if err == nil && s.IsEmpty() && listed.Limit == nil {
		s.Warnings = append(s.Warnings, Warning{
			Message: "the archive has no members", Hint: "check the command that wrote the archive",
		})
	}
	if s.Audit != nil {
		s.Audit.Totals = list.totals
	}
	listed.Root.PruneByFilter(request.Skip)
	if s.spool != nil {
		if flushErr := s.spool.flush(); err == nil {
			err = flushErr
		}
	}
	return listed, err
}

// readInput reads the outermost archive. Reading and decompression each run on their own goroutine.
func readInput(ctx context.Context, input io.Reader, list *lister) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	file := getFileSection(input)
	prefetched := stream.ReadAhead(ctx, input)
	defer prefetched.Close()
	buffered := bufio.NewReaderSize(list.work.creditInput(prefetched, file), 64<<10)
	start, err := buffered.Peek(blockSize)
	switch detected := detectFormat(start); {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case len(start) == 0:
		return errors.New("the input is empty")
	case detected == nil && len(start) == blockSize && isZero(start), detected == tarFormat:
		if file != nil {
			return readTar(newFileReader(ctx, file), "", list)
		}
		return readTar(buffered, "", list)
	case detected == nil && !hasZipPrefix(start) && file == nil:
		return errUnknownFormat
	case detected != nil && detected.kind == compressedStream && detected.newDecompressor != nil:
		decompressed, err := detected.newDecompressor(list.getDecoders(), buffered, list.checkTrailer)
		if err == nil {
			if file != nil {
				decompressed = fullReader{decompressed}
			}
			prefetchedTar := stream.ReadAhead(ctx, decompressed)
			err = readCompressedTar(prefetchedTar, detected.name, list)
			cancel() // The decompressor may be blocked on input.
			_ = prefetchedTar.Close()
		}
		return list.getDecoders().wrapError(detected.name, err)
	case detected != nil && detected != zipFormat:
		return detected.newUnsupportedError()
	case file != nil:
		return readZip(file, file.Size(), list)
	}
	return readZipStream(buffered, list)
}

// readCompressedTar reads a tar from the output of the decompressor named by compression.
func readCompressedTar(decompressed io.Reader, compression string, list *lister) error {
	input := bufio.NewReaderSize(decompressed, blockSize)
	start, err := input.Peek(blockSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if detected := detectFormat(start); detected != nil && detected != tarFormat {
		return fmt.Errorf("the content of the %s stream has format %s, expected tar; %s",
			compression, detected.name, formatPipeHint(compression+" -dc FILE"))
	}
	return readTar(input, compression, list)
}
