package archive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

const (
	directorySignature = "PK\x01\x02"
	// zip64EndSize is the size of the record that has the member count at zip64CountOffset.
	zip64EndSize, zip64CountOffset = 56, 32
	// maxRecountedRecords bounds the records that are counted twice during the search for the end record.
	maxRecountedRecords = 1 << 15
)

// limitedZipFile enforces cancellation and the entry limit in the reads of archive/zip,
// which loads the entire central directory in one call.
type limitedZipFile struct {
	file io.ReaderAt
	list *lister
	// directoryBudget is set while the central directory is being loaded.
	directoryBudget *model.Budget
	recordCount     int64
	// err is the first read error, which must not be reported as a corrupt archive.
	err error
}

func (f *limitedZipFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.err == nil {
		f.err = f.list.ctx.Err()
	}
	if f.err != nil {
		return 0, f.err
	}
	n, err := f.file.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		f.err = err
	} else if f.directoryBudget != nil {
		f.err = f.countRecords(p[:n])
	}
	if f.err != nil {
		return 0, f.err
	}
	return n, err
}

func (f *limitedZipFile) countRecords(data []byte) error {
	f.recordCount += int64(bytes.Count(data, []byte(directorySignature)))
	records := f.recordCount - maxRecountedRecords
	if len(data) == zip64EndSize && bytes.HasPrefix(data, []byte(zip64EndSignature)) {
		// archive/zip preallocates for the declared record count. The root and its stripped parents are not entries.
		records = int64(min(binary.LittleEndian.Uint64(data[zip64CountOffset:]), math.MaxInt64)) -
			int64(max(f.list.source.Strip, 1))
	}
	if f.list.ExceedsEntryLimit(0, model.AddSizes(max(records, 0), f.list.openZipRecords)) {
		return model.NewEntryLimitError(f.list.MaxEntries)
	}
	return f.directoryBudget.Consume(int64(len(data)), 0)
}
