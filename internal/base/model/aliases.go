package model

import "github.com/snapfreeze/snapfreeze/tree"

type (
	// Kind is [tree.Kind].
	Kind = tree.Kind
	// Algorithm is [tree.Algorithm].
	Algorithm = tree.Algorithm
	// Sum is [tree.Sum].
	Sum = tree.Sum
	// Summary is [tree.Summary].
	Summary = tree.Summary
	// SizedPath is [tree.SizedPath].
	SizedPath = tree.SizedPath
)

// The constants of package tree.
const (
	MaxPathBytes = tree.MaxPathBytes
	MaxDepth     = tree.MaxDepth

	File   = tree.File
	Dir    = tree.Dir
	Link   = tree.Link
	FIFO   = tree.FIFO
	Socket = tree.Socket
	Device = tree.Device

	BLAKE3 = tree.BLAKE3
	SHA256 = tree.SHA256
)

// ErrChanged is tree.ErrChanged.
var ErrChanged = tree.ErrChanged
