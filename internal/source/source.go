// Package source defines the interface for listing and reading a tree.
// It is implemented for directories, git and archives.
package source

import (
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// Source is a tree that can be listed once, and whose files can then be read.
type Source interface {
	// List returns the entries. It marks each entry that it cannot read as Incomplete, continues, and returns
	// the tree together with the errors. The tree is nil if nothing could be listed.
	List(ctx context.Context, request Request) (*model.Tree, error)
	Files
}

// Request contains the parameters of Source.List.
type Request struct {
	model.ScanLimits
	// Skip, if set, omits entries in addition to Exclude. It must not retain name.
	Skip relpath.Filter

	// A source may ignore the remaining fields. They let a source that opens each file during listing hash it too.

	// Hash, if set, is the content job that hashes files during listing.
	Hash *content.Job
	// Expected, if set, limits hashing to the files that also exist in Expected.
	Expected *model.Entry
	// ShouldHash reports, once a file's size is known, whether to hash the file during listing.
	ShouldHash func(entry, expected *model.Entry, storedBytes int64) bool
}

// Skips reports whether the request omits name in dir.
func (r *Request) Skips(dir, name string, isDir bool) bool {
	return r.Exclude.Match(dir, name, isDir) || r.Skip != nil && r.Skip(dir, name, isDir)
}

// Files provides the content of a tree's files. It is safe for concurrent use.
type Files interface {
	NewReader() Reader
}

// Reader reads files sequentially, for one worker. It is fastest for consecutive files of one directory.
type Reader interface {
	// Open finds the file that entry describes, and returns its mode. It fails if the file no longer matches entry.
	Open(w *pool.Worker, dir, name string, entry *model.Entry) (mode uint16, err error)
	// Read runs transfer on the file that was opened last, and calls SetOrVerifyHash.
	Read(w *pool.Worker, transfer content.Transfer) error
	Close()
}

// SetOrVerifyHash sets entry's hash to sum. If entry already has a different hash, it returns model.ErrChanged.
func SetOrVerifyHash(entry *model.Entry, sum model.Sum) error {
	if !entry.Hashed {
		entry.Sum, entry.Hashed = sum, true
	} else if entry.Sum != sum {
		return model.ErrChanged
	}
	return nil
}

// Read opens the file entry in dir with reader, and runs transfer on its content.
func Read(w *pool.Worker, reader Reader, dir string, entry *model.Entry, transfer content.Transfer) error {
	if _, err := reader.Open(w, dir, entry.Name, entry); err != nil {
		return err
	}
	return reader.Read(w, transfer)
}

// ReadAll returns the content of the file at path. The caller must check the file's size first.
func ReadAll(ctx context.Context, files Files, path string, entry *model.Entry,
	algorithm model.Algorithm,
) ([]byte, error) {
	data := make([]byte, entry.Size)
	return data, pool.Run(ctx, 1, func(w *pool.Worker) error {
		reader := files.NewReader()
		defer reader.Close()
		dir, _ := relpath.Split(path)
		return Read(w, reader, dir, entry, content.Transfer{Job: &content.Job{Algorithm: algorithm}, Buffer: data})
	})
}

// batchSize is the maximum entry count of one batch. Batches distribute a large directory over all workers.
const batchSize = 256

// ForEachFile calls use, on all workers, for each file below root that isSelected accepts. A nil isSelected accepts every file.
func ForEachFile(ctx context.Context, jobs int, files Files, root *model.Entry, isSelected func(*model.Entry) bool,
	use func(w *pool.Worker, reader Reader, dir string, entry *model.Entry) error,
) error {
	var visit func(dir string, entries []*model.Entry) pool.Task
	visit = func(dir string, entries []*model.Entry) pool.Task {
		return func(w *pool.Worker) error {
			if len(entries) > batchSize {
				w.Go(visit(dir, entries[batchSize:]))
			}
			reader := files.NewReader()
			defer reader.Close()
			for _, entry := range entries[:min(len(entries), batchSize)] {
				if entry.Kind == model.Dir {
					w.Go(visit(relpath.Join(dir, entry.Name), entry.Children()))
				} else if entry.Kind == model.File && (isSelected == nil || isSelected(entry)) {
					if err := use(w, reader, dir, entry); err != nil {
						return err
					}
				}
			}
			return nil
		}
	}
	return pool.Run(ctx, jobs, visit("", root.Children()))
}
