package freeze

import (
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// treeListing is the result of the audit that precedes a freeze.
type treeListing struct {
	root *model.Entry
	// toDetach contains the files to replace with private copies first.
	toDetach map[*model.Entry]bool
}

// auditTree lists and checks the tree. A violation is added to findings, and is not yet an error.
func (f *freezer) auditTree(ctx context.Context, findings *rules.Findings) (*treeListing, error) {
	listing, err := f.listTree(ctx, findings)
	if listing == nil {
		return nil, err
	}
	// A tree with a previous manifest, or with a digest as its name, is compared with that manifest or digest later.
	if f.previous == nil && snapshot.ClassifyPath(ctx, f.root.Path).Kind != snapshot.KindStored {
		f.checker.CheckTaskFile(listing.root, findings)
	}
	f.result.Summary = listing.root.Summarize()
	if err == nil {
		err = f.inheritWorldReadable(ctx, listing.root, findings)
	}
	return listing, err
}

// listTree lists and checks the tree, and deletes the temporary directories of a killed detachFiles.
// With an error, the listing is nil unless the entire tree was checked.
func (f *freezer) listTree(ctx context.Context, findings *rules.Findings) (*treeListing, error) {
	root, listing, job := f.root, &treeListing{toDetach: map[*model.Entry]bool{}}, scan.Job{Checker: f.checker}
	var stale tempDirs
	if !f.DryRun && !root.IsFrozen() {
		job.Skip = stale.skipAndRecordTempDir
	}
	var scanFindings rules.Findings
	var err error
	listing.root, err = scan.Run(ctx, disk.Source{Root: root}, job, &scanFindings)
	for _, finding := range scanFindings {
		if f.DetachHardlinks && finding.Rule == rules.HardlinkEscapes && listing.root != nil {
			listing.toDetach[listing.root.Lookup(finding.Path)] = true
		} else {
			*findings = append(*findings, finding)
		}
	}
	if listing.root == nil {
		return nil, err
	}
	if err == nil {
		err = stale.removeAll(ctx, root)
	}
	return listing, err
}
