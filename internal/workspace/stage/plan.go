// Package stage applies a stack of snapshots to a directory, as a copy or as an overlay, and resets it.
//
// PlanStage runs every check and selects an applier: create, merge, reset or mount. ApplyPlan runs it.
// A dry run is a plan that is not applied.
package stage

import (
	"context"
	"errors"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// Mode specifies how much of DEST a stage may change. Each mode permits all changes of the preceding modes.
type Mode uint8

// The modes.
const (
	ModeAdd     Mode = iota // create the missing roots
	ModeReplace             // also overwrite the roots
	ModeExact               // also delete everything else
	ModeOverlay             // ModeExact, through a mount
)

// Request specifies the snapshots and the destination of a stage. workspace.StageOptions documents the shared fields.
type Request struct {
	Paths []string
	Pin   snapshot.Pin
	// Dest is a resolved path.
	Dest            string
	Mode            Mode
	Force, Resume   bool
	Mounts, GitInit bool
	Mtime           snapshot.MtimeMode
	Owner           *copier.Owner
	AllowTarget     []string
	// DryRun makes planning write nothing, not even a lock or a mode. Such a plan cannot be applied.
	DryRun      bool
	SkipChanges bool
	Jobs        int
}

// Mount is a dependency to bind read-only. Both paths are absolute.
type Mount struct{ Source, Target string }

// Plan is a stage that has passed its checks. It locks DEST and the snapshots until it is closed.
type Plan struct {
	Request
	// Layers contains the stack's digests, bottom first.
	Layers  []manifest.Digest
	Changes compare.Changes
	// MountPoints is set with Request.Mounts.
	MountPoints []Mount

	applier  applier
	checker  *rules.Checker
	dest     *destination
	findings *rules.Findings
	// stack is nil for an overlay that needs no manifest.
	stack *snapshot.Stack
	// cleanups run in reverse order on Close.
	cleanups []func()
}

// applier makes the changes of one kind of stage.
type applier func(ctx context.Context) error

// PlanStage checks request against the snapshots and DEST. The caller must close the plan unless there is an error.
func PlanStage(ctx context.Context, request Request, findings *rules.Findings) (*Plan, error) {
	checker, err := rules.Compile(rules.Policy{AllowTarget: request.AllowTarget}, rules.ForAudit)
	if err != nil {
		return nil, err
	}
	p := &Plan{Request: request, checker: checker, findings: findings}
	if request.Mode == ModeOverlay {
		p.applier, err = p.planMount(ctx)
	} else {
		p.applier, err = p.planCopy(ctx)
	}
	if err != nil {
		defer p.Close()
		return nil, p.wrapCorruptionError(ctx, err)
	}
	return p, nil
}

// ApplyPlan changes DEST as planned.
func ApplyPlan(ctx context.Context, p *Plan) error {
	if p.DryRun {
		return errors.New("ApplyPlan: the plan was made with DryRun")
	}
	if err := p.applier(ctx); err != nil {
		return p.wrapCorruptionError(ctx, err)
	}
	p.dest.record.RemoveOrphans(ctx)
	return nil
}

// Close releases the plan's locks, and restores the modes that planning changed if DEST was not modified.
func (p *Plan) Close() {
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
	p.cleanups = nil
}

// openStack reads the manifests, once.
func (p *Plan) openStack(ctx context.Context) (err error) {
	if p.stack != nil {
		return nil
	}
	if p.stack, err = snapshot.OpenStack(ctx, p.Paths, p.Pin, p.Jobs, p.findings); err != nil {
		return err
	}
	p.Layers, p.cleanups = p.stack.Digests(), append(p.cleanups, p.stack.Close)
	isWorldReadable := func(layer *snapshot.Layer) bool { return layer.Stat.Mode&0o005 == 0o005 }
	if p.Owner == nil && !isWorldReadable(p.stack.Last()) && slices.ContainsFunc(p.stack.Layers, isWorldReadable) {
		p.findings.Add(rules.OwnerShutOut, rules.Warn, "",
			"is private, because the last layer is private although an earlier one is world-readable",
			"for a sandbox under another uid, add --owner, or capture the last layer with --world-readable")
	}
	return nil
}

// verifyAllFiles verifies every file, for a stage that copies nothing, or that must delete before it copies.
func (p *Plan) verifyAllFiles(ctx context.Context) error {
	return p.stack.ForEachLayer(func(layer *snapshot.Layer) error { return layer.CheckFiles(ctx, "") })
}

func (p *Plan) wrapCorruptionError(ctx context.Context, err error) error {
	if p.stack == nil {
		return err
	}
	return p.stack.WrapCorruptionError(ctx, err, p.findings)
}
