package store

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// FreeObjects deletes the objects that no snapshot links to, in every object directory that this user may change.
func (s *Store) FreeObjects(ctx context.Context) error {
	names, err := s.Root.ListNames("")
	for _, name := range names {
		if strings.HasPrefix(name, disk.ObjectsDirName) {
			err = errors.Join(err, s.freeObjectsIn(ctx, name))
		}
	}
	return err
}

func (s *Store) freeObjectsIn(ctx context.Context, dirName string) error {
	if stat, err := s.Root.FD.StatAt(dirName); err != nil || stat.Type != sys.TypeDir || !s.CanDelete(dirName) {
		return nil // Another process has removed it.
	}
	root, err := s.Root.OpenSubRoot(dirName)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	err = pool.Run(ctx, root.Jobs, func(w *pool.Worker) error {
		return w.RunParts(len(shardNames), func(w *pool.Worker, index int) error {
			return freeShard(w, root, shardNames[index:index+1])
		})
	})
	removeUnusedIndexes(ctx, s.Root)
	return err
}

func freeShard(w *pool.Worker, objects *disk.Root, shardName string) error {
	shard, err := objects.FindDir(shardName)
	if shard == nil {
		return err
	}
	defer shard.Close()
	var removeErr error
	err = shard.FD.List(w.Buffer, func(name []byte, _ sys.Type) bool {
		removeErr = shard.WrapError("delete", string(name), removeUnreferencedObject(shard.FD, string(name)))
		return removeErr == nil && w.Err() == nil
	})
	if errors.Is(err, fs.ErrNotExist) { // Another process removed the empty shard.
		err = nil
	}
	return errors.Join(shard.WrapError("list", "", err), removeErr, w.Err())
}

// removeUnreferencedObject needs no lock: if a capture links the object after the stat, the capture keeps its own link.
func removeUnreferencedObject(dir sys.FD, path string) error {
	stat, err := dir.StatAt(path)
	if err == nil && stat.Type == sys.TypeFile && stat.Links == 1 {
		err = dir.Unlink(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// removeUnusedIndexes removes the objects and the blob hints if store contains nothing else, so that a store without snapshots
// is empty. It ignores link counts, which FUSE may cache. A capture that has just opened the objects then copies its files.
func removeUnusedIndexes(ctx context.Context, store *disk.Root) {
	isIndex := func(name string) bool { return name == disk.ObjectsDirName || name == BlobHintsName }
	if names, err := store.ListNames(""); err != nil || len(slices.DeleteFunc(names, isIndex)) > 0 {
		return
	}
	_ = store.FD.Unlink(BlobHintsName)
	_ = store.Dir().RemoveAll(ctx, disk.ObjectsDirName)
}
