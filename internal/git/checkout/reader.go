package checkout

import (
	"bytes"
	"io"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// ReadOnce calls read, which hashes file unless it is already hashed. It first sets file's hash from the cache, and
// waits for that hash if another goroutine is reading the same blob.
func (c *Cache) ReadOnce(algorithm model.Algorithm, file *model.Entry, read func() error) error {
	cached := c.getBlob(file)
	cached.firstRead.Lock()
	if c.copyKnownHash(algorithm, file) {
		cached.firstRead.Unlock()
	} else {
		defer cached.firstRead.Unlock()
	}
	return read()
}

// copyKnownHash sets file's hash from the cache, and reports whether file is now hashed.
func (c *Cache) copyKnownHash(algorithm model.Algorithm, file *model.Entry) bool {
	if hash := c.getBlob(file).hash.Load(); hash != nil && hash.algorithm == algorithm && !file.Hashed {
		file.Sum, file.Hashed = hash.sum, true
	}
	return file.Hashed
}

// CopyKnownHashes sets the hashes of the files below root from the cache, and reports whether they are all hashed.
// It stops at the first file whose hash is unknown.
func (c *Cache) CopyKnownHashes(algorithm model.Algorithm, root *model.Entry) bool {
	return !root.ContainsMatch(func(entry *model.Entry) bool { return entry.Kind == model.File && !c.copyKnownHash(algorithm, entry) })
}

// NewReader returns a Reader of the files of the cache's open checkouts. It can read each file any number of times.
func (c *Cache) NewReader() source.Reader { return &reader{cache: c} }

type reader struct {
	cache *Cache
	// blobReader reads from repository. Both are nil before the first blob.
	repository *repository
	blobReader source.Reader

	dir, name string
	file      *model.Entry
}

func (r *reader) Open(_ *pool.Worker, dir, name string, file *model.Entry) (uint16, error) {
	r.dir, r.name, r.file = dir, name, file
	return file.Mode, nil
}

func (r *reader) Read(w *pool.Worker, transfer content.Transfer) (err error) {
	cached := r.cache.getBlob(r.file)
	if cached.object != nil {
		err = cached.object.read(w, relpath.Join(r.dir, r.name), r.file, cached.id, transfer)
	} else {
		err = r.readBlob(w, cached, transfer)
	}
	if err == nil {
		cached.hash.Store(&contentHash{transfer.Job.Algorithm, r.file.Sum})
	}
	return err
}

func (r *reader) readBlob(w *pool.Worker, cached *blob, transfer content.Transfer) error {
	if prefetched := r.cache.takePrefetchedBlob(cached); prefetched != nil {
		defer releaseBuffer(prefetched)
		sum, err := readStream(w, bytes.NewReader(*prefetched), r.file.Size, transfer)
		if err != nil {
			return err
		}
		return source.SetOrVerifyHash(r.file, sum)
	}
	if r.repository != cached.repository {
		r.Close()
		r.repository, r.blobReader = cached.repository, cached.repository.files.NewReader()
	}
	// The git reader reads the object id from Sum, and overwrites Sum with the content hash.
	requested := &model.Entry{Name: r.name, Size: r.file.Size, Sum: cached.id}
	if err := source.Read(w, r.blobReader, r.dir, requested, transfer); err != nil {
		return err
	}
	return source.SetOrVerifyHash(r.file, requested.Sum)
}

func (r *reader) Close() {
	if r.blobReader != nil {
		r.blobReader.Close()
	}
	r.repository, r.blobReader = nil, nil
}

func readStream(w *pool.Worker, stream io.Reader, size int64, transfer content.Transfer) (model.Sum, error) {
	transfer.Stream, transfer.Size = stream, size
	return transfer.Run(w)
}
