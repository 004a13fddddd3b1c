package changeset

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// builder contains the state that is needed only while a Changeset is computed.
type builder struct {
	*Changeset
	before, after operand
	patterns      *patternFilter
	// ignoreFilter is set once Before is known.
	ignoreFilter *ignoreFilter
	// layerTrees contains the layers of Before, if it is a snapshot or a commit.
	layerTrees []snapshot.LayerTrees
	// nameFilter limits the scan of an overlay to the names that its upper directory contains.
	nameFilter map[string][]string
	// stack is the stack of Before. It is nil if Before is partial or is not a snapshot.
	stack *snapshot.Stack
}

// Open compares two trees. A snapshot is compared as stage would apply it, on its bases.
// Open and the methods of the result append to findings.
func Open(ctx context.Context, before, after Operand, options Options, findings *rules.Findings) (*Changeset, error) {
	b := &builder{
		Changeset: &Changeset{options: options, findings: findings},
		before:    operand{Operand: before}, after: operand{Operand: after},
	}
	for _, step := range []func(context.Context) error{b.openOperands, b.readTrees, b.checkPatterns, b.findDifferences} {
		if err := step(ctx); err != nil {
			defer b.Close()
			return nil, b.WrapError(ctx, err)
		}
	}
	return b.Changeset, nil
}

func (b *builder) openOperands(ctx context.Context) error {
	if err := disk.CheckPlatform(); err != nil {
		return err
	}
	var afterErr error
	var opening sync.WaitGroup
	opening.Go(func() { afterErr = b.after.open(ctx, b.options) })
	err := b.before.open(ctx, b.options)
	opening.Wait()
	b.closers = slices.Concat(b.before.closers, b.after.closers)
	if err != nil {
		return err
	}
	if afterErr != nil {
		if _, statErr := os.Lstat(b.after.Path); statErr == nil { // A run may have removed its read permission.
			b.findings.AddErrorFindings(b.after.Path, &afterErr)
		}
		return afterErr
	}
	b.isOverlay = b.after.record.Overlay != nil
	b.options.Mounts = b.options.Mounts || b.before.record.Mounts || b.after.record.Mounts
	b.patterns = newPatternFilter(b.options)
	b.patterns.skipsRepository = b.options.Purpose == ForPatch || b.options.Gitignore ||
		b.before.record.GitInit || b.after.record.GitInit
	b.skip = b.patterns.skipEntry
	return b.validateOptions()
}

func (b *builder) validateOptions() error {
	switch options := b.options; {
	case options.StripComponents < 0:
		return usage.Errorf("--strip-components must not be negative, got %d", options.StripComponents)
	case options.StripComponents > 0 && b.before.Archive == nil && b.after.Archive == nil:
		return usage.Errorf("--strip-components requires an archive, but neither %s nor %s is one", b.before.Path, b.after.Path)
	}
	return nil
}

func (b *builder) findDifferences(ctx context.Context) error {
	retained := b.compareTrees()
	untracked, err := b.ignoreFilter.omitUntrackedChanges()
	if err != nil {
		return err
	}
	b.ReadErr = b.ignoreFilter.filterReadError(b.ReadErr)
	if b.options.Purpose != ForListing {
		if err := cmp.Or(b.ReadErr, b.findings.Err()); err != nil {
			return err
		}
		if err := b.prepareApplicableChanges(ctx, slices.Concat(retained, untracked)); err != nil {
			return err
		}
	}
	return b.ignoreFilter.reportOmissions()
}

// prepareApplicableChanges prepares the differences for a patch or a layer, which must leave the retained paths unchanged.
func (b *builder) prepareApplicableChanges(ctx context.Context, retained []string) error {
	if b.options.PreserveMtime && b.stack != nil {
		resolution := time.Nanosecond
		if b.after.Archive != nil {
			resolution = time.Second
		}
		if err := b.addMtimeDifferences(ctx, b.stack, resolution); err != nil {
			return err
		}
	}
	*b.findings = append(*b.findings, b.retainParents(retained)...)
	if b.options.Purpose == ForLayer {
		b.omitTaskFile()
	}
	return b.omitLinksOverExcludes()
}

// omitTaskFile prevents a run from writing the task file of its own layer.
func (b *builder) omitTaskFile() {
	if b.After.Tree.FindChild(taskfile.Name) != nil && b.isSelected(taskfile.Name, false) {
		b.omitPaths([]string{taskfile.Name})
		b.findings.Add(rules.ChangeOmitted, rules.Warn, taskfile.Name,
			"is omitted from the layer, since the layer's own task file has that name", "rename it, if it is needed")
	}
}
