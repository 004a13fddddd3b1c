package overlay

import (
	"context"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// AddMountSources is like RegisterMountSources, but retains the existing references of r. It is for a stage that is not a reset.
func AddMountSources(ctx context.Context, r *state.Record, m *MountSources) error {
	for _, path := range listReferencedPaths(&r.Metadata) {
		if !slices.Contains(m.referencedPaths, state.Path(path)) {
			m.referencedPaths = append(m.referencedPaths, state.Path(path))
		}
	}
	return RegisterMountSources(ctx, r, m)
}
