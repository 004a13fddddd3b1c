package overlay

import (
	"cmp"
	"context"
	"math"
	"path/filepath"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/store"
)

const (
	// maxPlainCacheSize limits the cached layers without dependencies, which are cheap to build again.
	maxPlainCacheSize = 512 << 20
	// filesystemShare limits all cached layers to this fraction of the store's filesystem.
	filesystemShare = 10
)

// cacheEntry describes a cached layer for eviction.
type cacheEntry struct {
	name            string
	size, lastUse   int64
	hasDependencies bool
	// isRetained is set for a layer that a workspace or this process uses.
	isRetained bool
	// isObsolete is set for a layer built by an earlier release. No stage reuses such a layer.
	isObsolete bool
}

// selectEvictions returns the names of the least recently used entries that must be deleted to satisfy both limits.
func selectEvictions(entries []cacheEntry, maxPlainSize, maxTotalSize int64) (names []string) {
	slices.SortStableFunc(entries, func(a, b cacheEntry) int { return cmp.Compare(a.lastUse, b.lastUse) })
	var plainSize, totalSize int64
	for _, entry := range entries {
		totalSize += entry.size
		if !entry.hasDependencies {
			plainSize += entry.size
		}
	}
	evictWhile := func(shouldEvict func(cacheEntry) bool) {
		entries = slices.DeleteFunc(entries, func(entry cacheEntry) bool {
			if entry.isRetained || !shouldEvict(entry) {
				return false
			}
			names, totalSize = append(names, entry.name), totalSize-entry.size
			if !entry.hasDependencies {
				plainSize -= entry.size
			}
			return true
		})
	}
	evictWhile(func(entry cacheEntry) bool {
		return entry.isObsolete || !entry.hasDependencies && plainSize > maxPlainSize
	})
	evictWhile(func(cacheEntry) bool { return totalSize > maxTotalSize })
	return names
}

// evictLayers applies the size limits to each store that contains one of inUse.
// Errors are ignored: a layer that remains only uses disk space.
func evictLayers(ctx context.Context, inUse []*cachedLayer) {
	var storePaths []string
	for _, layer := range inUse {
		storePaths = append(storePaths, filepath.Dir(layer.Path))
	}
	slices.Sort(storePaths)
	for _, storePath := range slices.Compact(storePaths) {
		s, err := store.Open(storePath, 0)
		if err != nil {
			continue
		}
		filesystemSize, err := s.Root.FD.GetTotalBytes()
		if err != nil || filesystemSize == 0 { // A tmpfs without a limit reports 0.
			filesystemSize = math.MaxInt64
		}
		if names := selectEvictions(listCacheEntries(s, inUse), maxPlainCacheSize, filesystemSize/filesystemShare); names != nil {
			_, _ = s.DeleteCachedLayers(ctx, names)
		}
		s.Close(ctx)
	}
}

// listCacheEntries omits the layers whose index is unreadable, which belong to other users.
func listCacheEntries(s *store.Store, inUse []*cachedLayer) (entries []cacheEntry) {
	layers, _ := s.ListCachedLayers()
	for _, layer := range layers {
		index, indexErr := readIndex(layer.Path)
		stat, statErr := sys.WorkingDir.StatAt(layer.Path)
		if indexErr != nil || statErr != nil {
			continue
		}
		entries = append(entries, cacheEntry{
			name: layer.Name, size: index.Size, lastUse: stat.Mtime, hasDependencies: index.HasDependencies,
			isRetained: layer.Referenced || slices.ContainsFunc(inUse, func(c *cachedLayer) bool { return c.Path == layer.Path }),
			isObsolete: index.Stamp == "",
		})
	}
	return entries
}

// deleteLayer reports whether it deleted the cached layer name. It never deletes a layer that is in use.
func deleteLayer(ctx context.Context, storePath, name string) bool {
	s, err := store.Open(storePath, 0)
	if err != nil {
		return false
	}
	defer s.Close(ctx)
	deleted, _ := s.DeleteCachedLayers(ctx, []string{name})
	return len(deleted) > 0
}
