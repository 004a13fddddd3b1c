// Package digest computes a tree's content digest, and reads and writes manifests.
//
// A [Manifest] lists each directory, file and symlink without times, owners or a location.
// The tree's [Digest] is the hash of the manifest's bytes, so it is the same for a tree that is frozen, thawed,
// copied or on another machine.
//
// Calls are safe for concurrent use, and take no locks. Errors and the limits on a tree are as in package audit.
// A manifest is loaded into memory in full; the content of files is not.
package digest

import "github.com/snapfreeze/snapfreeze/tree"

type (
	// Algorithm is [tree.Algorithm].
	Algorithm = tree.Algorithm
	// Digest is [tree.Digest].
	Digest = tree.Digest
	// Change is [tree.Change].
	Change = tree.Change
	// Changes is [tree.Changes].
	Changes = tree.Changes
	// DiffersError is [tree.DiffersError].
	DiffersError = tree.DiffersError
)

// The supported hash algorithms.
const (
	BLAKE3 = tree.BLAKE3
	SHA256 = tree.SHA256
)

// The kinds of change.
const (
	Added    = tree.Added
	Removed  = tree.Removed
	Modified = tree.Modified
	Retyped  = tree.Retyped
	Relinked = tree.Relinked
	Exec     = tree.Exec
	Thawed   = tree.Thawed
)

// ErrDiffers matches the error of a call that found changes.
var ErrDiffers = tree.ErrDiffers

// Parse reads "blake3:HEX", "sha256:HEX" or "HEX", in any letter case.
func Parse(value string) (Digest, error) { return tree.ParseDigest(value) }

// Format is the file format of a tree's listing.
type Format string

// The formats. Native is a manifest; each other format can be checked by the tool that it is named after.
const (
	Native    Format = ""
	B3sum     Format = "b3sum"
	SHA256sum Format = "sha256sum"
	Mtree     Format = "mtree"
)
