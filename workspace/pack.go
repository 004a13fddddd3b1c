package workspace

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/workspace/pack"
)

// PackOptions are the settings of Pack and PackWorkspace. The tar is written to Output, or to the file OutputPath.
type PackOptions struct {
	Pin
	Output     io.Writer
	OutputPath string
	// Jobs is the number of workers; 0 selects a default.
	Jobs int
}

// PackWorkspaceOptions are the settings of PackWorkspace.
type PackWorkspaceOptions struct {
	PackOptions
	// Prefix, if set, is the workspace's path in the tar, such as "work".
	Prefix string
	// Owner owns every member. The default is root.
	Owner *Owner
	// GitInit, Mtime and AllowTarget are as in StageOptions. The repository's index has no stat data.
	GitInit     bool
	Mtime       MtimeMode
	AllowTarget []string
}

// Packed is the result of Pack and PackWorkspace.
type Packed struct {
	// Digest is the digest of the snapshot, or of the last layer.
	Digest digest.Digest
	// Changes lists the damage if the error is ErrDamaged.
	Changes  digest.Changes
	Findings audit.Findings
}

// Pack writes one snapshot, without its bases, as an uncompressed tar. The same snapshot produces the same bytes, and
// each byte is verified against the manifest. After a failure no file remains, and a stream ends inside a member.
func Pack(ctx context.Context, snapshotPath string, options PackOptions) (result Packed, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer snapshot.FinalizeFindings(findings, &result.Changes, &err)
	snap, err := snapshot.Open(ctx, snapshotPath, options.toSnapshotPin(), options.Jobs, findings)
	if err != nil {
		return result, err
	}
	defer snap.Close()
	err = options.writeTar(ctx, pack.NewSnapshotTar(snap), snap)
	if err == nil {
		result.Digest = snap.Digest
	}
	if err == nil && len(snap.Manifest.Exclude) > 0 {
		flags := "--expect " + snap.Digest.String() + " --allow-unmatched"
		for _, pattern := range snap.Manifest.Exclude {
			flags += " --exclude " + text.QuoteShell(pattern)
		}
		findings.Add(rules.InputSuspicious, rules.Warn, "", "has exclude patterns, which are part of its digest but not of the tar",
			"to get the same digest, run capture --archive with these flags: "+flags)
	}
	return result, snap.WrapCorruptionError(ctx, err, findings)
}

// PackWorkspace writes a tar, as [Pack] does, of the tree that StageLayers would create, with its modes and mtimes.
// The tar is input for a container or an image.
func PackWorkspace(ctx context.Context, snapshots []string, options PackWorkspaceOptions) (result Packed, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer snapshot.FinalizeFindings(findings, &result.Changes, &err)
	request, err := options.toRequest()
	if err != nil {
		return result, err
	}
	if len(snapshots) == 0 {
		return result, usage.Errorf("snapshots must not be empty")
	}
	stack, err := snapshot.OpenStack(ctx, snapshots, options.toSnapshotPin(), options.Jobs, findings)
	if err != nil {
		return result, err
	}
	defer stack.Close()
	var layers []*snapshot.Snapshot
	for _, layer := range stack.Layers {
		layers = append(layers, layer.Snapshot)
	}
	err = pack.WithWorkspaceTar(ctx, stack, request, findings, func(tar pack.Tar) error { return options.writeTar(ctx, tar, layers...) })
	if err == nil {
		result.Digest = stack.Last().Digest
	}
	return result, stack.WrapCorruptionError(ctx, err, findings)
}

func (o PackWorkspaceOptions) toRequest() (request pack.WorkspaceRequest, err error) {
	prefix, inside := relpath.Clean(strings.TrimLeft(o.Prefix, "/"))
	if !inside {
		return request, usage.Errorf("--prefix must not have a .. component, got %q", o.Prefix)
	}
	request = pack.WorkspaceRequest{Prefix: prefix, Owner: (*copier.Owner)(o.Owner), GitInit: o.GitInit}
	if request.Checker, err = rules.Compile(audit.Policy{AllowTarget: o.AllowTarget}, rules.ForAudit); err != nil {
		return request, err
	}
	request.Mtime, err = snapshot.ParseMtimeMode(string(o.Mtime))
	return request, err
}

// writeTar verifies the listings of the snapshots that tar is read from, and writes it.
func (o PackOptions) writeTar(ctx context.Context, tar pack.Tar, sources ...*snapshot.Snapshot) error {
	if o.Output == nil && o.OutputPath == "" {
		return usage.Errorf("pack requires options.Output or options.OutputPath")
	}
	if err := snapshot.CheckOutput(ctx, o.OutputPath); err != nil {
		return err
	}
	for _, snap := range sources[1:] { // CheckOutput does not recognize a snapshot whose manifest is at a non-default path.
		if o.OutputPath == "" {
			break
		}
		if _, err := snap.ResolveOutputPath(o.OutputPath); err != nil {
			return err
		}
	}
	output, err := sources[0].OpenOutput(ctx, o.OutputPath, o.Output)
	if err != nil {
		return err
	}
	defer output.Discard()
	if file, ok := o.Output.(*os.File); ok {
		sys.SetPipeSize(file)
	}
	for _, snap := range sources {
		if err := snap.Check(ctx, sys.Stat{}); err != nil {
			return err
		}
	}
	if err := tar.Write(ctx, output, o.Jobs); err != nil {
		return err
	}
	return output.Publish()
}
