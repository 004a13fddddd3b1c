package patch

import (
	"fmt"

	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/git/gitobject"
)

// Renames pairs removals with additions of the same content. The zero value is empty.
type Renames struct {
	removalsByDestination map[string]compare.Difference
	sourcePaths           map[string]bool
}

// Add records that the entry of removal moved to destination.
func (r *Renames) Add(removal compare.Difference, destination string) {
	if r.sourcePaths == nil {
		r.removalsByDestination, r.sourcePaths = map[string]compare.Difference{}, map[string]bool{}
	}
	r.removalsByDestination[destination], r.sourcePaths[removal.Path] = removal, true
}

// Contains reports whether d is the source or the destination of a rename.
func (r *Renames) Contains(d compare.Difference) bool {
	_, isDestination := r.removalsByDestination[d.Path]
	return isDestination || r.sourcePaths[d.Path]
}

// writeRename writes the section of a rename if d is its destination.
func (p *writer) writeRename(d compare.Difference) {
	removal, isDestination := p.Renames.removalsByDestination[d.Path]
	if !isDestination {
		return
	}
	fmt.Fprintf(p.out, "diff --git %s %s\n", quotePath("a/"+removal.Path), quotePath("b/"+d.Path))
	if oldMode, newMode := gitobject.GetMode(removal.Before), gitobject.GetMode(d.After); oldMode != newMode {
		fmt.Fprintf(p.out, "old mode %o\nnew mode %o\n", oldMode, newMode)
	}
	fmt.Fprintf(p.out, "similarity index 100%%\nrename from %s\nrename to %s\n", quotePath(removal.Path), quotePath(d.Path))
}
