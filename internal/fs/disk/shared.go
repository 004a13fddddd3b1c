package disk

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// Names in a store that identify the trees whose files are hard links to its objects.
const (
	// ObjectsDirName is the directory that indexes a store's distinct files.
	ObjectsDirName = TempPrefix + "objects"
	// BackupPrefix is the name prefix of a corrupt snapshot or file that a repair has replaced.
	BackupPrefix = TempPrefix + "damaged-"
)

// findSharingStore returns the store that contains the absolute path in one of its snapshots or backups,
// or "" if there is none or the store has no object directory.
func findSharingStore(path string) string {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if name := filepath.Base(path); len(name) != 2*len(model.Sum{}) && !strings.HasPrefix(name, BackupPrefix) {
			continue
		}
		stat, err := sys.WorkingDir.StatAt(filepath.Join(filepath.Dir(path), ObjectsDirName))
		if err == nil && stat.Type == sys.TypeDir {
			return filepath.Dir(path)
		}
	}
	return ""
}

// HasSharedFiles reports whether r is in a stored snapshot, whose files other snapshots may share through hard links.
// Such a file is reported with one link and no ctime, because a concurrent capture or prune changes both.
// Call UnshareFiles before changing its mode, owner or flags.
func (r *Root) HasSharedFiles() bool { return r.sharingStore != "" }

// maskSharing resets the fields of stat that change when another snapshot adds or removes a hard link.
func (r *Root) maskSharing(stat sys.Stat) sys.Stat {
	if r.HasSharedFiles() && stat.Type == sys.TypeFile {
		stat.Links, stat.Ctime = 1, 0
	}
	return stat
}

// UnshareFiles replaces each shared file below r with a copy that has the same owner and permissions.
// It does nothing unless r.HasSharedFiles.
func (r *Root) UnshareFiles(ctx context.Context) error {
	if !r.HasSharedFiles() {
		return nil
	}
	shared, err := r.listSharedFiles(ctx)
	if err != nil || !shared.ContainsMatch(func(entry *model.Entry) bool { return entry.Kind == model.File }) {
		return err
	}
	store, err := Open(r.sharingStore, r.Jobs)
	if err != nil {
		return err
	}
	defer store.Close()
	tempName := TempPrefix + "new-" + rand.Text()
	temp, err := store.Dir().CreateLockedTempDir(ctx, tempName)
	if err != nil {
		return err
	}
	defer temp.Close()
	err = r.replaceWithCopies(ctx, shared, temp)
	return errors.Join(err, store.Dir().RemoveAll(context.WithoutCancel(ctx), tempName))
}

// listSharedFiles returns the tree of r's directories and of its files that have multiple hard links.
func (r *Root) listSharedFiles(ctx context.Context) (*model.Entry, error) {
	tree, err := r.Scan(ctx, Scan{File: func(_ *pool.Worker, d *Dir, entry, _ *model.Entry) error {
		stat, err := d.FD.StatAt(entry.Name)
		CopyStat(entry, stat)
		return d.WrapError("stat", entry.Name, err)
	}})
	if err != nil {
		return nil, err
	} else if tree.Limit != nil {
		return nil, tree.Limit
	}
	tree.Root.PruneEntries(func(_ string, entry *model.Entry) bool { return !entry.IsDir() && entry.Stamp.Links < 2 })
	return tree.Root, nil
}

// replaceWithCopies writes and syncs all copies in temp before the first rename,
// so that neither a full disk nor a power failure loses a file.
func (r *Root) replaceWithCopies(ctx context.Context, shared *model.Entry, temp *Root) error {
	tempNames := map[*model.Entry]string{}
	for _, entry := range shared.ListByKind(model.File) {
		tempNames[entry] = rand.Text()
	}
	isFile := func(entry *model.Entry) bool { return entry.Kind == model.File }
	job := &content.Job{Algorithm: model.BLAKE3}
	err := r.Visit(ctx, shared, Pass{Only: isFile, Each: func(w *pool.Worker, d *Dir, entry *model.Entry) error {
		file, err := d.Open(entry.Name)
		if err != nil {
			return err
		}
		defer file.Close()
		return temp.Dir().Create(tempNames[entry], 0o600, func(fd sys.FD) error {
			if _, err := file.Read(w, content.Transfer{Job: job, To: fd}); err != nil {
				return err
			}
			if file.Stat.UID != temp.Stat.UID {
				if err := fd.Chown(int(file.Stat.UID), int(file.Stat.GID)); err != nil {
					return file.WrapError("chown the copy of", err)
				}
			}
			return file.WrapError("chmod the copy of", fd.Chmod(file.Stat.Mode&0o777))
		})
	}})
	if err == nil {
		err = temp.SyncTree(ctx)
	}
	if err != nil {
		return err
	}
	return r.Visit(ctx, shared, Pass{Only: isFile, Each: func(_ *pool.Worker, d *Dir, entry *model.Entry) error {
		return d.ReplaceFrozen(entry.Name, temp.FD, tempNames[entry])
	}})
}

// frozenDirMutex prevents a goroutine from restoring a directory's mode while another goroutine renames a file into it.
var frozenDirMutex sync.Mutex

// ReplaceFrozen renames sourceName in sourceDir over the file name in d.
// If d is read-only, it has the owner's write bit for the duration of the rename.
func (d *Dir) ReplaceFrozen(name string, sourceDir sys.FD, sourceName string) error {
	frozenDirMutex.Lock()
	defer frozenDirMutex.Unlock()
	err := sourceDir.Rename(sourceName, d.FD, name)
	if !errors.Is(err, syscall.EACCES) {
		return d.WrapError("replace", name, err)
	}
	stat, err := d.FD.Stat()
	if err == nil {
		err = d.FD.Chmod(stat.Mode | 0o200)
	}
	if err != nil {
		return &fs.PathError{Op: "chmod", Path: d.Root.Abs(d.Path), Err: err}
	}
	return d.WrapError("replace", name, errors.Join(sourceDir.Rename(sourceName, d.FD, name), d.FD.Chmod(stat.Mode)))
}

// minCachedSize bounds a HashCache's memory in a tree of tiny files, whose reads cost little more than a stat.
const minCachedSize = 512

// HashCache records the hashes of inodes, so that a file that several snapshots share is read once.
// The zero value is empty, and it is safe for concurrent use.
type HashCache struct {
	mutex sync.Mutex
	sums  map[hashCacheKey]model.Sum
}

type hashCacheKey struct {
	inode       uint64
	size, mtime int64
	device      uint32
	isSHA256    bool
}

func newHashCacheKey(stat sys.Stat, algorithm model.Algorithm) hashCacheKey {
	return hashCacheKey{stat.Inode, stat.Size, stat.Mtime, stat.Device, algorithm == model.SHA256}
}

// Add records that the file with this stat has the hash sum. c may be nil.
func (c *HashCache) Add(stat sys.Stat, algorithm model.Algorithm, sum model.Sum) {
	if c == nil || stat.Size < minCachedSize {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.sums == nil {
		c.sums = map[hashCacheKey]model.Sum{}
	}
	c.sums[newHashCacheKey(stat, algorithm)] = sum
}

// Contains reports whether the file with this stat was recorded with the hash sum.
func (c *HashCache) Contains(stat sys.Stat, algorithm model.Algorithm, sum model.Sum) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	recorded, found := c.sums[newHashCacheKey(stat, algorithm)]
	return found && recorded == sum
}
