package capture

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/checkout"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/store"
)

// readHints treats a missing or unreadable file as empty, since git still has every blob.
func (s *Session) readHints() *checkout.Hints {
	var data []byte
	path := filepath.Join(s.storePath, store.BlobHintsName)
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() <= int64(checkout.MaxHintBytes) {
		data, _ = os.ReadFile(path)
	}
	return checkout.ParseHints(data)
}

// writeHints ignores errors: without hints, the next capture is only slower.
func (s *Session) writeHints(ctx context.Context) {
	data, isChanged := s.blobs.EncodeHints(s.loadHints())
	if !isChanged {
		return
	}
	file, err := disk.CreatePendingFile(ctx, filepath.Join(s.storePath, store.BlobHintsName), 0o600)
	if err != nil {
		return
	}
	defer file.Discard()
	if _, err := file.Write(data); err == nil {
		_ = file.Publish()
	}
}

// findStoredBlobs hashes each entry in files whose content is in the store, so that git need not inflate its blob.
func (j *job) findStoredBlobs(ctx context.Context, files []*model.Entry) error {
	if !j.session.hasStore() || j.session.loadHints().IsEmpty() {
		return nil
	}
	opened, err := j.session.openStore(ctx, &j.Request)
	if err != nil {
		return err
	}
	return j.session.blobs.CacheStoredHashes(ctx, j.Jobs, files, j.session.loadHints(), j.Hash,
		func(w *pool.Worker, file *model.Entry, openOutput func(size int64) io.Writer) bool {
			return opened.ReadObject(w, store.NewObjectID(j.Hash, file, j.WorldReadable), openOutput)
		})
}
