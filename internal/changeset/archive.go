package changeset

import (
	"context"
	"fmt"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// maxArchiveGrowth limits the bytes by which an archive's content may exceed the other tree, since all of it is spooled.
const maxArchiveGrowth = 64 << 30

// readArchive lists and spools an archive. It applies only the limits on totals, and reports unsafe members as errors.
func (b *builder) readArchive(ctx context.Context, own *operand) (Side, error) {
	checker, err := b.compileArchiveLimits()
	if err != nil {
		return Side{}, err
	}
	job := scan.Job{Checker: checker, Jobs: b.options.Jobs, Check: func(listed *model.Tree) (rules.Findings, error) {
		if listed.StoppedEarly {
			return rules.Findings{newSizeFinding(rules.Error,
				"the archive's content exceeds the limit of "+text.FormatSize(checker.ScanLimits().MaxTotalSize),
				"omit them from the archive or, for a patch or a capture, raise --max-total-size",
				listFilesBySize(listed.Root))}, rules.ErrViolation
		}
		b.patterns.pruneTree(listed.Root)
		return checkListing(ctx, checker, listed)
	}}
	tree, err := scan.Run(ctx, own.Archive, job, b.findings)
	if err != nil {
		return Side{}, err
	}
	if tree.FindChild(state.MountPointMarker) != nil && len(tree.Children()) == 1 {
		return Side{}, fmt.Errorf("the archive contains only an overlay's mount point: %w", state.ErrNotMounted)
	}
	b.checkArchiveContent(own, tree)
	return Side{Tree: tree, Files: own.Archive}, b.findings.Err()
}

// checkListing applies the limits of checker, and returns an error finding for each record of listed.Unsafe.
func checkListing(ctx context.Context, checker *rules.Checker, listed *model.Tree) (rules.Findings, error) {
	found, err := checker.Check(ctx, listed)
	for _, record := range listed.Unsafe {
		found.Add(rules.ArchiveUnsafePath, rules.Error, record.Name, record.Reason,
			"do not extract it; rebuild it without this entry")
	}
	return found, err
}

func (b *builder) compileArchiveLimits() (*rules.Checker, error) {
	maxTotalSize := int64(maxArchiveGrowth)
	for _, side := range []Side{b.Before, b.After} {
		if side.Tree != nil {
			for _, file := range side.Tree.ListByKind(model.File) {
				maxTotalSize = model.AddSizes(maxTotalSize, file.Size)
			}
		}
	}
	if limit := b.options.Limits.MaxTotalSize; limit != int64(rules.DefaultMaxTotalSize) {
		maxTotalSize = max(maxTotalSize, limit)
	}
	return rules.Compile(rules.Policy{
		MaxEntries:   new(rules.Limit(max(model.DefaultMaxRecords, b.options.Limits.MaxEntries))),
		MaxTotalSize: new(rules.Limit(maxTotalSize)),
	}, rules.ForDiff)
}

// checkArchiveContent adds a finding if the archive's entries indicate that it is not the intended tree.
// For a patch or a layer, a finding that implies mass removals is an error.
func (b *builder) checkArchiveContent(own *operand, tree *model.Entry) {
	level := rules.Warn
	if b.options.Purpose != ForListing && own == &b.after {
		level = rules.Error
	}
	if own.Archive.IsEmpty() {
		b.findings.Add(rules.InputSuspicious, level, "", "the archive is empty, so every path would count as changed",
			"check the command that wrote the archive")
		return
	}
	for _, warning := range own.Archive.Warnings {
		b.findings.Add(rules.InputSuspicious, rules.Warn, warning.Path, warning.Message, warning.Hint)
	}
	if tree.FindChild(taskfile.Name) != nil {
		b.findings.Add(rules.TaskFile, level, taskfile.Name,
			"is a task file, so the archive is probably a packed snapshot, whose layout differs from that of a workspace",
			"write the archive with pack --workspace or, if a run added this file, pass --exclude ./"+taskfile.Name)
	}
	if own == &b.after && len(b.options.Only) == 0 && isWrappedInDirectory(b.Before.Tree, tree) {
		b.findings.Add(rules.InputSuspicious, rules.Warn, tree.Children()[0].Name,
			"is the archive's only top-level entry and is missing from the other tree, so every path counts as changed",
			"if it is the tree's root, increase --strip-components by 1")
	}
}

func isWrappedInDirectory(before, after *model.Entry) bool {
	children := after.Children()
	return len(children) == 1 && children[0].IsDir() && len(before.Children()) > 0 && before.FindChild(children[0].Name) == nil
}
