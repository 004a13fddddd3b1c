// Package gitobject computes the ids and modes of git objects, and finds the paths that git rejects.
package gitobject

import (
	"crypto/sha1"
	"fmt"
	"hash"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

// ID is the SHA-1 id of a git object. The zero ID means no object.
type ID [sha1.Size]byte

// NewHash returns the hash that computes an object's ID once its content is written to it.
func NewHash(objectType string, size int64) hash.Hash {
	h := sha1.New()
	fmt.Fprintf(h, "%s %d\x00", objectType, size)
	return h
}

// ComputeID returns the ID of an object.
func ComputeID(objectType string, content []byte) ID {
	h := NewHash(objectType, int64(len(content)))
	h.Write(content)
	return ID(h.Sum(nil))
}

// IsBlob reports whether entry, which may be nil, is a file or a symlink.
func IsBlob(entry *model.Entry) bool {
	return entry != nil && (entry.Kind == model.File || entry.Kind == model.Link)
}

// GetMode returns git's mode for a file, a symlink or a directory.
func GetMode(entry *model.Entry) uint32 {
	switch {
	case entry.Kind == model.Dir:
		return 0o40000
	case entry.Kind == model.Link:
		return 0o120000
	case entry.IsExecutable():
		return 0o100755
	}
	return 0o100644
}

// GetRejectionReason returns why git would not record an entry of this kind at path, or "".
// It covers the spellings that NTFS and HFS+ treat as a reserved name, as git's checks do.
func GetRejectionReason(path string, kind model.Kind) string {
	if kind.IsSpecial() {
		return "git cannot record a " + kind.String()
	}
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		onNTFS, onHFS := normalizeNTFSName(name), strings.Map(normalizeHFSRune, name)
		if onHFS == ".git" || onNTFS == ".git" || onNTFS == "git~1" {
			return "git rejects a path with the component .git, or an NTFS or HFS+ alias of it"
		}
		if kind == model.Link && (onHFS == ".gitmodules" || onNTFS == ".gitmodules" || isShortGitmodules(onNTFS)) {
			return "git rejects a symlink whose path has the component .gitmodules, or an NTFS or HFS+ alias of it"
		}
	}
	return ""
}

func toLowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r - 'A' + 'a'
	}
	return r
}

// normalizeNTFSName removes what NTFS ignores: letter case, a stream name, and trailing dots and spaces.
func normalizeNTFSName(name string) string {
	name, _, _ = strings.Cut(name, ":")
	return strings.Map(toLowerASCII, strings.TrimRight(name, ". "))
}

// normalizeHFSRune removes what HFS+ ignores: letter case, and some zero-width characters.
func normalizeHFSRune(r rune) rune {
	if 0x200c <= r && r <= 0x200f || 0x202a <= r && r <= 0x202e || 0x206a <= r && r <= 0x206f || r == 0xfeff {
		return -1
	}
	return toLowerASCII(r)
}

// isShortGitmodules reports whether name is an 8.3 short name that Windows may assign to .gitmodules.
func isShortGitmodules(name string) bool {
	stem, number, _ := strings.Cut(name, "~")
	if len(name) != 8 || number == "" || number[0] == '0' || strings.Trim(number, "0123456789") != "" {
		return false
	}
	const hashedStem = "gi7eba" // The stem is truncated as the numeric suffix gets longer.
	return stem == hashedStem[:len(stem)] || stem == "gitmod" && number <= "4"
}
