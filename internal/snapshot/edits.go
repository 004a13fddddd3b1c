package snapshot

import (
	"cmp"
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// FindEdits lists the user's work that a deletion of root would lose: the entries missing from expected, and the files with
// other content. A cleared write bit is not evidence, since editors restore modes, so every file is read. hashes may be nil.
// A read-only file that became empty does not count as an edit: a power failure can truncate files.
func FindEdits(ctx context.Context, root *disk.Root, expected *manifest.Manifest, hashes *disk.HashCache) (compare.Changes, error) {
	job := scan.Job{Hash: expected.Algorithm, Expected: expected.Root, Jobs: root.Jobs}
	var findings rules.Findings
	actual, err := scan.Run(ctx, disk.Source{Root: root, Hashes: hashes}, job, &findings)
	if err := cmp.Or(err, findings.Err()); err != nil {
		return nil, err
	}
	var edits compare.Changes
	for difference := range (compare.Comparison{}).IterateDifferences(expected.Root, actual) {
		isFile := difference.After != nil && difference.After.Kind == model.File
		isReplaced := isFile && (difference.Kind == compare.Modified || difference.Kind == compare.Retyped)
		if difference.Kind == compare.Added || isReplaced && (difference.After.Size > 0 || difference.After.IsThawed()) {
			edits = append(edits, difference.Change)
		}
	}
	edits.Sort()
	return edits, nil
}
