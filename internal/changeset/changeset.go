// Package changeset computes the differences between two trees, typically a stack and its workspace.
// A directory, an overlay, an archive, a commit and a manifest all produce the same Changeset,
// from which diff, patches and changes layers are derived.
package changeset

import (
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/ignore"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// Purpose specifies what the differences are used for.
type Purpose uint8

// The values of Purpose. The differences for a patch or a layer can be applied without modifying an omitted path.
const (
	ForListing Purpose = iota
	ForPatch
	ForLayer
)

// Options selects the differences.
type Options struct {
	Purpose Purpose
	// The comparison covers the paths that match Only and do not match Exclude.
	Only, Exclude relpath.Globs
	// AllowUnmatched reports a pattern of Only or Exclude that matches nothing as a warning instead of an error.
	AllowUnmatched bool
	// Ignore contains patterns; an added path that matches a pattern is omitted.
	Ignore *ignore.Patterns
	// Gitignore omits the paths that git add -A would skip, and every change to the task's environment.
	Gitignore bool
	// Mounts expects mount points in place of a stack's dependencies. A workspace's record can set it too.
	Mounts bool
	// PreserveMtime also reports each entry whose mtime differs from the one that stage would assign.
	PreserveMtime bool
	// StripComponents applies to each operand whose Path is an archive.
	StripComponents int
	// Limits overrides each default limit on an archive if the value in Limits is higher.
	Limits model.ScanLimits
	Jobs   int
}

// Side is one of the two compared trees.
type Side struct {
	Tree *model.Entry
	// Files is nil for a manifest.
	Files source.Files
	// Root is set for a directory that is not a snapshot.
	Root *disk.Root
}

// Changeset contains the differences from Before to After. For an overlay, both trees are partial:
// they contain only the paths at which they can differ. The caller must call Close.
type Changeset struct {
	Before, After Side
	// Differences is in manifest order, except that mtime differences come last.
	Differences []compare.Difference
	// Ignored lists, sorted, the topmost changed paths that Options.Ignore or Options.Gitignore omitted.
	Ignored []string
	// ReadErr reports the entries of After that could not be read. It is set only if Purpose is ForListing; otherwise Open fails.
	ReadErr error
	// Layers contains the digests of Before's stack, if it is a snapshot, and Targets contains its dependency targets.
	Layers    []manifest.Digest
	Targets   []string
	Algorithm model.Algorithm

	options  Options
	findings *rules.Findings
	// skip selects the entries that count as unchanged without being read.
	skip relpath.Filter
	// commitID is the id of the commit that Before came from, if any.
	commitID string
	// loadFullTree returns the complete tree of Before. It is nil unless Before.Tree is partial.
	loadFullTree func() (*model.Entry, error)
	isOverlay    bool
	// actualModes contains the modes on disk of the files of After whose entries have a normalized mode.
	actualModes map[string]uint16
	stacks      []*snapshot.Stack
	closers     []func()
}

// Close releases both trees.
func (c *Changeset) Close() {
	for _, release := range c.closers {
		release()
	}
}

// WrapError adds findings for an error from reading either tree: a damaged snapshot, or an unreadable entry of After.
func (c *Changeset) WrapError(ctx context.Context, err error) error {
	for _, stack := range c.stacks {
		err = stack.WrapCorruptionError(ctx, err, c.findings)
	}
	if c.After.Root != nil {
		c.findings.AddErrorFindings(c.After.Root.Path, &err)
	}
	return err
}

// ListChanges returns the differences without their entries, sorted by path.
func (c *Changeset) ListChanges() (changes compare.Changes) {
	for _, difference := range c.Differences {
		changes = append(changes, difference.Change)
	}
	changes.Sort()
	return changes
}

// omitPaths deletes the differences at and below paths, which then count as unchanged.
func (c *Changeset) omitPaths(paths []string) {
	omitted := relpath.NewSet(paths...)
	c.omitIf(func(d compare.Difference) bool { return omitted.Covers(d.Path) })
}

// omitIf deletes the differences that isOmitted selects. It calls isOmitted once for each difference, in order.
func (c *Changeset) omitIf(isOmitted func(compare.Difference) bool) {
	kept := c.Differences[:0]
	for _, d := range c.Differences {
		if !isOmitted(d) {
			kept = append(kept, d)
		}
	}
	c.Differences = kept
}
