package store

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// shardNames has one character for each subdirectory of an object directory.
// An ext4 directory fails near 10 million entries.
const shardNames = "0123456789abcdef"

// BlobHintsName is a file in which capture caches the hashes of git blobs. It may be deleted at any time.
const BlobHintsName = disk.TempPrefix + "blob-hints"

// ObjectID identifies a distinct file of one owner.
type ObjectID struct {
	Sum model.Sum
	// Mode is the frozen mode, which hard links share.
	Mode     uint16
	isSHA256 bool
}

// NewObjectID returns the id of the regular file entry, which must have its Sum and Mode.
func NewObjectID(algorithm model.Algorithm, entry *model.Entry, worldReadable bool) ObjectID {
	return ObjectID{Sum: entry.Sum, Mode: snapshot.GetFrozenMode(entry, worldReadable), isSHA256: algorithm == model.SHA256}
}

func (id ObjectID) algorithm() model.Algorithm {
	if id.isSHA256 {
		return model.SHA256
	}
	return model.BLAKE3
}

// path returns "SHARD/HEX-ALGORITHM-MODE".
func (id ObjectID) path() string {
	path := append(make([]byte, 0, 80), shardNames[id.Sum[0]>>4], '/')
	path = append(append(hex.AppendEncode(path, id.Sum[:]), '-'), id.algorithm()...)
	return string(strconv.AppendUint(append(path, '-'), uint64(id.Mode), 8))
}

// objectState is the result of verifying an object.
type objectState int

const (
	objectMissing objectState = iota
	objectIntact
	// objectDamaged means that the snapshots which link to the object no longer match their manifests.
	objectDamaged
	// objectUnusable means that the object has the expected content, but another owner or other read permissions.
	objectUnusable
	// objectUnavailable means that the object could not be read or linked, so the file remains a copy.
	objectUnavailable
)

// objectDir is one user's index of a store's distinct files. It is only an index: each snapshot has its own links,
// so deleting an object loses no data, and a failure to link only causes a copy.
type objectDir struct {
	// root is nil if this user has no private object directory in the store. Then every file is copied.
	root   *disk.Root
	hashes *disk.HashCache
	// wasEmpty is set if this objectDir created the directory. deduplicateFile then finds the objects that other processes add.
	wasEmpty bool

	mutex sync.Mutex
	// verified contains the size in bytes of each object that was hashed or written through this objectDir.
	verified map[ObjectID]int64
}

// openObjects returns this user's object directory, and creates it at the first call.
func (s *Store) openObjects() *objectDir {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.objects != nil {
		return s.objects
	}
	s.objects = &objectDir{
		hashes: &s.hashes, verified: map[ObjectID]int64{},
	}
	// The store's first user gets the name without a suffix, which also marks the store for disk.Root.HasSharedFiles.
	for _, name := range []string{disk.ObjectsDirName, fmt.Sprint(disk.ObjectsDirName, "-", os.Geteuid())} {
		s.objects.wasEmpty = s.Root.FD.Mkdir(name, 0o700) == nil // Any error except EEXIST recurs in the next call.
		root, err := s.Root.OpenSubRoot(name)
		if errors.Is(err, fs.ErrPermission) {
			continue
		} else if err != nil {
			break
		}
		if int(root.Stat.UID) == os.Geteuid() && root.Stat.Mode&0o022 == 0 {
			s.objects.root = root
			break
		}
		root.Close()
		if s.objects.wasEmpty { // The filesystem overrides modes or owners.
			_ = s.Root.FD.Rmdir(name)
			break
		}
	}
	return s.objects
}

func (o *objectDir) getVerifiedSize(id ObjectID) (size int64, isVerified bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	size, isVerified = o.verified[id]
	return size, isVerified
}

func (o *objectDir) markVerified(id ObjectID, size int64) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.verified[id] = size
}

// ReadObject writes the content of a stored file to the writer that openOutput returns for its size, and reports whether
// the store has that content. If it returns false, discard the output. Otherwise, linking the object needs no second read.
func (s *Store) ReadObject(w *pool.Worker, id ObjectID, openOutput func(size int64) io.Writer) (found bool) {
	return s.openObjects().readObject(w, id, openOutput) == objectIntact
}

// verifyObject returns the state of the object id. It hashes an intact object only once.
func (o *objectDir) verifyObject(w *pool.Worker, id ObjectID) objectState {
	if _, isVerified := o.getVerifiedSize(id); isVerified {
		return objectIntact
	}
	return o.readObject(w, id, nil)
}

func (o *objectDir) readObject(w *pool.Worker, id ObjectID, openOutput func(size int64) io.Writer) objectState {
	if o.root == nil {
		return objectMissing
	}
	dir := o.root.Dir()
	dir.Worker = w
	file, err := dir.OpenIfExists(id.path())
	switch {
	case errors.Is(err, model.ErrChanged), errors.Is(err, syscall.ENOENT):
		return objectMissing
	case errors.Is(err, fs.ErrPermission): // The owner's read bit was cleared.
		return objectDamaged
	case err != nil:
		return objectUnavailable
	}
	defer file.Close()
	transfer := content.Transfer{Job: &content.Job{Algorithm: id.algorithm()}}
	if openOutput != nil {
		transfer.Tee = openOutput(file.Stat.Size)
	}
	sum, err := file.Read(w, transfer)
	switch mode := file.Stat.Mode; {
	case err != nil:
		return objectUnavailable
	case sum != id.Sum || (mode&0o111 != 0) != (id.Mode&0o111 != 0) || mode&0o6400 != 0o400:
		return objectDamaged
	case mode&^0o222 != id.Mode || file.Stat.UID != o.root.Stat.UID:
		return objectUnusable
	case mode != id.Mode && file.Chmod(id.Mode) != nil: // chmod -R u+w of some snapshot set a write bit.
		return objectUnusable
	}
	o.hashes.Add(file.Stat, id.algorithm(), sum)
	o.markVerified(id, file.Stat.Size)
	return objectIntact
}

// tryLink creates name in dir as a hard link to the object id, if the object is intact and has size bytes.
// It reports whether the link was created.
func (o *objectDir) tryLink(w *pool.Worker, id ObjectID, size int64, dir sys.FD, name string) bool {
	actualSize, isVerified := o.getVerifiedSize(id)
	if !isVerified && !o.wasEmpty && o.readObject(w, id, nil) == objectIntact {
		actualSize, isVerified = o.getVerifiedSize(id)
	}
	return isVerified && actualSize == size && o.root.FD.Link(id.path(), dir, name) == nil
}

// deduplicateFile deduplicates the new file name in dir, whose content has the hash in id. It adds the file as that object, or
// replaces the file with a link to the intact object. It returns the object's prior state, and never modifies a damaged object.
func (o *objectDir) deduplicateFile(w *pool.Worker, id ObjectID, size int64, dir *disk.Dir, name string) (objectState, error) {
	if o.root == nil {
		return objectUnavailable, nil
	}
	if err := o.addObject(id, size, dir.FD, name); err == nil {
		return objectMissing, nil
	} else if !errors.Is(err, fs.ErrExist) {
		return objectUnavailable, nil // The filesystem has no hard links, or no space for another name.
	}
	switch state := o.verifyObject(w, id); state {
	case objectDamaged, objectUnavailable:
		return state, nil
	case objectIntact:
		tempName := disk.TempPrefix + rand.Text()
		if err := o.root.FD.Link(id.path(), dir.FD, tempName); err == nil {
			return state, dir.WrapError("replace", name, dir.FD.Rename(tempName, dir.FD, name))
		} else if !errors.Is(err, syscall.EMLINK) && !errors.Is(err, syscall.ENOENT) {
			return objectUnavailable, nil
		}
	case objectMissing, objectUnusable:
	}
	o.replaceObject(id, size, dir.FD, name) // Later files link to this copy.
	return objectMissing, nil
}

// addObject links the verified file name in dir into the object directory.
func (o *objectDir) addObject(id ObjectID, size int64, dir sys.FD, name string) error {
	path := id.path()
	err := dir.Link(name, o.root.FD, path)
	if errors.Is(err, syscall.ENOENT) {
		_ = o.root.FD.Mkdir(path[:1], 0o700) // Any error except EEXIST recurs in the next call.
		err = dir.Link(name, o.root.FD, path)
	}
	if err == nil {
		o.markVerified(id, size)
	}
	return err
}

// replaceObject replaces the existing object id with a link to the file name in dir. After a failure, later files are copied.
func (o *objectDir) replaceObject(id ObjectID, size int64, dir sys.FD, name string) {
	_ = o.root.FD.Unlink(id.path())
	_ = o.addObject(id, size, dir, name)
}

// listObjectDirNames returns the names of all users' object directories, as of its first call.
func (s *Store) listObjectDirNames() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.objectDirNames == nil {
		s.objectDirNames = slices.DeleteFunc(s.Root.TryListNames(""),
			func(name string) bool { return !strings.HasPrefix(name, disk.ObjectsDirName) })
	}
	return s.objectDirNames
}
