package store

import (
	"context"
	"encoding/hex"
	"io"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// Spool receives file contents in any order, before the trees that contain them are written. It then serves as Tree.Files,
// by hash. Its files become objects immediately, so WriteTree only links them. It is safe for concurrent use.
type Spool struct {
	pending *PendingTree
	// modes maps each model.Sum to the mode of its file in the spool.
	modes sync.Map
}

// NewSpool returns an empty spool, which Close deletes.
func (s *Store) NewSpool(ctx context.Context, algorithm model.Algorithm, worldReadable bool) (*Spool, error) {
	pending, err := s.newPendingTree(ctx, Tree{Algorithm: algorithm, Options: Options{WorldReadable: worldReadable}})
	if err != nil {
		return nil, err
	}
	return &Spool{pending: pending}, nil
}

// Add stores the content of the hashed file entry, unless the spool has it. It reads either entry.Size bytes from input
// or none. If the bytes do not match entry's hash, the error matches model.ErrChanged, and the spool must not be used again.
func (s *Spool) Add(w *pool.Worker, entry *model.Entry, input io.Reader) error {
	p, d := s.pending, s.pending.Dir.Dir()
	id := p.getObjectID(entry)
	if _, isPresent := s.modes.LoadOrStore(entry.Sum, id.Mode); isPresent {
		return nil
	}
	name := hex.EncodeToString(entry.Sum[:])
	if p.objects.tryLink(w, id, entry.Size, d.FD, name) {
		return nil
	}
	err := p.copier.CreateFileWithMode(d, name, id.Mode, func(fd sys.FD) error {
		transfer := content.Transfer{Job: p.copier.Job, Size: entry.Size, Stream: input, To: fd, Sparse: entry.Size > pool.BufferSize}
		sum, err := transfer.Run(w)
		if err == nil && sum != entry.Sum {
			err = model.ErrChanged
		}
		return err
	})
	if err == nil {
		_, err = p.objects.deduplicateFile(w, id, entry.Size, d, name) // WriteTree finds a damaged object again, and repairs it.
	}
	return err
}

// NewReader returns a reader that finds each file by its entry's hash.
func (s *Spool) NewReader() source.Reader {
	return &spoolReader{Reader: disk.Source{Root: s.pending.Dir}.NewReader(), spool: s}
}

type spoolReader struct {
	source.Reader
	spool *Spool
}

func (r *spoolReader) Open(w *pool.Worker, _, _ string, entry *model.Entry) (uint16, error) {
	spooled := &model.Entry{Size: entry.Size, Sum: entry.Sum, Hashed: true}
	if mode, found := r.spool.modes.Load(entry.Sum); found {
		spooled.Mode = mode.(uint16)
	}
	return r.Reader.Open(w, "", hex.EncodeToString(entry.Sum[:]), spooled)
}
