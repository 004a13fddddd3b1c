package gitinit

import (
	"context"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitobject"
)

const (
	indexName = "index"
	indexPath = DirName + "/" + indexName
)

// WriteIndex writes the index in worktree with the stat data of the files there, which must be at their final paths:
// a rename changes a ctime. It overwrites the index in place, and so needs no disk space.
func (r *Repository) WriteIndex(ctx context.Context, worktree *disk.Root) error {
	if err := r.ReadStats(ctx, worktree, func(*model.Entry) bool { return true }); err != nil {
		return err
	}
	return r.OverwriteIndex(worktree)
}

// ReadStats records the stat data, below root, of the committed entries that include selects.
func (r *Repository) ReadStats(ctx context.Context, root *disk.Root, include func(*model.Entry) bool) error {
	nodes := make(map[*model.Entry]*node, len(r.files))
	for _, file := range r.files {
		if include(file.entry) {
			nodes[file.entry] = file
		}
	}
	return root.Visit(ctx, r.root.entry, disk.Pass{
		IgnoreStamps: true,
		Only:         func(entry *model.Entry) bool { return nodes[entry] != nil },
		Each: func(_ *pool.Worker, d *disk.Dir, entry *model.Entry) (err error) {
			nodes[entry].stat, err = d.FD.StatAt(entry.Name)
			return d.WrapError("stat", entry.Name, err)
		},
	})
}

// OverwriteIndex writes the stat data from ReadStats to the index of the repository in parent.
func (r *Repository) OverwriteIndex(parent *disk.Root) error {
	return parent.WithParent(indexPath, func(dir *disk.Dir, name string) error {
		fd, err := dir.FD.OpenToOverwrite(name, fileMode)
		if err == nil {
			err = errors.Join(fd.WriteAt(r.encodeIndex(), 0), fd.SetTime(r.computeIndexMtime()), fd.Close())
		}
		return dir.WrapError("write", name, err)
	})
}

// computeIndexMtime returns the second after the latest mtime of a file, since git reads each file that is not
// older than the index. The result is never in the future, or git would miss an edit made in the same second as a file's mtime.
func (r *Repository) computeIndexMtime() time.Time {
	var latest int64
	for _, file := range r.files {
		latest = max(latest, file.stat.Mtime/int64(time.Second))
	}
	return time.Unix(min(latest+1, time.Now().Add(-clockTick).Unix()), 0)
}

// clockTick bounds how far the kernel's file timestamps lag behind time.Now.
const clockTick = 10 * time.Millisecond

// encodeIndex returns an index of version 2. Its length does not depend on the stat data.
func (r *Repository) encodeIndex() []byte {
	const maxNameLength, alignment = 0xfff, 8
	index := appendWords(append(make([]byte, 0, 128*len(r.files)), "DIRC"...), 2, uint32(len(r.files)))
	for _, file := range r.files {
		start, stat := len(index), &file.stat
		index = appendTimestamp(appendTimestamp(index, stat.Ctime), stat.Mtime)
		index = appendWords(index, stat.Device, uint32(stat.Inode), gitobject.GetMode(file.entry), stat.UID, stat.GID,
			uint32(file.blob.size))
		index = append(index, file.blob.id[:]...)
		index = binary.BigEndian.AppendUint16(index, uint16(min(len(file.path), maxNameLength)))
		index = append(index, file.path...)
		index = append(index, make([]byte, alignment-(len(index)-start)%alignment)...)
	}
	// With the cache tree, git status reads no tree object, and git commit rewrites only the trees that changed.
	cacheTree := r.root.appendCacheTree(nil, "")
	index = append(appendWords(append(index, "TREE"...), uint32(len(cacheTree))), cacheTree...)
	return appendChecksum(index)
}

func (n *node) appendCacheTree(data []byte, name string) []byte {
	var subtrees []*node
	for _, child := range n.children {
		if child.blob == nil {
			subtrees = append(subtrees, child)
		}
	}
	data = append(fmt.Appendf(data, "%s\x00%d %d\n", name, n.fileCount, len(subtrees)), n.treeID[:]...)
	for _, subtree := range subtrees {
		data = subtree.appendCacheTree(data, subtree.entry.Name)
	}
	return data
}

func appendTimestamp(data []byte, nanoseconds int64) []byte {
	timestamp := time.Unix(0, nanoseconds)
	return appendWords(data, uint32(timestamp.Unix()), uint32(timestamp.Nanosecond()))
}

func appendWords(data []byte, words ...uint32) []byte {
	for _, word := range words {
		data = binary.BigEndian.AppendUint32(data, word)
	}
	return data
}

func appendChecksum(data []byte) []byte {
	sum := sha1.Sum(data)
	return append(data, sum[:]...)
}
