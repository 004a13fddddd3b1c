package disk

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
)

// maxFsyncCount is the maximum entry count for which one fsync per entry is faster than a syncfs, which also writes other
// programs' dirty pages.
const maxFsyncCount = 256

// SyncTree makes all files and directories below r durable. It does not sync r's entry in its parent directory; see SyncDirs.
func (r *Root) SyncTree(ctx context.Context) error {
	tree, err := r.Scan(ctx, Scan{MaxEntries: maxFsyncCount, File: SkipStat})
	if err == nil && tree.Limit == nil {
		err = r.Visit(ctx, tree.Root, Pass{
			Enter: func(_ *pool.Worker, d *Dir) error {
				return d.WrapError("fsync", "", ignoreUnsupportedSync(d.FD.Sync()))
			},
			Only: func(entry *model.Entry) bool { return entry.Kind == model.File },
			Each: func(_ *pool.Worker, d *Dir, entry *model.Entry) error {
				file, err := d.Open(entry.Name)
				if err != nil {
					return err
				}
				defer file.Close()
				return file.WrapError("fsync", file.Sync())
			},
		})
		if !errors.Is(err, os.ErrPermission) {
			return err
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// The tree is large, or has an entry that this user cannot open.
	return r.WrapError("syncfs", "", r.FD.SyncFilesystem())
}

// SyncDirs syncs dir and the parent directory of each element of createdDirs, so that their entries are durable.
func SyncDirs(dir *Root, createdDirs []string) error {
	err := dir.WrapError("fsync", "", ignoreUnsupportedSync(dir.FD.Sync()))
	for _, created := range createdDirs {
		parent, openErr := os.Open(filepath.Dir(created))
		if openErr != nil { // The parent may be writable but not readable.
			return errors.Join(err, dir.WrapError("syncfs", "", dir.FD.SyncFilesystem()))
		}
		err = errors.Join(err, ignoreUnsupportedSync(parent.Sync()), parent.Close())
	}
	return err
}

// ignoreUnsupportedSync returns nil if err means that the filesystem cannot fsync a directory, and err otherwise.
func ignoreUnsupportedSync(err error) error {
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
