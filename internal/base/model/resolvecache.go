package model

import (
	"slices"
	"strings"
)

const (
	// minCachedComponents is the path length, in components, from which a cache lookup is faster than a walk.
	minCachedComponents = 16
	// bytesPerStep is the approximate number of bytes that can be hashed and copied in the time of one step.
	bytesPerStep  = 256
	maxCacheBytes = 32 << 20
)

// ResolveCache caches the resolution of long symlink targets, so that many symlinks into one chain walk it once. The
// zero value is empty. It is valid for one root and one Resolver, while the tree is not modified.
type ResolveCache struct {
	results map[cacheKey]cacheValue
	bytes   int
}

// cacheKey is a path to resolve, and the state in which its resolution starts.
type cacheKey struct {
	location, path string
	outcome        Outcome
}

// cacheValue is the state before the path's last component, or before the first component that is a symlink or escapes the root.
type cacheValue struct {
	cacheKey
	stack   []*Entry
	missing int
}

// walkCachedComponents consumes the leading components of the innermost pending path, as cacheValue describes, using the cache if possible.
func (r Resolver) walkCachedComponents(s *resolution) error {
	path := &s.pending[len(s.pending)-1]
	// Only the target of a second or later symlink is likely to be resolved again.
	if r.Cache == nil || len(s.Hops) < 2 || strings.Count(*path, "/") < minCachedComponents {
		return r.walkComponents(s, path)
	}
	start := cacheKey{string(s.location), *path, s.Outcome}
	end, isCached := r.Cache.results[start]
	if !isCached {
		if err := r.walkComponents(s, path); err != nil {
			return err
		}
		r.Cache.addResult(start, cacheValue{cacheKey{string(s.location), *path, s.Outcome}, slices.Clone(s.stack), s.missing})
		return nil
	}
	s.location, s.stack = append(s.location[:0], end.location...), append(s.stack[:0], end.stack...)
	*path, s.Outcome, s.missing = end.path, end.outcome, end.missing
	s.Steps += (len(start.location) + len(start.path) + len(end.location)) / bytesPerStep
	return nil
}

func (r Resolver) walkComponents(s *resolution, path *string) error {
	for {
		name, rest, more := strings.Cut(*path, "/")
		if !more {
			return nil
		}
		if reason, _, err := r.enterComponent(s, name); reason != notStopped || err != nil {
			return err
		}
		*path = rest
	}
}

func (c *ResolveCache) addResult(start cacheKey, end cacheValue) {
	const overhead, pointerSize = 256, 8
	if c.results == nil || c.bytes > maxCacheBytes {
		c.results, c.bytes = map[cacheKey]cacheValue{}, 0
	}
	c.results[start] = end
	c.bytes += overhead + len(start.location) + len(end.location) + pointerSize*len(end.stack)
}
