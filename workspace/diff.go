package workspace

import (
	"cmp"
	"context"
	"io"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/changeset"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/ignore"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/tree"
)

// DiffOptions configures Diff and Patch. The zero value compares everything.
type DiffOptions struct {
	// Only limits the comparison to the paths that these globs match, and Exclude omits those that they match.
	// In Patch, a glob that matches on neither side is an error.
	Only, Exclude []string
	// AllowUnmatched turns the error for a glob that matches nothing into a warning.
	AllowUnmatched bool
	// Ignore contains patterns, and IgnoreFiles the paths of pattern files, in .gitignore syntax.
	// The additions that they match are omitted. An unmatched pattern is not an error.
	Ignore, IgnoreFiles []string
	// Gitignore includes only the changes that git add -A would stage, and omits every change to the task's environment.
	Gitignore bool
	// Mounts expects mount points in place of a snapshot's dependencies, as StageOptions.Mounts creates them.
	// It is needed only for a copy or an archive of a workspace, which has no record.
	Mounts bool
	// Revision, if set, reads the first tree from this commit of the repository that contains it.
	// Fetch allows git to download the objects missing from a partial clone.
	Revision string
	Fetch    bool
	// StripComponents is the number of leading components to remove from the names in an archive, on either side.
	StripComponents int
	// Input, if set, provides the archive or the manifest for the side whose path is "-".
	Input io.Reader
	// Jobs is the number of workers; 0 selects a default.
	Jobs int
}

// Difference is the result of Diff and Patch.
type Difference struct {
	Changes tree.Changes
	// Ignored lists the topmost changed paths that Gitignore, Ignore or IgnoreFiles omitted.
	Ignored  []string
	Findings policy.Findings
}

// Diff lists the changes between two directories, snapshots, manifests or archives. If there are any, the error
// matches [tree.ErrDiffers]. A snapshot is compared as Stage would apply it.
// In an overlay workspace, Diff reads only the paths that the run modified.
func Diff(ctx context.Context, from, to string, options DiffOptions) (Difference, error) {
	result, err := options.compareTrees(ctx, from, to, changeset.Options{Purpose: changeset.ForListing},
		func(changes *changeset.Changeset) error { return changes.ReadErr })
	if err == nil {
		err = result.Changes.Err()
	}
	return result, err
}

// DefaultMaxPatchBytes is the default of PatchOptions.MaxTotalSize.
const DefaultMaxPatchBytes = 100 << 20

// PatchOptions configures Patch. The patch is written to Output, or to the file OutputPath.
type PatchOptions struct {
	DiffOptions
	Output     io.Writer
	OutputPath string
	// MaxTotalSize limits the changed content. Each changed file is loaded into memory in turn.
	MaxTotalSize *policy.Limit
}

// Patch writes the changes that Diff would list as a patch for git apply, atomically. Changes are not an error.
// It omits, with warnings, changes that a patch cannot represent and symlinks that resolve outside the tree.
func Patch(ctx context.Context, from, to string, options PatchOptions) (Difference, error) {
	if options.Output == nil && options.OutputPath == "" {
		return Difference{}, usage.Errorf("options.Output or options.OutputPath must be set")
	}
	if err := snapshot.CheckOutput(ctx, options.OutputPath); err != nil {
		return Difference{}, err
	}
	limit := cmp.Or(options.MaxTotalSize, new(policy.Limit(DefaultMaxPatchBytes)))
	base := changeset.Options{Purpose: changeset.ForPatch, Limits: model.ScanLimits{MaxTotalSize: int64(*limit)}}
	return options.compareTrees(ctx, from, to, base, func(changes *changeset.Changeset) error {
		output, err := cmp.Or(changes.After.Root, new(disk.Root)).OpenOutput(ctx, options.OutputPath, options.Output)
		if err != nil {
			return err
		}
		defer output.Discard()
		if err := changes.WritePatch(ctx, output, int64(*limit)); err != nil {
			return err
		}
		return output.Publish()
	})
}

// compareTrees opens the changeset for options and o, and passes it to use.
func (o DiffOptions) compareTrees(ctx context.Context, from, to string, options changeset.Options,
	use func(*changeset.Changeset) error,
) (result Difference, err error) {
	defer snapshot.FinalizeFindings((*rules.Findings)(&result.Findings), &result.Changes, &err)
	if err := o.applySettings(ctx, &options); err != nil {
		return result, err
	}
	before, after := o.newOperand(from), o.newOperand(to)
	if before.Input != nil && after.Input != nil {
		return result, usage.Errorf(`at most one of the two paths may be "-"`)
	}
	before.Revision, before.Fetch = o.Revision, o.Fetch
	changes, err := changeset.Open(ctx, before, after, options, (*rules.Findings)(&result.Findings))
	if err != nil {
		return result, err
	}
	defer changes.Close()
	if err = use(changes); err == nil || options.Purpose == changeset.ForListing {
		result.Changes, result.Ignored = changes.ListChanges(), changes.Ignored
	}
	return result, changes.WrapError(ctx, err)
}

func (o DiffOptions) newOperand(path string) changeset.Operand {
	if path == "-" {
		return changeset.Operand{Path: path, Input: o.Input}
	}
	return changeset.Operand{Path: path}
}

// applySettings parses the patterns of o, and copies its settings to options.
func (o DiffOptions) applySettings(ctx context.Context, options *changeset.Options) (err error) {
	options.AllowUnmatched, options.Gitignore, options.Mounts = o.AllowUnmatched, o.Gitignore, o.Mounts
	options.StripComponents, options.Jobs = o.StripComponents, o.Jobs
	if options.Only, err = relpath.ParseGlobs(o.Only); err != nil {
		return err
	}
	if options.Exclude, err = relpath.ParseGlobs(o.Exclude); err != nil {
		return err
	}
	options.Ignore, err = ignore.LoadPatterns(ctx, o.Ignore, o.IgnoreFiles)
	return err
}
