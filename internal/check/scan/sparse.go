package scan

import (
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
)

// unsizedFiles contains the large files that a checksum list names. A checksum list has no sizes, so a sparse file is
// read only after the total size of the holes has been checked against a limit. The disk capacity bounds the allocated
// bytes.
type unsizedFiles struct {
	mutex     sync.Mutex
	files     map[*model.Entry]bool
	holeBytes int64
}

func (u *unsizedFiles) addFile(entry *model.Entry, storedBytes int64) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.files == nil {
		u.files = map[*model.Entry]bool{}
	}
	u.files[entry], u.holeBytes = true, model.AddSizes(u.holeBytes, max(entry.Size-storedBytes, 0))
}

func (u *unsizedFiles) containsFile(entry *model.Entry) bool { return u.files[entry] }

// checkHoles adds a TreeTooLarge violation for the largest file if u.holeBytes exceeds rules.DefaultMaxTotalSize.
func (u *unsizedFiles) checkHoles(root *model.Entry, findings *rules.Findings) error {
	const limit = int64(rules.DefaultMaxTotalSize)
	if u.holeBytes <= limit {
		return nil
	}
	var largest model.SizedPath
	for cursor := range root.All() {
		if u.containsFile(cursor.Entry) && cursor.Size > largest.Size {
			largest = model.SizedPath{Path: cursor.Path(), Size: cursor.Size}
		}
	}
	return findings.AddViolation(rules.TreeTooLarge, largest.Path,
		"is "+text.FormatSize(largest.Size)+", and the listed files have over "+text.FormatSize(limit)+" of holes in total",
		"if that size is correct, verify the tree in parts with --exclude, or against a manifest")
}
