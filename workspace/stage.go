package workspace

import (
	"context"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/workspace/stage"
)

// Owner is the user of a sandbox, who owns the new files.
type Owner struct {
	// If GID is zero or negative, the group is not changed.
	UID, GID int
	// RootGroup selects group 0, which GID cannot represent.
	RootGroup bool
}

// Pin specifies what a snapshot is verified against. The default is its manifest, and in a store its name.
type Pin struct {
	ManifestPath string
	Digest       digest.Digest
}

func (p Pin) toSnapshotPin() snapshot.Pin {
	return snapshot.Pin{ManifestPath: p.ManifestPath, Digest: p.Digest}
}

// ErrDamaged matches the error of a call whose snapshot no longer matches its manifest.
// That error is also a [*digest.DiffersError].
var ErrDamaged = snapshot.ErrDamaged

// MtimeMode overrides the table of mtimes in docs/harness-commands.md. The empty value uses the table.
type MtimeMode string

// The MtimeMode values.
const (
	// MtimeFixed derives every mtime from the digests, so that the result is reproducible.
	MtimeFixed MtimeMode = "fixed"
	// MtimeNow assigns a current mtime to everything except dependencies.
	MtimeNow MtimeMode = "now"
)

// StageOptions are the settings of Stage. The zero value adds a snapshot to a directory and replaces nothing.
type StageOptions struct {
	Pin
	// Replace overwrites each of the stack's roots. Exact also deletes everything
	// else, and so requires a workspace: a directory that Stage created or found empty.
	Replace, Exact bool
	// Overlay implements Exact with an overlayfs mount, whose cost depends on the run's changes and not on the task's size.
	// It needs Linux, mount privileges, and snapshots in a writable store. It is mutually exclusive with Mounts.
	Overlay bool
	// Resume, with Overlay, mounts the last run's changes again after their mount namespace has ended.
	Resume bool
	// GitInit adds a repository with one commit of the tracked files.
	GitInit bool
	// Force lets Exact or Overlay convert any other directory into a workspace.
	Force bool
	// Mounts creates an empty mount point for each dependency, and lists the directories to bind there.
	Mounts bool
	Mtime  MtimeMode
	Owner  *Owner
	// AllowTarget contains globs of symlink targets to accept, as in a policy.
	AllowTarget []string
	// DryRun runs every check and lists the changes, but writes nothing.
	DryRun bool
	// SkipChanges leaves Staged.Changes empty, which avoids reading the files that are replaced anyway.
	SkipChanges bool
	// Jobs is the number of workers; 0 selects a default.
	Jobs int
}

// Mount is a dependency to bind read-only. Both paths are absolute.
type Mount struct{ Source, Target string }

// Staged is the result of Stage.
type Staged struct {
	Path string
	// Layers contains the stack's digests, lowest layer first. Digest is the digest of the last layer.
	Layers []digest.Digest
	Digest digest.Digest
	Mounts []Mount
	// Changes lists how the stack differed from the workspace; a deleted directory represents its entire subtree.
	// After the reset of an overlay it lists the last run's changes to its own stack, and for a new overlay
	// it is empty. With ErrDamaged it lists the damage.
	Changes  digest.Changes
	Findings audit.Findings
}

// Stage creates a writable copy of a frozen snapshot for one run, in dest. Every copied byte is verified against the
// manifest. A reset copies the task's own files again, and keeps a dependency only if none of its entries has
// changed. Calls for one dest are serialized; the run must have ended.
func Stage(ctx context.Context, snapshot, dest string, options StageOptions) (Staged, error) {
	return StageLayers(ctx, []string{snapshot}, dest, options)
}

// StageLayers stages several snapshots, as [Stage] does. It applies each snapshot, after its bases, on the preceding
// snapshots: directories merge, and any other entry replaces the lower entry. A stack has at most 32 layers, without
// duplicates.
func StageLayers(ctx context.Context, snapshots []string, dest string, options StageOptions) (result Staged, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer snapshot.FinalizeFindings(findings, &result.Changes, &err)
	request, err := options.toRequest(snapshots)
	if err != nil {
		return result, err
	}
	if request.Dest, err = snapshot.ResolveDestination(ctx, dest, findings); err != nil {
		return result, err
	}
	plan, err := stage.PlanStage(ctx, request, findings)
	if err != nil {
		return result, err
	}
	defer plan.Close()
	if !options.DryRun {
		if err := stage.ApplyPlan(ctx, plan); err != nil {
			return result, err
		}
	}
	result.Path, result.Layers, result.Digest, result.Changes = plan.Dest, plan.Layers, plan.Layers[len(plan.Layers)-1], plan.Changes
	for _, mount := range plan.MountPoints {
		result.Mounts = append(result.Mounts, Mount(mount))
	}
	return result, nil
}

func (o StageOptions) toRequest(snapshots []string) (request stage.Request, err error) {
	switch {
	case len(snapshots) == 0:
		return request, usage.Errorf("snapshots must not be empty")
	case o.Overlay && o.Mounts:
		return request, usage.Errorf("options.Overlay and options.Mounts are mutually exclusive")
	case o.Force && !o.Exact && !o.Overlay:
		return request, usage.Errorf("--force requires --exact or --overlay")
	case o.Resume && !o.Overlay:
		return request, usage.Errorf("options.Resume requires options.Overlay")
	}
	request = stage.Request{
		Paths: snapshots, Pin: o.toSnapshotPin(), Force: o.Force, Resume: o.Resume, Mounts: o.Mounts, GitInit: o.GitInit,
		Owner: (*copier.Owner)(o.Owner), AllowTarget: o.AllowTarget, DryRun: o.DryRun, SkipChanges: o.SkipChanges, Jobs: o.Jobs,
	}
	switch {
	case o.Overlay:
		request.Mode = stage.ModeOverlay
	case o.Exact:
		request.Mode = stage.ModeExact
	case o.Replace:
		request.Mode = stage.ModeReplace
	}
	request.Mtime, err = snapshot.ParseMtimeMode(string(o.Mtime))
	return request, err
}

// UnstageOptions are the settings of Unstage.
type UnstageOptions struct {
	// Jobs is the number of workers; 0 selects a default.
	Jobs int
}

// Unstaged is the result of Unstage.
type Unstaged struct {
	// Path is absolute.
	Path     string
	Findings audit.Findings
}

// Unstage unmounts and deletes a workspace and its record, regardless of its content, and refuses any other directory.
// A workspace that is a mount point is left empty. A second call resumes the deletion of a killed process.
func Unstage(ctx context.Context, dest string, options UnstageOptions) (result Unstaged, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer findings.Finalize(&err)
	result.Path, err = snapshot.ResolveDestination(ctx, dest, findings)
	if err == nil {
		err = stage.Remove(ctx, result.Path, options.Jobs, findings)
	}
	return result, err
}
