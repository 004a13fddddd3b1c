// Package manifest reads and writes manifests. A tree's digest is the hash of its manifest.
package manifest

import (
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/tree"
)

type (
	// Algorithm is [tree.Algorithm].
	Algorithm = tree.Algorithm
	// Digest is [tree.Digest].
	Digest = tree.Digest
)

// The supported hash algorithms.
const (
	BLAKE3 = tree.BLAKE3
	SHA256 = tree.SHA256
)

// ParseAlgorithm converts name to a string, and calls tree.ParseAlgorithm.
func ParseAlgorithm[Name ~string](name Name) (Algorithm, error) {
	return tree.ParseAlgorithm(string(name))
}

// New calls tree.NewDigest with algorithm and sum.
func New(algorithm Algorithm, sum model.Sum) Digest { return tree.NewDigest(algorithm, sum) }

// Parse calls tree.ParseDigest on value.
func Parse(value string) (Digest, error) { return tree.ParseDigest(value) }
