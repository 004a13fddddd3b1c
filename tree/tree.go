// Package tree declares the values that describe a directory tree: its entries, digest, summary and changes.
// It does no I/O.
package tree

import "errors"

// The limits on any tree, regardless of the policy.
const (
	MaxPathBytes = 4096
	MaxDepth     = 256
)

// ErrChanged is wrapped by the error of a call whose tree was modified concurrently.
var ErrChanged = errors.New("changed during the run")

// Kind is an entry's file type.
type Kind uint8

// The kinds of entry. A manifest contains only the first three; the others are special files.
const (
	File Kind = iota
	Dir
	Link
	FIFO
	Socket
	Device
)

func (k Kind) String() string {
	return [...]string{"file", "directory", "symlink", "FIFO", "socket", "device"}[k]
}

// IsSpecial reports whether k is a FIFO, a socket or a device.
func (k Kind) IsSpecial() bool { return k >= FIFO }

// Entry describes one path of a tree. It is a copy, so modifying it does not affect the tree.
type Entry struct {
	// Path contains the raw bytes of the slash-separated path from the root.
	Path string
	Kind Kind
	// Size, Sum and Executable describe a file, and Target a symlink.
	Size       int64
	Sum        [32]byte
	Executable bool
	Target     string
}

// Summary counts the entries of a tree.
type Summary struct {
	Entries, Files, Dirs, Links int64
	// Bytes is the total size of the files.
	Bytes int64
	// Largest lists the three largest files, in descending order of size.
	Largest []SizedPath
}

// SizedPath is a file's path and size.
type SizedPath struct {
	Path string
	Size int64
}
