package rules

import (
	"fmt"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

// hardLinks counts, for each file with several links, the links inside a scope.
//
// A rename during the traversal could list one link twice, and so mask a link outside the scope. Both cases are
// detectable: renaming the file changes its ctime, which is part of the stamp, and a renamed directory retains its inode
// number.
type hardLinks struct {
	names      map[model.Stamp]uint32
	seen       map[dirEntry]bool
	candidates []hardlinkCandidate
}

type dirEntry struct {
	dir, file inode
	name      string
}

// inode includes the device, since each btrfs subvolume has its own inode numbers.
type inode struct {
	device uint32
	number uint64
}

func getInode(entry *model.Entry) inode { return inode{entry.Stamp.Device, entry.Stamp.Inode} }

type hardlinkCandidate struct {
	path  string
	entry *model.Entry
}

func (h *hardLinks) addLink(cursor *model.Cursor, isCandidate bool) {
	if h.names == nil {
		h.names, h.seen = map[model.Stamp]uint32{}, map[dirEntry]bool{}
	}
	if key := (dirEntry{getInode(cursor.Parents[len(cursor.Parents)-1]), getInode(cursor.Entry), cursor.Name}); !h.seen[key] {
		h.seen[key] = true
		h.names[cursor.Stamp]++
	}
	if isCandidate {
		h.candidates = append(h.candidates, hardlinkCandidate{cursor.Path(), cursor.Entry})
	}
}

func (c *check) checkHardLinks(links hardLinks) {
	for _, file := range links.candidates {
		if inside, all := links.names[file.entry.Stamp], file.entry.Stamp.Links; inside < all {
			hint := "replace it with a copy; freeze --detach-hardlinks does that, and capture always copies it"
			if c.operation == ForCollect {
				hint = "skip it with --skip-invalid"
			}
			c.addFinding(HardlinkEscapes, file.path,
				fmt.Sprintf("has %d hard links, of which only %d are inside the tree", all,
					inside), hint)
		}
	}
}
