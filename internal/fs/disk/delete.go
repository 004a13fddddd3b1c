package disk

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// maxParallelDepth is the depth down to which RemoveAll uses all workers. Deeper directories are deleted sequentially.
const maxParallelDepth = 64

var errMountPoint = errors.New("the directory is a mount point")

// DeleteListedEntries deletes only the entries of tree. It does not delete the root directory.
func (r *Root) DeleteListedEntries(ctx context.Context, tree *model.Entry) error {
	return r.Visit(ctx, tree, Pass{
		ChildrenFirst: true,
		Enter:         func(_ *pool.Worker, d *Dir) error { return d.MakeWritable() },
		Each: func(_ *pool.Worker, d *Dir,
			entry *model.Entry,
		) error {
			return d.deleteEntry(entry.Name, entry.Kind)
		},
	})
}

// MakeWritable grants the owner full access to the directory.
func (d *Dir) MakeWritable() error {
	if d.Stat.Mode&0o700 == 0o700 {
		return nil
	}
	return d.WrapError("chmod", "", d.RetryWithFlagsCleared("", func() error { return d.FD.Chmod(d.Stat.Mode | 0o700) }))
}

func (d *Dir) deleteEntry(name string, kind model.Kind) error {
	err := d.RetryWithFlagsCleared(name, func() error {
		if kind == model.Dir {
			return d.FD.Rmdir(name)
		}
		return d.FD.Unlink(name)
	})
	if errors.Is(err, syscall.ENOTEMPTY) {
		err = model.ErrChanged
	}
	return d.WrapError("delete", name, err)
}

// RetryWithFlagsCleared calls change. After EPERM or EROFS, it clears the immutable and read-only flags of d and, if name is not
// empty, of the entry name, and then retries change once.
func (d *Dir) RetryWithFlagsCleared(name string, change func() error) error {
	err := change()
	if !errors.Is(err, syscall.EPERM) && !errors.Is(err, syscall.EROFS) {
		return err
	}
	_ = d.FD.MakeSubvolumeWritable() // The call fails for any directory that is not a btrfs subvolume.
	d.FD.ClearImmutableFlags()
	stat, err := d.FD.StatAt(name)
	if err != nil || GetKind(stat.Type) > model.Dir || d.isMount(name, &stat) {
		return change()
	}
	fd, err := d.FD.OpenFile(name)
	if err != nil {
		return change()
	}
	defer fd.Close()
	if opened, err := fd.StatDir(); err == nil && opened.IsSameInode(stat) {
		_ = fd.MakeSubvolumeWritable()
		restoreFlags := fd.ClearImmutableFlags()
		if stat.Type == sys.TypeFile && stat.Links > 1 {
			defer restoreFlags() // The file's other hard links share the flags.
		}
	}
	return change()
}

// makeSubdirWritable grants the owner full access to the subdirectory name. It returns an error for a mount point.
func (d *Dir) makeSubdirWritable(name string) error {
	stat, err := d.FD.StatAt(name)
	switch {
	case err != nil || stat.Type != sys.TypeDir:
	case d.isMount(name, &stat):
		return d.WrapError("delete", name, errMountPoint)
	case stat.Mode&0o700 != 0o700:
		err = d.RetryWithFlagsCleared(name, func() error { return d.FD.ChmodDir(name, stat.Mode|0o700) })
	}
	return d.WrapError("chmod", name, err)
}

// RemoveAll deletes the entry name recursively, regardless of modes, flags and depth.
// It follows no symlink and crosses no mount point. It returns nil if name does not exist.
func (d *Dir) RemoveAll(ctx context.Context, name string) error {
	stat, err := d.FD.StatAt(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return d.WrapError("stat", name, err)
	case stat.Type != sys.TypeDir:
		return d.deleteEntry(name, GetKind(stat.Type))
	case d.FD.Rmdir(name) == nil:
		return nil
	}
	if err := d.makeSubdirWritable(name); err != nil {
		return err
	}
	fd, err := d.FD.OpenDir(name)
	if err != nil {
		return d.WrapError("open", name, err)
	}
	subtree, err := newRoot(d.Root.Abs(relpath.Join(d.Path, name)), fd, d.Root.Jobs)
	if err != nil {
		return err
	}
	defer subtree.Close()
	if !subtree.Stat.IsSameInode(stat) {
		return d.WrapError("delete", name, model.ErrChanged)
	}
	if err := subtree.RemoveContents(ctx); err != nil {
		return err
	}
	return d.deleteEntry(name, model.Dir)
}

// RemoveContents is like RemoveAll for every entry of the root. It builds no listing of the tree, so no scan limit applies.
func (r *Root) RemoveContents(ctx context.Context) error {
	tree := &model.Entry{Kind: model.Dir}
	err := r.Visit(ctx, tree, Pass{Enter: func(w *pool.Worker, d *Dir) error {
		CopyStat(d.Entry, d.Stat)
		subdirs, err := d.deleteFiles(w)
		if strings.Count(d.Path, "/") < maxParallelDepth && len(d.Path) < model.MaxPathBytes {
			d.Entry.SetChildren(subdirs)
			return err
		}
		for _, subdir := range subdirs {
			if err == nil {
				err = d.deleteDirIteratively(w, subdir.Name)
			}
		}
		return err
	}})
	if err != nil {
		return err
	}
	return r.Visit(ctx, tree, Pass{
		ChildrenFirst: true,
		Only:          func(*model.Entry) bool { return true },
		Each: func(_ *pool.Worker, d *Dir,
			entry *model.Entry,
		) error {
			return d.deleteEntry(entry.Name, model.Dir)
		},
	})
}

// deleteFiles deletes the non-directory entries of a newly opened directory. It makes the subdirectories
// writable and returns them.
func (d *Dir) deleteFiles(w *pool.Worker) (subdirs []*model.Entry, err error) {
	if d.isMount("", &d.Stat) {
		return nil, d.WrapError("delete", "", errMountPoint)
	}
	entries, err := d.listEntries(w, nil, 1<<62)
	for _, entry := range entries {
		switch {
		case err != nil || w.Err() != nil:
			return nil, errors.Join(err, w.Err())
		case entry.Kind == model.Dir:
			subdirs = append(subdirs, &model.Entry{Name: strings.Clone(entry.Name), Kind: model.Dir})
			err = d.makeSubdirWritable(entry.Name)
		default:
			err = d.deleteEntry(entry.Name, entry.Kind)
		}
	}
	return subdirs, err
}

// deleteDirIteratively deletes the writable directory name with one descriptor, at any depth. It ascends
// through "..", and checks that each parent is the inode that it descended from. Renaming deep directories
// to a higher level instead would fail across a subvolume, a project id or a lower layer of overlayfs.
func (d *Dir) deleteDirIteratively(w *pool.Worker, name string) error {
	type level struct {
		stat    sys.Stat
		subdirs []*model.Entry
	}
	levels, current := []level{{d.Stat, []*model.Entry{{Name: name}}}}, *d
	defer func() { _ = current.FD.Close() }()
	var err error
	current.FD, err = d.FD.OpenDir(".")
	if err != nil {
		return d.WrapError("open", "", err)
	}
	for err == nil && len(levels[0].subdirs) > 0 {
		last := len(levels) - 1
		if pending := levels[last].subdirs; len(pending) > 0 {
			var subdirs []*model.Entry
			err = current.changeDir(pending[0].Name)
			if err == nil {
				subdirs, err = current.deleteFiles(w)
			}
			levels = append(levels, level{current.Stat, subdirs})
			continue
		}
		levels = levels[:last]
		parent := &levels[last-1]
		err = current.changeDir("..")
		if err == nil && !current.Stat.IsSameInode(parent.stat) {
			err = d.WrapError("delete", name, model.ErrChanged)
		}
		if err == nil {
			err = current.deleteEntry(parent.subdirs[0].Name, model.Dir)
			parent.subdirs = parent.subdirs[1:]
		}
	}
	return err
}

// changeDir reopens d at its subdirectory name, or its parent. d.Path is not updated, since the real path has no length limit.
func (d *Dir) changeDir(name string) error {
	fd, err := d.FD.OpenDirNoSymlinks(name)
	if err == nil {
		_ = d.FD.Close()
		d.FD = fd
		d.Stat, err = fd.StatDir()
	}
	return d.WrapError("open a subdirectory of", "", err)
}
