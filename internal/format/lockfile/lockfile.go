// Package lockfile reads and writes the file that pins a suite: one line "DIGEST NAME" for each snapshot, sorted by
// name. A line that starts with "#" is a comment. A "#" after the digest is part of the name.
package lockfile

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
)

const (
	// MaxBytes is the size limit of a lock file.
	MaxBytes     = 64 << 20
	maxNameBytes = 4096
)

// Lock maps each name, spelled as in the file, to its digest. Use [Lock.Lookup] and [Lock.Set] for a name that does not
// come from the file, since its Unicode normalization may differ.
type Lock map[string]manifest.Digest

// NormalizeName returns the form in which names are compared. Two names are equivalent if their normalized forms are equal.
func NormalizeName(name string) string { return norm.NFC.String(name) }

// Lookup returns the digest of name in any Unicode normalization. If the file pins several spellings, as earlier
// releases allowed, the exact spelling takes precedence. A lookup of an inexact spelling is linear in the size of the lock.
func (l Lock) Lookup(name string) (digest manifest.Digest, found bool) {
	if digest, found = l[name]; found {
		return digest, true
	}
	if spellings := l.findSpellings(name); len(spellings) > 0 {
		return l[spellings[0]], true
	}
	return digest, false
}

// Set pins name to digest. An existing line keeps its spelling, and other spellings of name are deleted.
func (l Lock) Set(name string, digest manifest.Digest) {
	spellings := l.findSpellings(name)
	if _, found := l[name]; !found && len(spellings) > 0 {
		name = spellings[0]
	}
	for _, spelling := range spellings {
		delete(l, spelling)
	}
	l[name] = digest
}

// ListNames returns the names in sorted order.
func (l Lock) ListNames() []string { return slices.Sorted(maps.Keys(l)) }

func (l Lock) findSpellings(name string) (spellings []string) {
	normalized := NormalizeName(name)
	for spelling := range l {
		if NormalizeName(spelling) == normalized {
			spellings = append(spellings, spelling)
		}
	}
	slices.Sort(spellings)
	return spellings
}

// CheckName returns a usage error if name cannot be written to a lock file and read back unchanged.
func CheckName(name string) error {
	switch {
	case name == "":
		return usage.Errorf("snapshot name must not be empty")
	case len(name) > maxNameBytes:
		return usage.Errorf("snapshot name %.100q has %d bytes; the limit is %d", name, len(name), maxNameBytes)
	case !utf8.ValidString(name):
		return usage.Errorf("snapshot name %.100q is not valid UTF-8", name)
	case strings.ContainsFunc(name, text.IsDeceptive):
		return usage.Errorf("snapshot name %.100q contains a control character", name)
	case strings.TrimSpace(name) != name:
		return usage.Errorf("snapshot name %.100q has leading or trailing whitespace", name)
	}
	return nil
}
