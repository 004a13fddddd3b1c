package stage

import (
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
)

// reusePolicy specifies which existing subtrees of DEST a stage may keep. The zero value keeps none.
type reusePolicy struct {
	// units contains the subtrees that are either fully reused or fully copied, so that no entry differs from its siblings.
	units relpath.Set
	// accepts tests the metadata of each entry of a unit.
	accepts func(path string, stat *sys.Stat, expected *model.Entry) bool
	// recopies forces a new copy of each accepted unit, so that the unit gets current mtimes.
	recopies bool
}

// newOwnershipPredicate returns the predicate for ModeAdd: an entry must have no other hard link, and be writable by owner.
func newOwnershipPredicate(owner *copier.Owner) func(string, *sys.Stat, *model.Entry) bool {
	return func(_ string, stat *sys.Stat, expected *model.Entry) bool {
		access := uint16(0o600)
		if expected.IsDir() || expected.IsExecutable() {
			access = 0o700
		}
		return expected.Kind == model.Link ||
			stat.Mode&0o700 == access && (expected.IsDir() || stat.Links == 1) && (owner == nil || copier.IsOwner(owner, *stat))
	}
}

// selectDependencyReuse keeps a dependency if no run has modified or read any of its entries. An extended attribute, an ACL, a
// flag, preallocated blocks, a project id, a hard link and a rename all update ctime, and under strictatime a read
// updates atime. A merge ignores mtimes, since the remaining build artifacts were built from these dependencies.
func (j *copyJob) selectDependencyReuse(ctx context.Context, checksMtimes bool) reusePolicy {
	record, root := j.dest.record, j.dest.root
	if !record.IsCtimeTrusted(root, j.Owner) || j.Mounts && len(j.stack.Targets()) > 0 {
		return reusePolicy{}
	}
	return reusePolicy{
		units: j.stack.BuildEnvironment(ctx).Dependencies,
		accepts: func(path string, stat *sys.Stat, expected *model.Entry) bool {
			return stat.Ctime <= record.Finished && stat.Atime == futureAtime.UnixNano() &&
				(!checksMtimes || stat.Mtime == j.mtimes.GetMtime(path, expected).UnixNano()) &&
				(expected.Kind == model.Link || stat.Mode == j.stack.GetMode(expected, 0o444)) &&
				(!expected.IsDir() || stat.Device == root.Stat.Device)
		},
	}
}
