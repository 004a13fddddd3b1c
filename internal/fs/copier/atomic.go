package copier

import (
	"context"
	"os"
	"path/filepath"

	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// CreateDirAtomically calls fill on a temporary sibling of path, and then renames the sibling to path. If replaceEmpty is
// set, an empty directory at path is replaced. Missing parents are created, and removed on failure.
func CreateDirAtomically(ctx context.Context, path string, jobs int, replaceEmpty bool,
	fill func(temp *disk.Root) error,
) error {
	return createDir(ctx, path, jobs, replaceEmpty, fill, func(*disk.Root, []string) error { return nil })
}

// CreateDirDurably is like CreateDirAtomically, but after a successful return the directory is durable across a power failure.
func CreateDirDurably(ctx context.Context, path string, jobs int, replaceEmpty bool,
	fill func(temp *disk.Root) error,
) error {
	fillAndSync := func(temp *disk.Root) error {
		if err := fill(temp); err != nil {
			return err
		}
		return temp.SyncTree(ctx)
	}
	return createDir(ctx, path, jobs, replaceEmpty, fillAndSync, disk.SyncDirs)
}

func createDir(ctx context.Context, path string, jobs int, replaceEmpty bool, fill func(temp *disk.Root) error,
	afterRename func(parent *disk.Root, createdDirs []string) error,
) error {
	createdDirs, removeCreatedDirs, err := disk.MakeDirs(filepath.Dir(path), os.ModePerm)
	if err != nil {
		return err
	}
	defer removeCreatedDirs()
	parent, err := disk.Open(filepath.Dir(path), jobs)
	if err != nil {
		return err
	}
	defer parent.Close()
	d, name := parent.Dir(), filepath.Base(path)
	tempName := disk.FormatTempName(name, "new")
	temp, err := d.CreateLockedTempDir(ctx, tempName)
	if err != nil {
		return err
	}
	defer temp.Close()
	rename := d.FD.RenameNew
	if replaceEmpty {
		rename = d.FD.Rename
	}
	err = fill(temp)
	if err == nil {
		err = ctx.Err()
	}
	if err == nil {
		err = d.WrapError("create", name, rename(tempName, d.FD, name))
	}
	if err != nil {
		_ = d.RemoveAll(context.WithoutCancel(ctx), tempName) // If RemoveAll fails, the next call deletes tempName.
		return err
	}
	return afterRename(parent, createdDirs)
}
