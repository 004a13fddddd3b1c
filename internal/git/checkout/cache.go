package checkout

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

// Cache stores the size and the hash of each blob, and keeps git's processes running, so that many checkouts of
// one repository read each blob once. It is safe for concurrent use.
type Cache struct {
	// ctx bounds the lifetime of the processes.
	ctx      context.Context
	warnings *git.Warnings

	prefetchMutex                       sync.Mutex
	prefetchFreed                       sync.Cond
	prefetchedBytes, maxPrefetchedBytes int64

	mutex        sync.RWMutex
	repositories map[[2]string]*repository
	// blobs is indexed by an entry's Stamp.Inode, which is preserved when the entry is copied or hashed.
	blobs []*blob
	// lfsIndexes maps the path of an LFS object to its index in blobs.
	lfsIndexes map[string]uint64
}

// blob is the content of a file: a git blob if repository is set, otherwise the LFS object in object.
type blob struct {
	id         model.Sum
	repository *repository
	object     *lfsObject
	// size is model.UnknownSize until it has been read.
	size                 atomic.Int64
	effectiveConversions atomic.Uint32
	hash                 atomic.Pointer[contentHash]
	prefetched           atomic.Pointer[prefetchedBlob]
	// firstRead is locked while the content is read to compute hash.
	firstRead sync.Mutex
}

type contentHash struct {
	algorithm model.Algorithm
	sum       model.Sum
}

// repository is the cached state of one git directory.
type repository struct {
	cache     *Cache
	repo      git.Repo
	files     *git.Source
	pipelines []pipeline
	// userCount and blobIndexes are guarded by cache.mutex.
	userCount   int
	blobIndexes map[model.Sum]uint64

	mutex          sync.Mutex
	attributeFiles map[model.Sum]*attributeFile
	lfsStorage     string
}

// NewCache returns an empty cache, which must be closed. warnings collects what git prints on stderr.
func NewCache(ctx context.Context, warnings *git.Warnings) *Cache {
	c := &Cache{
		ctx: ctx, warnings: warnings, repositories: map[[2]string]*repository{},
		blobs: []*blob{nil}, lfsIndexes: map[string]uint64{},
		maxPrefetchedBytes: int64(getPipelineCount()) * prefetchBytesPerPipeline,
	}
	c.prefetchFreed.L = &c.prefetchMutex
	return c
}

// Close terminates the git processes.
func (c *Cache) Close() {
	for _, cached := range c.repositories {
		cached.stopProcesses()
	}
}

func (r *repository) stopProcesses() {
	r.files.Close()
	for index := range r.pipelines {
		r.pipelines[index].files.Close()
	}
}

// acquireRepository returns the cached state of repo. It terminates the git processes of unused repositories,
// which bounds the process count.
func (c *Cache) acquireRepository(repo git.Repo) *repository {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	key := [2]string{repo.Dir, repo.GitDir}
	acquired := c.repositories[key]
	if acquired == nil {
		repo.Warnings = c.warnings
		acquired = &repository{
			cache: c, repo: repo, files: repo.NewBlobSource(c.ctx),
			blobIndexes: map[model.Sum]uint64{}, attributeFiles: map[model.Sum]*attributeFile{},
		}
		acquired.pipelines = make([]pipeline, getPipelineCount())
		for index := range acquired.pipelines {
			acquired.pipelines[index].files = repo.NewBlobSource(c.ctx)
		}
		c.repositories[key] = acquired
	}
	acquired.userCount++
	for _, cached := range c.repositories {
		if cached.userCount == 0 {
			cached.stopProcesses()
		}
	}
	return acquired
}

func (c *Cache) releaseRepositories(repositories []*repository) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, released := range repositories {
		released.userCount--
	}
}

func (c *Cache) getBlob(file *model.Entry) *blob {
	c.mutex.RLock()
	defer c.mutex.RUnlock()
	return c.blobs[file.Stamp.Inode]
}

func (c *Cache) appendBlob(added *blob, size int64) (index uint64) {
	added.size.Store(size)
	c.blobs = append(c.blobs, added)
	return uint64(len(c.blobs) - 1)
}

// registerBlobs associates each of files with the blob whose id is in its Sum.
func (r *repository) registerBlobs(files []*model.Entry) {
	r.cache.mutex.Lock()
	defer r.cache.mutex.Unlock()
	for _, file := range files {
		if file.Stamp.Inode = r.blobIndexes[file.Sum]; file.Stamp.Inode == 0 {
			file.Stamp.Inode = r.cache.appendBlob(&blob{id: file.Sum, repository: r}, model.UnknownSize)
			r.blobIndexes[file.Sum] = file.Stamp.Inode
		}
	}
}

// registerObject associates file with the LFS object. file.Sum must be the id of object.
func (c *Cache) registerObject(file *model.Entry, object *lfsObject) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	index := c.lfsIndexes[object.path]
	if index == 0 || c.blobs[index].id != file.Sum {
		index = c.appendBlob(&blob{id: file.Sum, object: object}, file.Size)
		c.lfsIndexes[object.path] = index
	}
	file.Stamp.Inode = index
}

// copyKnownSizes sets the Size of files from the cache, and returns those whose size is unknown.
func (c *Cache) copyKnownSizes(files []*model.Entry) (unsized []*model.Entry) {
	for _, file := range files {
		if file.Size = c.getBlob(file).size.Load(); file.Size == model.UnknownSize {
			unsized = append(unsized, file)
		}
	}
	return unsized
}

// loadAttributeFiles reads and parses each entry in files that is not cached.
func (r *repository) loadAttributeFiles(ctx context.Context, files []*model.Entry) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var unread []*model.Entry
	for _, file := range files {
		if r.attributeFiles[file.Sum] == nil {
			unread = append(unread, file)
		}
	}
	return r.repo.ReadBlobs(ctx, unread, maxAttributesBytes, func(file *model.Entry, content []byte) {
		if file.Size >= maxAttributesBytes {
			content = nil
		}
		if r.attributeFiles[file.Sum] == nil {
			r.attributeFiles[file.Sum] = parseAttributeFile(ctx, string(content))
		}
	})
}

func (r *repository) getAttributeFile(file *model.Entry) *attributeFile {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.attributeFiles[file.Sum]
}
