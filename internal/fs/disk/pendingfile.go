package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// PendingFile is a file that is written under a temporary name, and renamed to its path when it is published.
type PendingFile struct {
	*os.File
	fd, dir        sys.FD
	path, tempName string
	published      bool
}

// CreatePendingFile creates a PendingFile for a resolved path. It fails if the parent directory is not writable.
func CreatePendingFile(ctx context.Context, path string, mode uint16) (*PendingFile, error) {
	return CreateNamedPendingFile(ctx, path, FormatTempName(filepath.Base(path), "draft"), mode)
}

// CreateNamedPendingFile creates a PendingFile for path, and uses tempName as its temporary name.
func CreateNamedPendingFile(ctx context.Context, path, tempName string, mode uint16) (*PendingFile, error) {
	dir, err := sys.OpenDirPath(filepath.Dir(path))
	if err != nil {
		return nil, &fs.PathError{Op: "write", Path: path, Err: err}
	}
	_, err = dir.StatAt(filepath.Base(path))
	var fd sys.FD
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		fd, err = createLockedEntry(ctx, dir, tempName,
			func() (sys.FD, error) { return dir.Create(tempName, mode) },
			func() error { return dir.Unlink(tempName) })
	}
	if err != nil {
		_ = dir.Close()
		return nil, &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return &PendingFile{File: os.NewFile(uintptr(fd), path), fd: fd, dir: dir, path: path, tempName: tempName}, nil
}

// Publish syncs the file and renames it to its path.
func (f *PendingFile) Publish() error {
	if err := f.Sync(); err != nil {
		return err
	}
	if err := f.PublishUnsynced(); err != nil {
		return err
	}
	// The file is complete and renamed. If a power failure reverts the rename, the next use of the file reports an error.
	_ = f.dir.Sync()
	return nil
}

// PublishUnsynced renames the file to its path, for content that can be rebuilt after a power failure.
func (f *PendingFile) PublishUnsynced() error {
	// A process that cannot detect the lock may have replaced the temporary file with its own incomplete file.
	err := checkSameInode(f.dir, f.tempName, f.fd)
	if err == nil {
		err = f.dir.Rename(f.tempName, f.dir, filepath.Base(f.path))
	}
	if err != nil {
		return &fs.PathError{Op: "write", Path: f.path, Err: err}
	}
	f.published = true
	return nil
}

// Discard deletes the temporary file unless it was published, and closes it in either case.
func (f *PendingFile) Discard() {
	if !f.published && !errors.Is(checkSameInode(f.dir, f.tempName, f.fd), errRenamed) {
		_ = f.dir.Unlink(f.tempName)
	}
	_ = f.Close()
	_ = f.dir.Close()
}
