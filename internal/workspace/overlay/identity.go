package overlay

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/moby/sys/user"

	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
)

// idMap maps the ids of this user namespace to those of its parent.
type idMap []user.IDMap

var initialIDMap = idMap{{ID: 0, ParentID: 0, Count: math.MaxUint32}}

func readIDMap(path string) idMap {
	ranges, err := user.ParseIDMapFile(path)
	if err != nil { // The system has no user namespaces.
		return initialIDMap
	}
	return ranges
}

var readUIDMap = sync.OnceValue(func() idMap { return readIDMap("/proc/self/uid_map") })

func isInUserNamespace() bool { return !slices.Equal(readUIDMap(), initialIDMap) }

func (m idMap) translateID(kind string, id int) (parentID int64, err error) {
	for _, r := range m {
		if offset := int64(id) - r.ID; offset >= 0 && offset < r.Count {
			return r.ParentID + offset, nil
		}
	}
	return 0, fmt.Errorf("%s %d is not mapped in this user namespace; omit --owner, or map that id when you create the namespace", kind, id)
}

// formatOwnerKey returns the part of a cache key that names the effective user and the owner of the files.
// It uses the ids of the parent user namespace, which are the same in each namespace that a user creates.
func formatOwnerKey(owner *copier.Owner) (string, error) {
	uid, gid := os.Geteuid(), os.Getegid()
	if owner != nil {
		uid = owner.UID
		if ownerGID := copier.ResolveGID(owner); ownerGID >= 0 {
			gid = ownerGID
		}
	}
	effectiveUID, effectiveErr := readUIDMap().translateID("uid", os.Geteuid())
	parentUID, uidErr := readUIDMap().translateID("uid", uid)
	parentGID, gidErr := readIDMap("/proc/self/gid_map").translateID("gid", gid)
	return fmt.Sprint(effectiveUID, ":", parentUID, ":", parentGID), cmp.Or(effectiveErr, uidErr, gidErr)
}
