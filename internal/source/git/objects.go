package git

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

// ReadSizes starts one more git process for each blobsPerProcess blobs, up to maxProcesses.
const blobsPerProcess, maxProcesses = 4000, 8

// ReadSizes sets the Size of each blob entry. Git reads sizes on one core, so a long list is split between processes.
func (r Repo) ReadSizes(ctx context.Context, blobs []*model.Entry) error {
	distinct, distinctIndexes := deduplicateBlobs(blobs)
	errs := make([]error, min(runtime.GOMAXPROCS(0), 1+len(distinct)/blobsPerProcess, maxProcesses))
	var group sync.WaitGroup
	for i := range errs {
		// Adjacent entries are also close in a pack, so each process maps a smaller part of the pack.
		batch := distinct[i*len(distinct)/len(errs) : (i+1)*len(distinct)/len(errs)]
		group.Go(func() {
			errs[i] = r.catFile(ctx, "--batch-check", batch, func(*bufio.Reader, *model.Entry) error { return nil })
		})
	}
	group.Wait()
	for i, blob := range blobs {
		blob.Size = distinct[distinctIndexes[i]].Size
	}
	return MergeErrors(errs...)
}

// deduplicateBlobs returns one entry per distinct blob id and, for each element of blobs, the index of that entry.
func deduplicateBlobs(blobs []*model.Entry) (distinct []*model.Entry, distinctIndexes []int32) {
	distinct, distinctIndexes = make([]*model.Entry, 0, len(blobs)), make([]int32, len(blobs))
	// A 32-bit key is much faster than the full id. A collision only causes a blob to be read twice.
	byKey := make(map[uint32]int32, len(blobs))
	for i, blob := range blobs {
		key := binary.LittleEndian.Uint32(blob.Sum[:])
		first, seen := byKey[key]
		if !seen || distinct[first].Sum != blob.Sum {
			first = int32(len(distinct))
			byKey[key], distinct = first, append(distinct, blob)
		}
		distinctIndexes[i] = first
	}
	return distinct, distinctIndexes
}

// ReadLinks sets the target of each link entry. A target longer than model.MaxPathBytes leaves it Incomplete.
func (r Repo) ReadLinks(ctx context.Context, links []*model.Entry) error {
	// Any number of symlinks can share one blob, which is read and stored once.
	first := map[model.Sum]*model.Entry{}
	var distinct []*model.Entry
	for _, link := range links {
		if first[link.Sum] == nil {
			first[link.Sum], distinct = link, append(distinct, link)
		}
	}
	budget := model.NewBudget(r.getEntryLimit())
	var target bytes.Buffer
	err := r.catFile(ctx, "--batch", distinct, func(output *bufio.Reader, link *model.Entry) error {
		if err := budget.Consume(link.Size, 0); err != nil {
			return err
		}
		if err := readBlobPrefix(output, link, model.MaxPathBytes, &target); err != nil {
			return err
		}
		link.SetTarget(target.String())
		link.Incomplete = link.Size > model.MaxPathBytes
		return nil
	})
	for _, link := range links {
		read := first[link.Sum]
		link.SetTarget(read.Target())
		link.Size, link.Incomplete = read.Size, read.Incomplete
		if err == nil {
			err = budget.Consume(0, link.Size) // Each symlink is still resolved separately.
		}
	}
	return err
}

// readBlobPrefix consumes a blob's content, and stores its first limit bytes in prefix.
func readBlobPrefix(output *bufio.Reader, blob *model.Entry, limit int64, prefix *bytes.Buffer) error {
	prefix.Reset()
	prefixSize, err := io.CopyN(prefix, output, min(blob.Size, limit))
	if err == nil {
		_, err = io.CopyN(io.Discard, output, blob.Size-prefixSize+1)
	}
	return err
}

// ReadBlobs sets each entry's Size, and passes its first limit bytes to use. The bytes are valid only until use returns.
func (r Repo) ReadBlobs(ctx context.Context, blobs []*model.Entry, limit int64,
	use func(entry *model.Entry, prefix []byte),
) error {
	var prefix bytes.Buffer
	return r.catFile(ctx, "--batch", blobs, func(output *bufio.Reader, entry *model.Entry) error {
		err := readBlobPrefix(output, entry, limit, &prefix)
		if err == nil {
			use(entry, prefix.Bytes())
		}
		return err
	})
}

// catFile runs cat-file in mode, sets each entry's Size, and calls readBody after its header.
// It continues after a missing blob, and then returns a *missingBlobsError.
func (r Repo) catFile(ctx context.Context, mode string, blobs []*model.Entry,
	readBody func(*bufio.Reader, *model.Entry) error,
) error {
	if len(blobs) == 0 {
		return nil
	}
	err := r.streamOutput(ctx, &idReader{blobs: blobs}, func(output *bufio.Reader) error {
		missingIDs := map[model.Sum]bool{}
		for _, entry := range blobs {
			err := parseObjectHeader(output, entry)
			if errors.Is(err, errBlobMissing) {
				missingIDs[entry.Sum] = true
				continue
			} else if err == nil {
				err = readBody(output, entry)
			}
			if err != nil {
				return fmt.Errorf("read blob %s: %w", FormatID(entry), err)
			}
		}
		if len(missingIDs) > 0 {
			return &missingBlobsError{ids: missingIDs}
		}
		return nil
	}, "cat-file", mode, "--buffer")
	// Some git versions exit on an object that they are not allowed to fetch, and others report the object as missing.
	if errors.Is(err, errBlobMissing) && !errors.Is(err, ErrNotFetched) && !r.Fetch && r.isPartialClone(ctx) {
		return fmt.Errorf("%w (%w)", ErrNotFetched, err)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// idReader yields each entry's object id on a line, without buffering them all.
type idReader struct {
	blobs   []*model.Entry
	pending bytes.Buffer
}

func (r *idReader) Read(p []byte) (int, error) {
	for ; len(r.blobs) > 0 && r.pending.Len() < len(p); r.blobs = r.blobs[1:] {
		r.pending.Write(append(appendID(r.pending.AvailableBuffer(), r.blobs[0]), '\n'))
	}
	return r.pending.Read(p)
}

// parseObjectHeader reads "ID blob SIZE" into entry. For "ID missing" it returns errBlobMissing.
func parseObjectHeader(output *bufio.Reader, entry *model.Entry) error {
	line, err := readRecord(output, '\n')
	if err != nil {
		return err
	}
	var buffer [2 * sha256Size]byte
	rest, hasID := bytes.CutPrefix(line, appendID(buffer[:0], entry))
	if hasID && string(rest) == " missing" {
		return errBlobMissing
	}
	digits, isBlob := bytes.CutPrefix(rest, []byte(" blob "))
	size, err := strconv.ParseUint(string(digits), 10, 62)
	if !hasID || !isBlob || err != nil {
		return fmt.Errorf("expected a blob header from git cat-file, got %.100q", string(line))
	}
	entry.Size = int64(size)
	return nil
}
