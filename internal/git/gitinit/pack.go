package gitinit

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// The blobs are divided among several packs. Each worker then writes and hashes one pack sequentially, and when git
// updates the mtime of a pack on an overlay, only that pack is copied up.
const (
	packDir = ".git/objects/pack"
	// maxBlobPackCount is well below gc.autoPackLimit, which is 50.
	maxBlobPackCount = 16
	minPackSize      = 2 << 20
)

// partitionBlobs divides blobs into consecutive groups of similar size. The result depends only on blobs.
func partitionBlobs(blobs []*blob) (groups [][]*blob) {
	var totalSize int64
	for _, b := range blobs {
		totalSize += b.size
	}
	packSize := max(minPackSize, totalSize/maxBlobPackCount+1)
	for len(blobs) > 0 {
		count := 0
		for size := int64(0); count < len(blobs) && size < packSize; count++ {
			size += blobs[count].size
		}
		groups, blobs = append(groups, blobs[:count]), blobs[count:]
	}
	return groups
}

// writeBlobs writes blobs and sets their ids. It also performs in.copy.
func writeBlobs(ctx context.Context, parent *disk.Root, in input, blobs []*blob) error {
	if in.copy == nil {
		return writeBlobPacks(ctx, parent, in, blobs)
	}
	if err := in.copy.copyExceptBlobs(ctx, blobs); err != nil {
		return err
	}
	if err := writeBlobPacks(ctx, parent, in, blobs); err != nil {
		return err
	}
	return in.copy.restoreDirectoryTimes(ctx)
}

func writeBlobPacks(ctx context.Context, parent *disk.Root, in input, blobs []*blob) error {
	job := &content.Job{Algorithm: in.algorithm}
	writeGroup := func(w *pool.Worker, pack *packWriter, group []*blob) (err error) {
		reader := in.files.NewReader()
		defer reader.Close()
		var dirs disk.DirCache
		defer dirs.Close()
		for _, b := range group {
			pack.startObject(blobType, b.size)
			switch {
			case b.entry.Kind == model.Link:
				_, err = io.WriteString(pack, b.entry.Target())
			case b.isCopied:
				err = in.copy.copyBlob(w, reader, &dirs, b, pack)
			default:
				err = source.Read(w, reader, b.dir, b.entry, content.Transfer{Job: job, Tee: pack})
			}
			if err != nil {
				return err
			}
			b.id = pack.finishObject()
		}
		return nil
	}
	return pool.Run(ctx, parent.Jobs, func(w *pool.Worker) error {
		for index, group := range slices.Backward(partitionBlobs(blobs)) {
			w.Go(func(w *pool.Worker) error {
				return writePack(parent, fmt.Sprint("tmp-", index), len(group),
					func(pack *packWriter) error { return writeGroup(w, pack, group) })
			})
		}
		return nil
	})
}

// writeHistoryPack writes the pack that contains the trees, the commit and the tag.
func writeHistoryPack(parent *disk.Root, objects []object) error {
	return writePack(parent, "tmp-history", len(objects), func(pack *packWriter) error {
		for _, o := range objects {
			pack.startObject(o.kind, int64(len(o.data)))
			_, _ = pack.Write(o.data) // pack.finish returns the error.
			pack.finishObject()
		}
		return nil
	})
}

// writePack creates a pack of the objectCount objects that writeObjects writes, and its index.
func writePack(parent *disk.Root, tempName string, objectCount int, writeObjects func(*packWriter) error) error {
	dir, err := parent.OpenDir(packDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	var records []packRecord
	var trailer []byte
	err = dir.Create(tempName, fileMode, func(fd sys.FD) (err error) {
		pack := newPackWriter(fd, objectCount)
		if err := writeObjects(pack); err != nil {
			return err
		}
		records = pack.records
		trailer, err = pack.finish()
		return dir.WrapError("write", tempName, err)
	})
	if err != nil {
		return err
	}
	name := fmt.Sprintf("pack-%x", trailer)
	if err := dir.FD.Rename(tempName, dir.FD, name+".pack"); err != nil {
		return dir.WrapError("rename", tempName, err)
	}
	return writeFile(dir, name+".idx", encodePackIndex(records, trailer))
}

// encodePackIndex returns an .idx file of version 2. It sorts records.
func encodePackIndex(records []packRecord, packTrailer []byte) []byte {
	const largeOffset = 1 << 31
	slices.SortFunc(records, func(a, b packRecord) int { return bytes.Compare(a.id[:], b.id[:]) })
	index := appendWords([]byte("\xfftOc"), 2)
	count := 0
	for firstByte := range 256 {
		for count < len(records) && int(records[count].id[0]) == firstByte {
			count++
		}
		index = appendWords(index, uint32(count))
	}
	var checksums, offsets, largeOffsets []byte
	for _, record := range records {
		index = append(index, record.id[:]...)
		checksums = appendWords(checksums, record.checksum)
		if record.offset < largeOffset {
			offsets = appendWords(offsets, uint32(record.offset))
		} else {
			offsets = appendWords(offsets, largeOffset|uint32(len(largeOffsets)/8))
			largeOffsets = appendWords(largeOffsets, uint32(record.offset>>32), uint32(record.offset))
		}
	}
	return appendChecksum(slices.Concat(index, checksums, offsets, largeOffsets, packTrailer))
}
