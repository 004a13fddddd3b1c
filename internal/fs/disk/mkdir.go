package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// MakeDirs creates the directory at a resolved path and its missing parents, and returns the directories that it created.
// undo removes the created directories that are still empty.
func MakeDirs(path string, mode fs.FileMode) (missing []string, undo func(), err error) {
	for ancestor := path; ancestor != filepath.Dir(ancestor); ancestor = filepath.Dir(ancestor) {
		if _, err := os.Lstat(ancestor); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, ancestor)
	}
	undo = func() {
		for _, dir := range missing {
			_ = sys.WorkingDir.Rmdir(dir)
		}
	}
	if len(missing) > 0 {
		err = os.MkdirAll(path, mode)
		if err != nil {
			undo()
		}
	}
	return missing, undo, err
}

// CheckWritable predicts, without writing, whether an entry at path could be created or deleted.
func CheckWritable(path string) error {
	if err := sys.CheckWriteAccess(filepath.Dir(path)); err != nil {
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}
