package disk

import (
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// Source implements [source.Source] for a tree on disk.
type Source struct {
	Root *Root
	// Frozen makes a reader treat a file's write bit as a change.
	Frozen bool
	// NameFilter and Listed are passed to Scan.NameFilter and Scan.Listed.
	NameFilter map[string][]string
	Listed     func(d *Dir) error
	// Hashes, if set, lets List skip reading an inode that is known to have the expected hash.
	Hashes *HashCache
}

// List scans the tree and hashes the files that request selects. One descriptor provides size and content, which saves a stat.
func (s Source) List(ctx context.Context, request source.Request) (*model.Tree, error) {
	scan := Scan{
		MaxEntries: request.MaxEntries, CrossMounts: request.CrossMounts, Reference: request.Expected,
		NameFilter: s.NameFilter, Listed: s.Listed,
	}
	scan.UnsharedFDTable = s.Listed == nil // Listed may use any descriptor.
	if request.Skip != nil || len(request.Exclude) > 0 {
		scan.Skip = request.Skips
	}
	if request.Hash == nil {
		return s.Root.Scan(ctx, scan)
	}
	scan.File = func(w *pool.Worker, d *Dir, entry, expected *model.Entry) error {
		if request.Expected != nil && (expected == nil || expected.Kind != model.File) {
			return d.StatEntry(entry)
		}
		if s.Hashes != nil && expected != nil && expected.Size >= minCachedSize {
			if stat, err := d.FD.StatAt(entry.Name); err == nil && s.Hashes.Contains(stat, request.Hash.Algorithm, expected.Sum) {
				CopyStat(entry, s.Root.maskSharing(stat))
				entry.Sum, entry.Hashed = expected.Sum, true
				request.Hash.Progress.Add(0, stat.Size)
				return nil
			}
		}
		file, err := d.Open(entry.Name)
		if err != nil {
			return err
		}
		defer file.Close()
		CopyStat(entry, file.Stat)
		if !request.ShouldHash(entry, expected, file.Stat.Blocks*512) {
			return nil
		}
		// A file that is read in one call and compared with an expected hash needs no second stat, because a concurrent
		// write changes the hash. The chunks of a larger file could each have matched at a different time.
		err = file.Hash(w, request.Hash, entry)
		if err == nil && (expected == nil || entry.Size > pool.BufferSize) {
			err = file.CheckUnchanged()
		}
		if err == nil {
			s.Hashes.Add(file.Stat, request.Hash.Algorithm, entry.Sum)
		}
		return err
	}
	return s.Root.Scan(ctx, scan)
}

// NewReader returns a reader for files that match a manifest's entries, or are unchanged since a scan.
func (s Source) NewReader() source.Reader {
	return &reader{dirs: DirCache{Root: s.Root}, frozen: s.Frozen}
}

type reader struct {
	dirs   DirCache
	frozen bool
	// entry is set while file is open.
	entry *model.Entry
	file  File
}

func (r *reader) Open(w *pool.Worker, dir, name string, entry *model.Entry) (uint16, error) {
	r.closeFile()
	d, err := r.dirs.Open(dir)
	if err != nil {
		return 0, err
	}
	d.Worker = w
	r.file, err = d.Open(name)
	if err != nil {
		return 0, err
	}
	r.entry = entry
	stat := &r.file.Stat
	if stat.Size != entry.Size || (stat.Mode&0o111 != 0) != entry.IsExecutable() || r.frozen && stat.Mode&0o222 != 0 ||
		entry.Stamp != (model.Stamp{}) && !IsUnchanged(entry, *stat) {
		return 0, d.WrapError("open", name, model.ErrChanged)
	}
	return stat.Mode, nil
}

func (r *reader) Read(w *pool.Worker, transfer content.Transfer) error {
	sum, err := r.file.Read(w, transfer)
	// No second stat is needed if a known hash verifies the bytes, or for a copy,
	// whose caller checks all files later.
	if err == nil && !r.entry.Hashed && transfer.To == 0 {
		err = r.file.CheckUnchanged()
	}
	if err != nil {
		return err
	}
	return r.file.WrapError("read", source.SetOrVerifyHash(r.entry, sum))
}

func (r *reader) closeFile() {
	if r.entry != nil {
		r.file.Close()
		r.entry = nil
	}
}

func (r *reader) Close() {
	r.closeFile()
	r.dirs.Close()
}

// DirCache caches the most recently opened directory.
type DirCache struct {
	Root    *Root
	current *Dir
}

// Open returns the directory at path, which is valid until the next call.
func (c *DirCache) Open(path string) (_ *Dir, err error) {
	if c.current == nil || c.current.Path != path {
		c.Close()
		c.current, err = c.Root.OpenDir(path)
	}
	return c.current, err
}

// Close closes the directory.
func (c *DirCache) Close() {
	if c.current != nil {
		c.current.Close()
		c.current = nil
	}
}
