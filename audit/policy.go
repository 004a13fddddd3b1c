package audit

import (
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/policy"
)

type (
	// Policy is [policy.Policy].
	Policy = policy.Policy
	// Subtree is [policy.Subtree].
	Subtree = policy.Subtree
	// Waiver is [policy.Waiver].
	Waiver = policy.Waiver
	// Preset is [policy.Preset].
	Preset = policy.Preset
	// Limit is [policy.Limit].
	Limit = policy.Limit
)

// The presets.
const (
	Snapshot  = policy.Snapshot
	Artifacts = policy.Artifacts
	Repo      = policy.Repo
)

// NoLimit disables a limit.
const NoLimit = policy.NoLimit

// LoadPolicy parses the policy file at path with [policy.Read]. Its errors match [io/fs.ErrInvalid].
func LoadPolicy(ctx context.Context, path string) (Policy, error) {
	file, err := OpenInput(ctx, path)
	if err != nil {
		return Policy{}, usage.Errorf("cannot read the policy: %v", err)
	}
	defer func() { _ = file.Close() }()
	loaded, err := policy.Read(file, path)
	if ctx.Err() != nil {
		return Policy{}, ctx.Err()
	}
	return loaded, err
}
