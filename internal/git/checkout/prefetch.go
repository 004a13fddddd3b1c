package checkout

import (
	"hash/crc32"
	"io"
	"math/bits"
	"runtime"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

const (
	maxPipelines = 8
	// prefetchBytesPerPipeline bounds the content that has been requested and that no reader has consumed.
	prefetchBytesPerPipeline = 8 << 20
)

func getPipelineCount() int { return min(runtime.GOMAXPROCS(0), maxPipelines) }

// pipeline is a git process that prefetches the blobs of a fixed partition of the file names. The versions of one file are
// deltas of each other, so this partitioning keeps their delta bases in the same process's cache.
type pipeline struct {
	mutex sync.Mutex
	files *git.Source
}

// prefetchedBlob is a blob's content in memory.
type prefetchedBlob struct {
	done chan struct{}
	// content is valid once done is closed. It is nil after an error, which a direct read then reports.
	content *[]byte
}

// bufferPools[n] contains buffers with a capacity of 1<<n bytes. Reusing them reduces garbage collection.
var bufferPools [bits.UintSize]sync.Pool

func acquireBuffer(size int) *[]byte {
	sizeClass := bits.Len(uint(size))
	buffer, found := bufferPools[sizeClass].Get().(*[]byte)
	if !found {
		buffer = new(make([]byte, 1<<sizeClass))
	}
	*buffer = (*buffer)[:size]
	return buffer
}

func releaseBuffer(buffer *[]byte) { bufferPools[bits.Len(uint(len(*buffer)))].Put(buffer) }

// Prefetch starts to read the files below root whose hash is not known, which avoids a round trip to git for each.
// It blocks until enough of the memory budget is free. Call release before the checkout is closed.
func (c *Cache) Prefetch(root *model.Entry) (release func()) {
	batches := map[*pipeline][]*blob{}
	for _, file := range c.reserveFiles(root) {
		cached := c.getBlob(file)
		pipelines := cached.repository.pipelines
		selected := &pipelines[crc32.ChecksumIEEE([]byte(file.Name))%uint32(len(pipelines))]
		batches[selected] = append(batches[selected], cached)
	}
	var reading sync.WaitGroup
	for selected, blobs := range batches {
		reading.Go(func() { selected.readBlobs(blobs) })
	}
	return func() {
		reading.Wait()
		for _, blobs := range batches {
			for _, cached := range blobs {
				c.takePrefetchedBlob(cached)
			}
		}
	}
}

// reserveFiles returns the files below root that the caller must prefetch, up to the memory limit.
func (c *Cache) reserveFiles(root *model.Entry) (reserved []*model.Entry) {
	var unread []*model.Entry
	remainingBytes := c.maxPrefetchedBytes
	for _, file := range root.ListByKind(model.File) {
		cached := c.getBlob(file)
		if cached.object == nil && cached.hash.Load() == nil && cached.prefetched.Load() == nil && file.Size <= remainingBytes {
			unread, remainingBytes = append(unread, file), remainingBytes-file.Size
		}
	}
	c.prefetchMutex.Lock()
	defer c.prefetchMutex.Unlock()
	for c.prefetchedBytes > remainingBytes { // No deadlock: other prefetches are released independently.
		c.prefetchFreed.Wait()
	}
	for _, file := range unread {
		if c.getBlob(file).prefetched.CompareAndSwap(nil, &prefetchedBlob{done: make(chan struct{})}) {
			reserved, c.prefetchedBytes = append(reserved, file), c.prefetchedBytes+file.Size
		}
	}
	return reserved
}

func (p *pipeline) readBlobs(blobs []*blob) {
	entries, results := make([]*model.Entry, len(blobs)), make([]*prefetchedBlob, len(blobs))
	for index, cached := range blobs {
		entries[index], results[index] = &model.Entry{Sum: cached.id, Size: cached.size.Load()}, cached.prefetched.Load()
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	_ = p.files.ReadBlobsPipelined(entries, func(index int, content io.Reader) error {
		buffer := acquireBuffer(int(entries[index].Size))
		if _, err := io.ReadFull(content, *buffer); err != nil {
			return err
		}
		results[index].content = buffer
		close(results[index].done)
		results[index] = nil
		return nil
	})
	for _, result := range results {
		if result != nil {
			close(result.done)
		}
	}
}

// takePrefetchedBlob waits for the content of cached, which only one caller receives. It returns nil if no content is available.
func (c *Cache) takePrefetchedBlob(cached *blob) *[]byte {
	result := cached.prefetched.Load()
	if result == nil || result == consumedBlob {
		return nil
	}
	<-result.done
	if !cached.prefetched.CompareAndSwap(result, consumedBlob) {
		return nil
	}
	c.prefetchMutex.Lock()
	defer c.prefetchMutex.Unlock()
	c.prefetchedBytes -= cached.size.Load()
	c.prefetchFreed.Broadcast()
	return result.content
}

// consumedBlob is the sentinel that replaces consumed content, so that a blob is prefetched only once.
var consumedBlob = new(prefetchedBlob)
