// Package checksums reads and writes the listings of other tools: b3sum, sha256sum and mtree.
package checksums

import (
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/tree"
)

// Format names the tool that checks a listing.
type Format string

// The supported formats. Mtree is write-only.
const (
	B3sum     Format = "b3sum"
	SHA256sum Format = "sha256sum"
	Mtree     Format = "mtree"
)

// GetAlgorithm returns the hash algorithm of the format, or a usage error if the format is unknown.
func (f Format) GetAlgorithm() (tree.Algorithm, error) {
	switch f {
	case B3sum:
		return tree.BLAKE3, nil
	case SHA256sum, Mtree:
		return tree.SHA256, nil
	}
	return "", usage.NewUnknownError("format", f, []Format{B3sum, SHA256sum, Mtree})
}
