package freeze

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// detachDirName is the name of the temporary directory for the copies. It is created in each directory that contains
// hard-linked files, since a rename fails across the boundary of a btrfs subvolume or an XFS project.
const detachDirName = disk.TempPrefix + "detach-6f1d0c5e92b7a843"

// tempDirs lists the directories that contain a detachDirName.
type tempDirs struct {
	mutex sync.Mutex
	paths []string
}

func (s *tempDirs) addPath(path string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.paths = append(s.paths, path)
}

// skipAndRecordTempDir is a scan filter that skips each temporary directory, and records its parent.
func (s *tempDirs) skipAndRecordTempDir(dir, name string, _ bool) bool {
	if name == detachDirName {
		s.addPath(dir)
	}
	return name == detachDirName
}

func (s *tempDirs) removeAll(ctx context.Context, root *disk.Root) error {
	for _, path := range s.paths {
		err := root.WithParent(relpath.Join(path, detachDirName), func(d *disk.Dir, name string) error {
			return d.RemoveAll(ctx, name)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// detachFiles replaces the shared files with copies. It writes all copies before the first rename,
// so ENOSPC leaves the tree unchanged.
func detachFiles(ctx context.Context, root *disk.Root, rootEntry *model.Entry, shared map[*model.Entry]bool) (err error) {
	dirs := &modeChange{root: root, rootEntry: rootEntry, getTargetMode: func(entry *model.Entry) uint16 {
		if entry.Kind == model.Dir {
			return entry.Mode | 0o200
		}
		return entry.Mode
	}}
	defer func() { err = dirs.rollBack(ctx, err) }()
	var created tempDirs
	isShared := func(entry *model.Entry) bool { return shared[entry] }
	err = root.Visit(ctx, rootEntry, disk.Pass{Enter: func(_ *pool.Worker, d *disk.Dir) error {
		if err := dirs.applyDirMode(d); err != nil || !slices.ContainsFunc(d.Entry.Children(), isShared) {
			return err
		}
		if err := d.FD.Mkdir(detachDirName, 0o700); err != nil {
			return d.WrapError("mkdir", detachDirName, err)
		}
		created.addPath(d.Path)
		return nil
	}})
	if err == nil {
		err = replaceWithCopies(ctx, root, rootEntry, isShared)
	}
	return errors.Join(err, created.removeAll(context.WithoutCancel(ctx), root))
}

func replaceWithCopies(ctx context.Context, root *disk.Root, rootEntry *model.Entry, isShared func(*model.Entry) bool) error {
	job := content.NewJob(ctx, model.BLAKE3)
	forEachShared := func(visit func(w *pool.Worker, d, tempDir *disk.Dir, entry *model.Entry) error) error {
		return root.Visit(ctx, rootEntry, disk.Pass{
			Only: isShared,
			Each: func(w *pool.Worker, d *disk.Dir, entry *model.Entry) error {
				tempDir, err := root.OpenDir(relpath.Join(d.Path, detachDirName))
				if err != nil {
					return err
				}
				defer tempDir.Close()
				return visit(w, d, tempDir, entry)
			},
		})
	}
	err := forEachShared(func(w *pool.Worker, d, tempDir *disk.Dir, entry *model.Entry) error {
		file, err := d.OpenUnchanged(entry.Name, entry)
		if err != nil {
			return err
		}
		defer file.Close()
		return tempDir.Create(entry.Name, 0o600, func(fd sys.FD) error {
			if _, err := file.Read(w, content.Transfer{Job: job, To: fd}); err != nil {
				return err
			}
			return errors.Join(file.WrapError("copy the owner and mode of", copyOwnerAndMode(file.Stat, fd)),
				file.CheckUnchanged())
		})
	})
	if err == nil {
		// Sync before the renames, which drop the tree's only links to the original content.
		err = root.WrapError("sync", "", root.FD.SyncFilesystem())
	}
	if err != nil {
		return err
	}
	return forEachShared(func(_ *pool.Worker, d, tempDir *disk.Dir, entry *model.Entry) error {
		return d.WrapError("replace", entry.Name, tempDir.FD.Rename(entry.Name, d.FD, entry.Name))
	})
}

// copyOwnerAndMode sets a copy's owner and mode to the original's. Only root can chown a file, and only
// to an id that its namespace maps; a copy owned by this process's uid must not be setuid.
func copyOwnerAndMode(original sys.Stat, fd sys.FD) error {
	err := fd.Chown(int(original.UID), int(original.GID))
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return fd.Chmod(original.Mode & 0o777)
	} else if err != nil {
		return err
	}
	return fd.Chmod(original.Mode)
}
