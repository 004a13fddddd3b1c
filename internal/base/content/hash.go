// Package content reads, hashes and copies the bytes of one file.
package content

import (
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"math/bits"

	"github.com/zeebo/blake3"
	"lukechampine.com/blake3/guts"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

const (
	// smallInputSize is the size up to which zeebo/blake3 is the faster library.
	smallInputSize = guts.ChunkSize
	// simdGroupSize is the number of bytes that package guts compresses in one call without starting goroutines.
	simdGroupSize = guts.MaxSIMD * guts.ChunkSize
)

// NewHash returns a hash for a stream.
func NewHash(algorithm model.Algorithm) hash.Hash {
	if algorithm == model.SHA256 {
		return sha256.New()
	}
	return blake3.New()
}

// HashBytes returns the hash of data.
func HashBytes(algorithm model.Algorithm, data []byte) model.Sum {
	switch {
	case algorithm == model.SHA256:
		return sha256.Sum256(data)
	case len(data) <= smallInputSize:
		return blake3.Sum256(data)
	}
	return computeRootSum(hashSubtree(data, 0))
}

// hashSubtree returns the BLAKE3 node over data, which starts at offset in its file.
func hashSubtree(data []byte, offset int64) guts.Node {
	counter := uint64(offset / guts.ChunkSize)
	if len(data) <= simdGroupSize {
		return guts.CompressSlice(data, &guts.IV, counter, 0)
	}
	if len(data) == guts.MaxSIMD*simdGroupSize {
		var values [guts.MaxSIMD][8]uint32
		for i := range values {
			values[i] = guts.ChainingValue(hashSubtree(data[i*simdGroupSize:][:simdGroupSize], offset+int64(i*simdGroupSize)))
		}
		return guts.MergeEigentree(values[:], &guts.IV, 0)
	}
	left := computeLeftSize(int64(len(data)))
	return buildParentNode(hashSubtree(data[:left], offset), hashSubtree(data[left:], offset+left))
}

// mergeNodes merges the BLAKE3 nodes of aligned parts of equal size; only the last part may be shorter.
func mergeNodes(nodes []guts.Node) guts.Node {
	if len(nodes) == 1 {
		return nodes[0]
	}
	left := computeLeftSize(int64(len(nodes)))
	return buildParentNode(mergeNodes(nodes[:left]), mergeNodes(nodes[left:]))
}

// computeLeftSize returns the offset at which BLAKE3 splits an input: the largest power of two below the input size.
func computeLeftSize(size int64) int64 { return 1 << (bits.Len64(uint64(size-1)) - 1) }

func buildParentNode(left, right guts.Node) guts.Node {
	return guts.ParentNode(guts.ChainingValue(left), guts.ChainingValue(right), &guts.IV, 0)
}

func computeRootSum(node guts.Node) (sum model.Sum) {
	node.Flags |= guts.FlagRoot
	for i, word := range guts.ChainingValue(node) {
		binary.LittleEndian.PutUint32(sum[4*i:], word)
	}
	return sum
}
