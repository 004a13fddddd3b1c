package overlay

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/store"
)

// The entries of a cached layer's directory.
const (
	treeDir      = "tree"
	manifestFile = "manifest"
	indexFile    = "index.json"
)

// layerIndex is the content of a cached layer's index.json.
type layerIndex struct {
	// Layers contains the digests of the stack up to and including this layer.
	Layers []manifest.Digest `json:"layers"`
	// RootMode and RootMtime are the mode and the mtime, in nanoseconds, of that stack's root.
	RootMode      uint16 `json:"mode"`
	RootMtime     int64  `json:"root_mtime"`
	WhiteoutCount int    `json:"whiteouts"`
	// Size estimates the disk space of the tree, in bytes.
	Size            int64 `json:"size"`
	HasDependencies bool  `json:"has_dependencies"`
	// HasPacks is set for a repository, whose packs are not in the manifest.
	HasPacks bool `json:"has_packs"`
	// Stamp is the result of readStamp when the layer was built. It is empty in a layer of an earlier release.
	Stamp string `json:"stamp"`
	// Epoch is the result of readEpoch when the layer was built, unless the layer is verified at each use.
	Epoch string `json:"epoch"`
}

func readIndex(layerPath string) (index layerIndex, err error) {
	data, err := os.ReadFile(filepath.Join(layerPath, indexFile))
	if err == nil {
		err = json.Unmarshal(data, &index)
	}
	if err == nil && len(index.Layers) == 0 {
		err = fmt.Errorf(`read %s: "layers" is empty`, filepath.Join(layerPath, indexFile))
	}
	return index, err
}

// readStamp returns the inode number and the ctime of a layer's manifest. They differ in a copy of the store,
// which may be missing whiteouts, owners and mtimes, and after a recursive chmod or chown.
func readStamp(layerDir sys.FD) string {
	stat, _ := layerDir.StatAt(manifestFile) // The zero stat matches no recorded stamp.
	return fmt.Sprint(stat.Inode, ":", stat.Ctime)
}

// readEpoch identifies the page cache of the filesystem on device. A layer is never synced, so it may be
// incomplete after a reboot or after its disk was detached. Both change the epoch.
func readEpoch(device uint32) (string, error) {
	bootID, err := sys.ReadBootID()
	return fmt.Sprint(bootID, ":", device, ":", sys.ReadDiskSequence(device)), err
}

func hashKey(key string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(key))) }

// cachedLayer is an open layer of the cache. Its shared lock prevents its eviction.
type cachedLayer struct {
	*disk.Root
	index layerIndex
}

// touch records a use of the layer, for eviction. On a read-only store it has no effect.
func (c *cachedLayer) touch() { _ = c.FD.SetTime(time.Now()) }

// cacheSlot identifies a layer in the cache of the store that contains snapshot.
type cacheSlot struct {
	snapshot *disk.Root
	// key contains every other input of the layer.
	key string
	// verifiesContent makes each lookup read and verify every file of the layer.
	verifiesContent bool
}

// formatPath returns the path of the layer. A generation above 0 is used while a mounted, invalid layer occupies the path.
func (s cacheSlot) formatPath(generation int) string {
	storePath, hex := filepath.Split(s.snapshot.Path)
	return storePath + store.CachedLayerPrefix + hex + "-" + hashKey(fmt.Sprint(generation, " ", s.key))
}

// findLayer opens the valid layer of the slot. If there is none, it returns the path at which to build it.
func (s cacheSlot) findLayer(ctx context.Context, deleteInvalid bool) (layer *cachedLayer, freePath string, err error) {
	for generation := 0; ; {
		path := s.formatPath(generation)
		root, err := disk.Open(path, s.snapshot.Jobs)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, path, nil
		} else if err != nil {
			return nil, "", err
		}
		layer, err := s.loadLayer(ctx, root)
		if layer != nil {
			return layer, "", nil
		}
		root.Close()
		switch {
		case errors.Is(err, model.ErrChanged): // The layer was evicted concurrently.
		case err != nil:
			return nil, "", err
		case !deleteInvalid || !deleteLayer(ctx, filepath.Dir(path), filepath.Base(path)):
			generation++
		}
	}
}

// loadLayer locks the layer at root, and returns nil if it is not valid or belongs to another user.
func (s cacheSlot) loadLayer(ctx context.Context, root *disk.Root) (*cachedLayer, error) {
	if err := root.LockShared(ctx); err != nil {
		return nil, err
	}
	index, err := readIndex(root.Path)
	if err != nil || index.Stamp != readStamp(root.FD) || int(root.Stat.UID) != os.Geteuid() {
		return nil, nil //nolint:nilerr // An unreadable index makes the layer invalid.
	}
	if s.verifiesContent {
		if intact, err := verifyContent(ctx, root.Path, index, root.Jobs); !intact {
			return nil, err
		}
	}
	return &cachedLayer{Root: root, index: index}, nil
}

// layerContent is the result of building a layer's tree.
type layerContent struct {
	// index needs no Stamp or WhiteoutCount, and its Size counts only the files that the manifest omits.
	index layerIndex
	// manifest lists the layer's tree, with a Device entry for each whiteout.
	manifest *manifest.Manifest
}

var errAlreadyBuilt = errors.New("another process has built the layer")

// findOrBuild opens the layer of the slot. If it is missing, it first calls fillTree on a new, empty directory.
func (s cacheSlot) findOrBuild(ctx context.Context, fillTree func(tree *disk.Root) (layerContent, error)) (*cachedLayer, error) {
	// Without the limit, a filesystem that changes inode numbers or ctimes spontaneously would cause an infinite loop.
	const maxBuildCount = 5
	for buildCount := 0; ; {
		layer, path, err := s.findLayer(ctx, true)
		if layer != nil || err != nil {
			return layer, err
		} else if buildCount == maxBuildCount {
			return nil, fmt.Errorf("cache layer %s: it was invalid or evicted after each of %d builds", path, buildCount)
		}
		err = copier.CreateDirAtomically(ctx, path, s.snapshot.Jobs, false, func(dir *disk.Root) error {
			if _, err := sys.WorkingDir.StatAt(path); err == nil {
				return errAlreadyBuilt
			}
			buildCount++
			return writeLayer(dir, fillTree)
		})
		// Retry without a time limit: waiting for another process to build this layer is no slower than a duplicate build.
		if err != nil && !errors.Is(err, errAlreadyBuilt) && !errors.Is(err, disk.ErrLocked) {
			return nil, err
		}
	}
}

func writeLayer(dir *disk.Root, fillTree func(tree *disk.Root) (layerContent, error)) error {
	if err := dir.FD.ClearInheritedAttributes(); err != nil {
		return dir.WrapError("set the attributes of", "", err)
	}
	tree, err := createSubRoot(dir, treeDir)
	if err != nil {
		return err
	}
	defer tree.Close()
	built, err := fillTree(tree)
	if err != nil {
		return err
	}
	index := built.index
	built.manifest.Root, index.WhiteoutCount = removeWhiteouts(built.manifest.Root)
	index.Size += estimateSize(built.manifest.Root)
	file, err := os.OpenFile(dir.Abs(manifestFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = built.manifest.Write(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	index.Stamp = readStamp(dir.FD)
	data, err := json.Marshal(index)
	if err != nil {
		return err
	}
	// The directory is listable so that the store's owner can verify that it has no reference of an earlier release.
	return errors.Join(os.WriteFile(dir.Abs(indexFile), data, 0o600), dir.WrapError("chmod", "", dir.FD.Chmod(0o755)))
}

func createSubRoot(parent *disk.Root, name string) (*disk.Root, error) {
	if err := parent.FD.Mkdir(name, 0o700); err != nil {
		return nil, parent.WrapError("mkdir", name, err)
	}
	return parent.OpenSubRoot(name)
}

// estimateSize returns the disk space of tree on a filesystem with blocks of 4 KiB.
func estimateSize(tree *model.Entry) (size int64) {
	const blockSize = 4096
	for cursor := range tree.All() {
		size += max(1, (cursor.Size+blockSize-1)/blockSize) * blockSize
	}
	return size
}
