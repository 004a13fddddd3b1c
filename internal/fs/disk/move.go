package disk

import (
	"context"
	"errors"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// RenameFrozen renames name to newName, which must not exist. macOS cannot rename a read-only directory, so on macOS the
// write bit is set for the duration of the rename.
func (d *Dir) RenameFrozen(name, newName string) error {
	renameErr := d.FD.RenameNew(name, d.FD, newName)
	if !errors.Is(renameErr, syscall.EACCES) {
		return renameErr
	}
	stat, err := d.FD.StatAt(name)
	if err != nil || stat.Type != sys.TypeDir || stat.Mode&0o200 != 0 || d.FD.ChmodDir(name, stat.Mode|0o200) != nil {
		return renameErr
	}
	if err := d.FD.RenameNew(name, d.FD, newName); err != nil {
		return errors.Join(err, d.FD.ChmodDir(name, stat.Mode))
	}
	return d.FD.ChmodDir(newName, stat.Mode)
}

// MoveRecursively moves the directory name to newName in to, one entry at a time, and leaves its directories
// writable. It is for overlayfs, which renames the files of a lower layer but not its directories.
func (d *Dir) MoveRecursively(ctx context.Context, name string, to *Dir, newName string) error {
	if err := d.makeSubdirWritable(name); err != nil {
		return err
	}
	if err := to.FD.Mkdir(newName, 0o700); err != nil {
		return to.WrapError("mkdir", newName, err)
	}
	source, err := d.Root.OpenDir(relpath.Join(d.Path, name))
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := to.Root.OpenDir(relpath.Join(to.Path, newName))
	if err != nil {
		return err
	}
	defer target.Close()
	children, err := d.Root.ListNames(source.Path)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := source.moveChild(ctx, child, target); err != nil {
			return err
		}
	}
	return d.WrapError("delete", name, d.FD.Rmdir(name))
}

func (d *Dir) moveChild(ctx context.Context, name string, to *Dir) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := d.makeSubdirWritable(name); err != nil {
		return err
	}
	err := d.FD.RenameNew(name, to.FD, name)
	if errors.Is(err, syscall.EXDEV) {
		return d.MoveRecursively(ctx, name, to, name)
	}
	return d.WrapError("move", name, err)
}
