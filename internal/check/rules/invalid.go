package rules

import (
	"context"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

// DropInvalidEntries is like Check, but removes each entry with an error from the tree, and reports that error as a warning.
// Removing an entry can make a symlink to it dangle or escape, so the remaining tree is checked again.
func (c *Checker) DropInvalidEntries(ctx context.Context, listed *model.Tree) (skipped Findings, err error) {
	for {
		found, err := c.Check(ctx, listed)
		invalid := map[string]bool{}
		for _, finding := range found {
			appliesToTree := finding.Path == "." ||
				slices.Contains([]Rule{TooManyFiles, TreeTooLarge, TooManyEntries}, finding.Rule)
			if err == nil && finding.Severity == Error && !appliesToTree {
				invalid[finding.Path] = true
				skipped.Add(finding.Rule, Warn, finding.Path, finding.Message+"; it was skipped", finding.Hint)
			}
		}
		if len(invalid) == 0 {
			return append(skipped, found...), err
		}
		listed.Root.PruneEntries(func(path string, _ *model.Entry) bool { return invalid[path] })
	}
}
