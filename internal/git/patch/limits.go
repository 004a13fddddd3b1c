package patch

import (
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/git/gitobject"
)

// GetRejectionReason returns why git apply cannot apply d, or "".
// A file or symlink that became an empty directory is accepted: as in git, it is a deletion.
func GetRejectionReason(d compare.Difference) string {
	for _, entry := range []*model.Entry{d.Before, d.After} {
		if entry == nil {
			continue
		}
		if reason := gitobject.GetRejectionReason(d.Path, entry.Kind); reason != "" {
			return reason
		}
	}
	switch {
	case d.Kind == compare.Added && hasNoBlobs(d.After), d.Kind == compare.Removed && hasNoBlobs(d.Before):
		return "git cannot record a directory without files"
	case d.Kind == compare.Retyped && d.Before.ContainsMatch(isUndeletable):
		return "git cannot delete the directory that it replaces, which contains an empty directory or a name that git rejects"
	}
	return ""
}

// hasNoBlobs reports whether entry is a directory with no file or symlink below it.
func hasNoBlobs(entry *model.Entry) bool {
	return entry.Kind == model.Dir && !entry.ContainsMatch(gitobject.IsBlob)
}

// isUndeletable reports whether no patch can delete entry, which also prevents the deletion of its parent directory.
func isUndeletable(entry *model.Entry) bool {
	return entry.Kind == model.Dir && len(entry.Children()) == 0 || gitobject.GetRejectionReason(entry.Name, entry.Kind) != ""
}
