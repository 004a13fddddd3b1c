// Package copier creates a tree of entries on disk from any source, and hashes the same bytes that it writes.
package copier

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// Copier contains the settings of a copy.
// If an entry has a hash, the copied content must match it. Otherwise the entry's hash is set from the copied content.
type Copier struct {
	Job  *content.Job
	From source.Files
	// Mode returns the mode for the copy of entry. For a file, original is the mode of the source file.
	Mode func(entry *model.Entry, original uint16) uint16
	// Owner, if set, becomes the owner of every entry.
	Owner *Owner
	// Mtime, if set, returns the mtime of the entry at path.
	Mtime func(path string, entry *model.Entry) time.Time
	// Atime, if nonzero, is the atime of each entry whose mtime is set by Mtime. By default the atime equals the mtime.
	Atime time.Time
	// CreateSpecial, if set, creates the entries that are special files.
	CreateSpecial func(d *disk.Dir, entry *model.Entry) error
	// CreateFile, if set, replaces CopyFile for each regular file.
	CreateFile func(w *pool.Worker, reader source.Reader, d *disk.Dir, entry *model.Entry) error
	// ContentBuffer, if set, returns a buffer that also receives a file's content.
	ContentBuffer func(entry *model.Entry) []byte
	// OnSmallFile, if set, receives the content of each file that is at most one buffer long.
	OnSmallFile func(dir, name string, content []byte)

	// isModeExact records the modes that the umask does not alter, so that a new file needs no chmod.
	isModeExact [0o1000]atomic.Bool
}

// Copy creates tree's entries in the empty directory to. The mode and owner of that directory are not changed.
func (c *Copier) Copy(ctx context.Context, tree *model.Entry, to *disk.Root) error {
	c.Job.Progress.AddExpected(tree, nil)
	err := to.Visit(ctx, tree, disk.Pass{IgnoreStamps: true, Enter: c.createSubdirs, Batch: c.copyBatch})
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("two file names collide in the destination; its filesystem may ignore case, "+
			"so use a case-sensitive filesystem (%s)", err.Error())
	}
	return err
}

func (c *Copier) createSubdirs(_ *pool.Worker, d *disk.Dir) error {
	if d.Path != "" {
		if err := SetModeAndOwner(d, c.Mode(d.Entry, 0), c.Owner); err != nil {
			return err
		}
	}
	for _, child := range d.Entry.Children() {
		if child.Kind == model.Dir {
			if err := d.FD.Mkdir(child.Name, c.Mode(child, 0)); err != nil {
				return d.WrapError("mkdir", child.Name, err)
			}
		}
	}
	return nil
}

// SetModeAndOwner sets the mode of d regardless of the umask, and sets the owner of d unless owner is nil.
func SetModeAndOwner(d *disk.Dir, mode uint16, owner *Owner) error {
	if owner != nil && !IsOwner(owner, d.Stat) {
		if err := Chown(d.FD, owner); err != nil {
			return d.WrapError("chown", "", err)
		}
	}
	if d.Stat.Mode == mode {
		return nil
	}
	return d.WrapError("chmod", "", disk.SetMode(d.FD, mode))
}

func (c *Copier) copyBatch(w *pool.Worker, d *disk.Dir, entries []*model.Entry) (err error) {
	reader := c.From.NewReader()
	defer reader.Close()
	createFile := c.CreateFile
	if createFile == nil {
		createFile = c.CopyFile
	}
	for _, entry := range entries {
		switch entry.Kind {
		case model.Link:
			err = c.createSymlink(d, entry)
		case model.File:
			err = createFile(w, reader, d, entry)
		case model.Device:
			if c.CreateSpecial != nil {
				err = c.CreateSpecial(d, entry)
			}
		}
		if err != nil {
			return err
		}
	}
	// Every batch sets the directory's times, so the times are correct whichever batch finishes last.
	return d.WrapError("set the time of", "", c.setTime(d.FD, d.Path, d.Entry))
}

func (c *Copier) setTime(fd sys.FD, path string, entry *model.Entry) error {
	if c.Mtime == nil {
		return nil
	}
	return fd.SetTimes(c.selectTimes(path, entry))
}

func (c *Copier) selectTimes(path string, entry *model.Entry) (atime, mtime time.Time) {
	mtime = c.Mtime(path, entry)
	if c.Atime.IsZero() {
		return mtime, mtime
	}
	return c.Atime, mtime
}

func (c *Copier) createSymlink(d *disk.Dir, entry *model.Entry) error {
	err := d.FD.Symlink(entry.Target(), entry.Name)
	if err == nil && c.Owner != nil {
		err = d.FD.ChownLink(entry.Name, c.Owner.UID, ResolveGID(c.Owner))
	}
	if err == nil && c.Mtime != nil {
		atime, mtime := c.selectTimes(relpath.Join(d.Path, entry.Name), entry)
		err = d.FD.SetTimesAt(entry.Name, atime, mtime)
	}
	return d.WrapError("create the symlink", entry.Name, err)
}

// CopyFile copies the regular file entry from reader into d.
func (c *Copier) CopyFile(w *pool.Worker, reader source.Reader, d *disk.Dir, entry *model.Entry) error {
	original, err := reader.Open(w, d.Path, entry.Name, entry)
	if err != nil {
		return err
	}
	return c.CreateFileWithMode(d, entry.Name, c.Mode(entry, original), func(fd sys.FD) error {
		transfer := content.Transfer{Job: c.Job, To: fd}
		if c.ContentBuffer != nil {
			transfer.Buffer = c.ContentBuffer(entry)
		}
		if c.OnSmallFile != nil {
			transfer.OnSmallFile = func(content []byte) { c.OnSmallFile(d.Path, entry.Name, content) }
		}
		if err := reader.Read(w, transfer); err != nil {
			return err
		}
		return d.WrapError("set the time of", entry.Name, c.setTime(fd, relpath.Join(d.Path, entry.Name), entry))
	})
}

// CreateFileWithMode creates a file with its final mode, which avoids a chmod unless the umask clears one of its bits.
func (c *Copier) CreateFileWithMode(d *disk.Dir, name string, mode uint16, fill func(sys.FD) error) error {
	return d.Create(name, mode, func(fd sys.FD) error {
		if isModeExact := &c.isModeExact[mode&0o777]; !isModeExact.Load() {
			stat, err := fd.Stat()
			if err == nil && stat.Mode == mode {
				isModeExact.Store(true)
			} else if err == nil {
				err = disk.SetMode(fd, mode)
			}
			if err != nil {
				return d.WrapError("chmod", name, err)
			}
		}
		if err := fill(fd); err != nil {
			return err
		}
		return d.WrapError("chown", name, Chown(fd, c.Owner))
	})
}

// ApplyMetadata applies the mode, times and owner settings of c to the files and directories of tree,
// which the caller has created in the private directory to.
func (c *Copier) ApplyMetadata(ctx context.Context, tree *model.Entry, to *disk.Root) error {
	return to.Visit(ctx, tree,
		disk.Pass{ChildrenFirst: true, Each: func(_ *pool.Worker, d *disk.Dir, entry *model.Entry) error {
			fd, err := d.FD.OpenFile(entry.Name)
			if err == nil {
				err = errors.Join(fd.Chmod(c.Mode(entry, 0o444)), c.setTime(fd, relpath.Join(d.Path, entry.Name), entry), Chown(fd, c.Owner), fd.Close())
			}
			return d.WrapError("set the attributes of", entry.Name, err)
		}})
}
