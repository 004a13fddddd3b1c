package store

import (
	"cmp"
	"context"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// Options are the settings of a snapshot that is published or reused.
type Options struct {
	// WorldReadable lets all users read the snapshot, even if it was private before.
	WorldReadable bool
	// Durable syncs the snapshot, and restarts its grace period. It is for changes layers.
	Durable bool
}

// Tree is the input of WriteTree.
type Tree struct {
	Options
	// Root contains directories, regular files and symlinks. WriteTree sets the hash of each unhashed file.
	Root      *model.Entry
	Algorithm model.Algorithm
	// Files is not opened for a hashed entry whose content the store has.
	// It must be able to serve every entry, because a concurrent prune may free an object.
	Files source.Files
	// OnSmallFile, if set, receives the content of each file that is read from Files and fits one buffer.
	OnSmallFile func(dir, name string, content []byte)
	// WrapFile, if set, is called for each regular file, and must call write once. It may set entry's hash before that.
	WrapFile func(w *pool.Worker, dir string, entry *model.Entry, write func() error) error
	// Jobs is the number of workers; 0 selects the store's worker count.
	Jobs int
}

// PendingTree is a complete tree in one of the store's temporary directories.
type PendingTree struct {
	Dir      *disk.Root
	Manifest *manifest.Manifest

	store   *Store
	objects *objectDir
	options Options
	copier  *copier.Copier
	digest  manifest.Digest

	mutex sync.Mutex
	// hasAddedObjects is set if an object may be linked only from this tree.
	hasAddedObjects bool
	// replacements maps each damaged object to the path in Dir of a file with the expected content.
	replacements map[ObjectID]string
}

// maxBufferedSize is the size in bytes up to which a file is hashed in memory before it is written.
const maxBufferedSize = 64 << 10

// smallFileBuffers provides space for a file's content while the worker's own buffer verifies an object.
var smallFileBuffers = sync.Pool{New: func() any { return new([maxBufferedSize]byte) }}

// WriteTree writes tree into a temporary directory, with a hard link for each file whose content the store has.
// The caller calls Publish or Discard on the result.
func (s *Store) WriteTree(ctx context.Context, tree Tree) (*PendingTree, error) {
	p, err := s.newPendingTree(ctx, tree)
	if err != nil {
		return nil, err
	}
	p.copier.CreateFile = func(w *pool.Worker, reader source.Reader, d *disk.Dir, entry *model.Entry) error {
		if tree.WrapFile == nil {
			return p.writeFile(w, reader, d, entry)
		}
		return tree.WrapFile(w, d.Path, entry, func() error { return p.writeFile(w, reader, d, entry) })
	}
	if err := p.copier.Copy(ctx, tree.Root, p.Dir); err != nil {
		p.Discard(ctx)
		return nil, err
	}
	return p, nil
}

func (s *Store) newPendingTree(ctx context.Context, tree Tree) (*PendingTree, error) {
	dir, err := s.CreateTempDir(ctx)
	if err != nil {
		return nil, err
	}
	s.unpublishedCount.Add(1)
	dir.Jobs = cmp.Or(tree.Jobs, dir.Jobs)
	selectMode := func(entry *model.Entry, _ uint16) uint16 {
		if entry.Kind == model.Dir {
			return 0o700 // Publish freezes the directories.
		}
		return snapshot.GetFrozenMode(entry, tree.WorldReadable)
	}
	return &PendingTree{
		Dir: dir, Manifest: &manifest.Manifest{Algorithm: tree.Algorithm, Root: tree.Root},
		store: s, objects: s.openObjects(), options: tree.Options, replacements: map[ObjectID]string{},
		copier: &copier.Copier{
			Job: content.NewJob(ctx, tree.Algorithm), From: tree.Files, Mode: selectMode, OnSmallFile: tree.OnSmallFile,
		},
	}, nil
}

func (p *PendingTree) getObjectID(entry *model.Entry) ObjectID {
	return NewObjectID(p.Manifest.Algorithm, entry, p.options.WorldReadable)
}

func (p *PendingTree) writeFile(w *pool.Worker, reader source.Reader, d *disk.Dir, entry *model.Entry) error {
	if entry.Hashed && p.objects.tryLink(w, p.getObjectID(entry), entry.Size, d.FD, entry.Name) {
		p.copier.Job.Progress.Add(0, entry.Size)
		return nil
	}
	if entry.Hashed || entry.Size > maxBufferedSize {
		if err := p.copier.CopyFile(w, reader, d, entry); err != nil {
			return err
		}
		return p.deduplicateWrittenFile(w, d, entry)
	}
	// Hash a small file in memory first, so that a duplicate creates no inode.
	buffer := smallFileBuffers.Get().(*[maxBufferedSize]byte)
	defer smallFileBuffers.Put(buffer)
	data := buffer[:entry.Size]
	if err := source.Read(w, reader, d.Path, entry, content.Transfer{Job: p.copier.Job, Buffer: data}); err != nil {
		return err
	}
	if p.copier.OnSmallFile != nil {
		p.copier.OnSmallFile(d.Path, entry.Name, data)
	}
	return p.writeContent(w, d, entry, data)
}

// writeContent creates the hashed file entry, whose content is data, in d.
func (p *PendingTree) writeContent(w *pool.Worker, d *disk.Dir, entry *model.Entry, data []byte) error {
	id := p.getObjectID(entry)
	if p.objects.tryLink(w, id, entry.Size, d.FD, entry.Name) {
		return nil
	}
	err := p.copier.CreateFileWithMode(d, entry.Name, id.Mode, func(fd sys.FD) error {
		return d.WrapError("write", entry.Name, fd.WriteAt(data, 0))
	})
	if err != nil {
		return err
	}
	return p.deduplicateWrittenFile(w, d, entry)
}

// deduplicateWrittenFile deduplicates the file entry, which was just written in d.
func (p *PendingTree) deduplicateWrittenFile(w *pool.Worker, d *disk.Dir, entry *model.Entry) error {
	id := p.getObjectID(entry)
	state, err := p.objects.deduplicateFile(w, id, entry.Size, d, entry.Name)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	switch state {
	case objectMissing:
		p.hasAddedObjects = true
	case objectDamaged:
		p.replacements[id] = relpath.Join(d.Path, entry.Name)
	case objectIntact, objectUnusable, objectUnavailable:
	}
	return err
}

// AddFile adds a regular file with the content data to the tree's root, and to p.Manifest.
func (p *PendingTree) AddFile(ctx context.Context, name string, data []byte) error {
	entry := &model.Entry{Name: name, Size: int64(len(data)), Sum: content.HashBytes(p.Manifest.Algorithm, data), Hashed: true}
	p.Manifest.Root, p.digest = p.Manifest.Root.WithEntry(name, entry), manifest.Digest{}
	return pool.Run(ctx, 1, func(w *pool.Worker) error { return p.writeContent(w, p.Dir.Dir(), entry, data) })
}

// Digest returns the digest of p.Manifest, which it computes once.
func (p *PendingTree) Digest() manifest.Digest {
	if p.digest.IsZero() {
		p.digest = p.Manifest.Digest()
	}
	return p.digest
}

// Discard deletes the temporary directory, unless Publish has renamed it.
func (p *PendingTree) Discard(ctx context.Context) {
	if p.store.RemoveTempDir(ctx, p.Dir) && !p.hasAddedObjects {
		p.store.unpublishedCount.Add(-1)
	}
}
