package gitinit

import (
	"context"
	"io"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// worktreeCopy copies files in the same pass that writes the packs: the worker that writes a blob also creates its file.
type worktreeCopy struct {
	copier  *copier.Copier
	entries *model.Entry
	root    *disk.Root
}

// copyExceptBlobs copies the entries that are not the source of a blob, and sets isCopied on the other blobs.
func (c *worktreeCopy) copyExceptBlobs(ctx context.Context, blobs []*blob) error {
	blobsByEntry := make(map[*model.Entry]*blob, len(blobs))
	for _, b := range blobs {
		blobsByEntry[b.entry] = b
	}
	defer func() { c.copier.CreateFile = nil }()
	c.copier.CreateFile = func(w *pool.Worker, reader source.Reader, d *disk.Dir, entry *model.Entry) error {
		if b := blobsByEntry[entry]; b != nil {
			b.isCopied = true
			return nil
		}
		return c.copier.CopyFile(w, reader, d, entry)
	}
	return c.copier.Copy(ctx, c.entries, c.root)
}

// copyBlob creates the file of b, and also writes the content to pack.
func (c *worktreeCopy) copyBlob(w *pool.Worker, reader source.Reader, dirs *disk.DirCache, b *blob, pack io.Writer) error {
	dirs.Root = c.root
	d, err := dirs.Open(b.dir)
	if err != nil {
		return err
	}
	return c.copier.CopyFile(w, teeReader{reader, pack}, d, b.entry)
}

// restoreDirectoryTimes restores the directory timestamps that copyBlob changed by creating files.
func (c *worktreeCopy) restoreDirectoryTimes(ctx context.Context) error {
	return c.root.Visit(ctx, c.entries, disk.Pass{IgnoreStamps: true, Enter: func(_ *pool.Worker, d *disk.Dir) error {
		return d.WrapError("set the mtime of", "", d.FD.SetTimes(c.copier.Atime, c.copier.Mtime(d.Path, d.Entry)))
	}})
}

type teeReader struct {
	source.Reader
	tee io.Writer
}

func (r teeReader) Read(w *pool.Worker, transfer content.Transfer) error {
	transfer.Tee = r.tee
	return r.Reader.Read(w, transfer)
}
