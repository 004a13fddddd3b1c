package stage

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/workspace/overlay"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// planResume plans --resume, which mounts the recorded run again and deletes nothing.
func (p *Plan) planResume(ctx context.Context, chain *snapshot.Chain) (applier, error) {
	record := p.dest.record
	if !record.Valid || record.Overlay == nil {
		return nil, p.findings.AddViolation(rules.NotAWorkspace, "", "is not an overlay workspace, so --resume has no run to mount",
			"check the path: a workspace that was renamed must be renamed to its original name")
	}
	if err := p.checkResumedStack(ctx, chain); err != nil {
		return nil, err
	}
	if record.Mounted {
		// This fails if another mount namespace has reset the workspace, which makes this namespace's overlay stale.
		workspace, err := state.OpenWorkspace(p.Dest, p.Jobs)
		if err == nil {
			workspace.Root.Close()
		}
		return func(context.Context) error { return nil }, err
	}
	if err := overlay.CheckResumable(record); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		root, err := disk.Open(p.Dest, p.Jobs)
		if err != nil {
			return err
		}
		defer root.Close()
		return overlay.ResumeRun(ctx, record, root)
	}, nil
}

// checkResumedStack adds a violation if the stack or an option differs from the record. An omitted option is accepted.
func (p *Plan) checkResumedStack(ctx context.Context, chain *snapshot.Chain) error {
	record := p.dest.record
	var difference string
	switch {
	case !slices.Equal(chain.Names(), record.Overlay.Snapshots):
		difference = "from the snapshots " + strings.Join(record.Overlay.Snapshots, ", ")
	case p.GitInit && !record.GitInit:
		difference = "without --git-init"
	case p.Mtime != snapshot.MtimeAuto && string(p.Mtime) != record.Mtime:
		difference = "without --mtime " + string(p.Mtime)
	case p.Owner != nil && !copier.IsOwner(p.Owner, sys.Stat{UID: record.Attributes.UID, GID: record.Attributes.GID}):
		difference = fmt.Sprintf("for the owner %d:%d", record.Attributes.UID, record.Attributes.GID)
	default:
		return p.openStack(ctx) // This checks the pin, and sets p.Layers.
	}
	return p.findings.AddViolation(rules.StackMismatch, "", "was staged "+difference+", which --resume cannot change",
		"repeat the arguments of the last stage")
}
