package copier

import "github.com/snapfreeze/snapfreeze/internal/base/sys"

// Owner identifies the sandbox user that will own the new files.
type Owner struct {
	// If GID is zero or negative, the group is not changed.
	UID, GID int
	// RootGroup selects group 0, which GID cannot express.
	RootGroup bool
}

// Chown makes o the owner of the open file. o may be nil.
func Chown(fd sys.FD, o *Owner) error {
	if o == nil {
		return nil
	}
	return fd.Chown(o.UID, ResolveGID(o))
}

// ResolveGID returns o's group as an argument of chown, where -1 means unchanged.
func ResolveGID(o *Owner) int {
	switch {
	case o.RootGroup:
		return 0
	case o.GID > 0:
		return o.GID
	}
	return -1
}

// IsOwner reports whether stat has the UID of o and, if o specifies a group, its GID.
func IsOwner(o *Owner, stat sys.Stat) bool {
	return int(stat.UID) == o.UID && (ResolveGID(o) < 0 || int(stat.GID) == ResolveGID(o))
}
