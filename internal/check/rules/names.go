package rules

import (
	"hash/maphash"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

const (
	windowsForbids = `<>:"\|?*`
	maxNameBytes   = 255
)

// portableBytes marks the bytes that are valid in a name on every system.
var portableBytes = func() (table [256]bool) {
	for b := ' '; b < 0x7f; b++ {
		table[b] = !strings.ContainsRune(windowsForbids, b)
	}
	return table
}()

// describeUnportableName returns the reason why name is not portable, or "".
func describeUnportableName(name string) string {
	isPortable := true
	for i := range len(name) {
		if !portableBytes[name[i]] {
			isPortable = false
			break
		}
	}
	switch {
	case isPortable:
	case !utf8.ValidString(name):
		return "is not valid UTF-8"
	case strings.ContainsFunc(name, text.IsDeceptive):
		return "contains a control or bidi character"
	case strings.ContainsAny(name, windowsForbids):
		return "contains " + string(name[strings.IndexAny(name, windowsForbids)]) + ", which Windows rejects"
	}
	switch {
	case len(name) > maxNameBytes:
		return "is longer than filesystems allow"
	case strings.HasSuffix(name, ".") || strings.HasSuffix(name, " "):
		return "ends in a dot or a space, which Windows strips"
	case isWindowsDevice(name):
		return "is a device on Windows"
	}
	return ""
}

func isWindowsDevice(name string) bool {
	if len(name) < 3 {
		return false
	}
	// getSuffix returns the name after its first three letters, as Windows parses it. It is lazy, since few names need it.
	getSuffix := func() string {
		rest, _, _ := strings.Cut(name[3:], ".")
		return strings.TrimRight(rest, " ")
	}
	switch start := [3]byte{name[0] | 0x20, name[1] | 0x20, name[2] | 0x20}; string(start[:]) {
	case "con":
		return slices.Contains([]string{"", "IN$", "OUT$"}, strings.ToUpper(getSuffix()))
	case "prn", "aux", "nul":
		return getSuffix() == ""
	case "com", "lpt":
		rest := getSuffix()
		return utf8.RuneCountInString(rest) == 1 && strings.ContainsAny(rest, "123456789¹²³")
	}
	return false
}

// appendFoldedName appends the form of name that a case- and normalization-insensitive filesystem compares.
func appendFoldedName(folded []byte, name string) []byte {
	start := len(folded)
	folded = append(folded, name...)
	for i, b := range folded[start:] {
		if b >= utf8.RuneSelf {
			return norm.NFD.AppendString(folded[:start], cases.Fold().String(norm.NFD.String(name)))
		} else if b-'A' < 26 {
			folded[start+i] = b | 0x20
		}
	}
	return folded
}

// foldedIndex looks up names as a case- and normalization-insensitive filesystem does.
type foldedIndex struct {
	byFolded map[*model.Entry]map[string]*model.Entry
}

// findEntry returns the entry with an equal folded name. Among colliding names it prefers a symlink, since only a
// symlink can escape the tree.
func (f *foldedIndex) findEntry(dir *model.Entry, name string) *model.Entry {
	if f.byFolded == nil {
		f.byFolded = map[*model.Entry]map[string]*model.Entry{}
	}
	names := f.byFolded[dir]
	if names == nil {
		names = map[string]*model.Entry{}
		for _, entry := range dir.Children() {
			if folded := string(appendFoldedName(nil, entry.Name)); names[folded] == nil || entry.Kind == model.Link {
				names[folded] = entry
			}
		}
		f.byFolded[dir] = names
	}
	return names[string(appendFoldedName(nil, name))]
}

// collisionFinder detects, without allocating, that a directory has no name collisions, which is the common case.
type collisionFinder struct {
	seed   maphash.Seed
	slots  []uint64
	folded []byte
}

// mayCollide reports whether two of dir's names have folded forms with the same hash.
func (f *collisionFinder) mayCollide(dir *model.Entry) bool {
	names := dir.Children()
	if len(names) < 2 {
		return false
	}
	if f.slots == nil {
		f.seed = maphash.MakeSeed()
	}
	size := uint64(2) << bits.Len(uint(len(names)))
	f.slots = append(f.slots[:0], make([]uint64, size)...)
	for _, entry := range names {
		f.folded = appendFoldedName(f.folded[:0], entry.Name)
		hash := maphash.Bytes(f.seed, f.folded) | 1<<63
		slot := hash & (size - 1)
		for ; f.slots[slot] != 0; slot = (slot + 1) & (size - 1) {
			if f.slots[slot] == hash {
				return true
			}
		}
		f.slots[slot] = hash
	}
	return false
}

// checkSiblings reports each name in dir that collides with an earlier name.
func (c *check) checkSiblings(dir *model.Entry, dirPath func() string) {
	if c.getScope().getLevel(NameCollision) == Off || !c.mayCollide(dir, dirPath) {
		return
	}
	path, first := dirPath(), map[string]string{}
	for _, entry := range dir.Children() {
		folded := string(appendFoldedName(nil, entry.Name))
		other, exists := first[folded]
		if !exists {
			first[folded] = entry.Name
			continue
		}
		difference := "letter case"
		if norm.NFC.String(other) == norm.NFC.String(entry.Name) {
			difference = "Unicode normalization"
		}
		c.addFinding(NameCollision, relpath.Join(path, entry.Name),
			"differs from "+text.QuoteName(relpath.Join(path, other))+" only in "+
				difference+", so on some filesystems they name the same file",
			"rename or remove one of them")
	}
}
