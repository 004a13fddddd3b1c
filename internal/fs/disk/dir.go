package disk

import (
	"errors"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// Dir is an open directory of a tree.
type Dir struct {
	Root *Root
	// Path is relative to the root, whose own path is "".
	Path string
	FD   sys.FD
	Stat sys.Stat
	// Entry and Reference are set during a pass: the directory's own entry, and its counterpart in Pass.Reference.
	Entry, Reference *model.Entry
	// Worker, if set, is the worker that uses the directory. If the worker is canceled, Open stops waiting for a lease.
	Worker *pool.Worker
}

// OpenDir opens the directory at a clean path below r, which is known to have existed.
func (r *Root) OpenDir(path string) (*Dir, error) {
	fd, err := r.openDir(path)
	if err != nil {
		return nil, r.WrapError("open", path, err)
	}
	return r.newDir(path, fd)
}

// FindDir is like OpenDir, but returns nil and no error if path is missing or is not a directory.
func (r *Root) FindDir(path string) (*Dir, error) {
	fd, err := r.openDir(path)
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, r.WrapError("open", path, err)
	}
	return r.newDir(path, fd)
}

func (r *Root) newDir(path string, fd sys.FD) (*Dir, error) {
	stat, err := fd.StatDir()
	if err != nil {
		_ = fd.Close()
		return nil, r.WrapError("stat", path, err)
	}
	return &Dir{Root: r, Path: path, FD: fd, Stat: stat}, nil
}

// Dir returns the root as a directory, on the same descriptor. The result must not be listed or closed.
func (r *Root) Dir() *Dir { return &Dir{Root: r, FD: r.FD, Stat: r.Stat} }

// WithParent calls use with the open parent of path, and the last component of path.
func (r *Root) WithParent(path string, use func(parent *Dir, name string) error) error {
	parentPath, name := relpath.Split(path)
	parent, err := r.OpenDir(parentPath)
	if err != nil {
		return err
	}
	defer parent.Close()
	return use(parent, name)
}

// Close closes the directory.
func (d *Dir) Close() { _ = d.FD.Close() }

// WrapError adds op and the path of the entry name to err; an empty name means d itself. It returns nil if err is nil.
func (d *Dir) WrapError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return d.Root.WrapError(op, relpath.Join(d.Path, name), err)
}

// File is an open regular file.
type File struct {
	sys.FD
	// Stat is the file's status when it was opened.
	Stat sys.Stat
	dir  *Dir
	name string
}

// Open opens the regular file name. If name has another type, the error matches model.ErrChanged.
func (d *Dir) Open(name string) (File, error) {
	file, err := d.OpenIfExists(name)
	if err != nil && errors.Is(err, syscall.ENOENT) {
		err = d.WrapError("open", name, err)
	}
	return file, err
}

// OpenIfExists is like Open, but returns an unwrapped ENOENT for a missing file, to avoid an allocation.
func (d *Dir) OpenIfExists(name string) (File, error) {
	fd, err := d.FD.OpenFile(name)
	if err != nil && errors.Is(err, syscall.EAGAIN) {
		fd, err = d.openLeased(name)
	}
	if err != nil && errors.Is(err, syscall.ENOENT) {
		return File{}, err
	} else if err != nil {
		return File{}, d.WrapError("open", name, err)
	}
	stat, err := fd.Stat()
	if err == nil && stat.Type != sys.TypeFile {
		err = model.ErrChanged
	}
	if err != nil {
		_ = fd.Close()
		return File{}, d.WrapError("open", name, err)
	}
	return File{FD: fd, Stat: d.Root.maskSharing(stat), dir: d, name: name}, nil
}

// OpenUnchanged is like Open, but fails if the file's stamp or size differs from entry's.
func (d *Dir) OpenUnchanged(name string, entry *model.Entry) (File, error) {
	file, err := d.Open(name)
	if err == nil && !IsUnchanged(entry, file.Stat) {
		file.Close()
		return File{}, d.WrapError("open", name, model.ErrChanged)
	}
	return file, err
}

// Close schedules the descriptor to be closed before the pool finishes.
func (f *File) Close() {
	if f.dir.Worker != nil {
		f.dir.Worker.Table.CloseDeferred(f.FD)
	} else {
		sys.SharedTable.CloseDeferred(f.FD)
	}
}

// WrapError adds op and the file's path to err. It returns nil if err is nil.
func (f *File) WrapError(op string, err error) error { return f.dir.WrapError(op, f.name, err) }

// Read runs transfer with the file as its source.
func (f *File) Read(w *pool.Worker, transfer content.Transfer) (model.Sum, error) {
	transfer.From, transfer.Size, transfer.Sparse = f.FD, f.Stat.Size, f.Stat.Sparse
	if f.Stat.Size > pool.BufferSize {
		transfer.Reopen = f.newReopenFunc()
	}
	sum, err := transfer.Run(w)
	if err == nil {
		return sum, nil
	}
	if _, isWriteError := errors.AsType[content.WriteError](err); isWriteError {
		return sum, err
	}
	return sum, f.WrapError("read", err)
}

// newReopenFunc returns a function that opens the same file from the root, on any worker.
func (f *File) newReopenFunc() func() (sys.FD, error) {
	root, path, name, first := f.dir.Root, f.dir.Path, f.name, f.Stat
	return func() (sys.FD, error) {
		dir, err := root.openDir(path)
		if err != nil {
			return sys.NoFD, err
		}
		defer dir.Close()
		fd, err := dir.OpenFile(name)
		if err != nil {
			return sys.NoFD, err
		}
		if stat, err := fd.Stat(); err != nil || !stat.IsSameInode(first) {
			_ = fd.Close()
			return sys.NoFD, model.ErrChanged
		}
		return fd, nil
	}
}

// Hash sets entry's Sum from the file's content.
func (f *File) Hash(w *pool.Worker, job *content.Job, entry *model.Entry) (err error) {
	entry.Sum, err = f.Read(w, content.Transfer{Job: job})
	entry.Hashed = err == nil
	return err
}

// CheckUnchanged fails if the file's stat has changed since it was opened.
func (f *File) CheckUnchanged() error {
	stat, err := f.FD.Stat()
	stat = f.dir.Root.maskSharing(stat)
	if err == nil && (newStamp(stat) != newStamp(f.Stat) || stat.Size != f.Stat.Size) {
		err = model.ErrChanged
	}
	return f.WrapError("read", err)
}

// RefreshStamp updates entry's stamp after a chmod. It fails if the size, the mtime or the link count has changed too.
func (f *File) RefreshStamp(entry *model.Entry) error {
	stat, err := f.FD.Stat()
	stat = f.dir.Root.maskSharing(stat)
	if err == nil && (stat.Size != f.Stat.Size || stat.Mtime != f.Stat.Mtime || stat.Links > f.Stat.Links) {
		err = model.ErrChanged
	}
	if err == nil {
		f.Stat, entry.Stamp = stat, newStamp(stat)
	}
	return f.WrapError("check", err)
}

// Create creates the file name, calls fill to write it, and closes it.
func (d *Dir) Create(name string, mode uint16, fill func(sys.FD) error) error {
	fd, err := d.FD.Create(name, mode)
	if err != nil {
		return d.WrapError("create", name, err)
	}
	err = fill(fd)
	if closeErr := fd.Close(); err == nil && closeErr != nil { // A network filesystem reports a full disk only on close.
		err = content.WriteError{Err: closeErr}
	}
	if err == nil {
		if mode&0o111 != 0 && !sys.UsesDirectCalls() { // The CLI, which uses direct calls, does not fork while it writes.
			d.waitUntilExecutable(name)
		}
		return nil
	}
	if failure, ok := errors.AsType[content.WriteError](err); ok {
		return d.WrapError("write", name, failure.Err)
	}
	return err
}

// ErrModeIgnored is returned when a chmod succeeds but has no effect.
var ErrModeIgnored = errors.New("the mode differs after chmod: the filesystem ignores modes, or another process changed it")

// SetMode calls chmod, and fails if a subsequent stat does not return the permission bits of mode.
func SetMode(fd sys.FD, mode uint16) error {
	if err := fd.Chmod(mode); err != nil {
		return err
	}
	stat, err := fd.Stat()
	if err == nil && stat.Mode&0o777 != mode&0o777 {
		return ErrModeIgnored
	}
	return err
}

// GetKind converts the system's file type to a model.Kind.
func GetKind(fileType sys.Type) model.Kind {
	switch fileType {
	case sys.TypeFile:
		return model.File
	case sys.TypeDir:
		return model.Dir
	case sys.TypeLink:
		return model.Link
	case sys.TypeFIFO:
		return model.FIFO
	case sys.TypeSocket:
		return model.Socket
	}
	return model.Device
}

func newStamp(stat sys.Stat) model.Stamp {
	return model.Stamp{Inode: stat.Inode, Device: stat.Device, Links: stat.Links, Mtime: stat.Mtime, Ctime: stat.Ctime}
}

// CopyStat copies the metadata in stat to entry.
func CopyStat(entry *model.Entry, stat sys.Stat) {
	entry.Mode, entry.Stamp = stat.Mode, newStamp(stat)
	if entry.Kind == model.File {
		entry.Size = stat.Size
	}
}

// IsSameInode reports whether stat describes the file that entry was recorded from.
func IsSameInode(entry *model.Entry, stat sys.Stat) bool {
	return entry.Stamp.Inode == stat.Inode && entry.Stamp.Device == stat.Device && entry.Kind == GetKind(stat.Type)
}

// IsUnchanged reports whether stat shows no change to a file since entry was recorded.
// An unchanged stat does not prove that the content is unchanged.
func IsUnchanged(entry *model.Entry, stat sys.Stat) bool {
	return entry.Stamp == newStamp(stat) && entry.Size == stat.Size && stat.Type == sys.TypeFile
}
