package changeset

import (
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// findEscapingHardlinks calls FindEscapingHardlinks on the added and changed files of After.
func (c *Changeset) findEscapingHardlinks(ctx context.Context) (rules.Findings, error) {
	// No hard link crosses a mount, and an overlay can show one file under two inode numbers.
	if c.After.Root == nil || c.isOverlay {
		return nil, nil
	}
	return FindEscapingHardlinks(ctx, c.After.Root, c.BuildChangesLayer().Tree)
}

// FindEscapingHardlinks returns an error finding for each file of tree, a scanned part of root, that has a hard link
// outside root. A run can link to a file that it cannot read, so that file must not be copied.
func FindEscapingHardlinks(ctx context.Context, root *disk.Root, tree *model.Entry) (escaping rules.Findings, err error) {
	candidates := map[string]model.Stamp{}
	for cursor := range tree.All() {
		if cursor.Kind == model.File && cursor.Stamp.Links > 1 {
			candidates[cursor.Path()] = cursor.Stamp
		}
	}
	if len(candidates) == 0 {
		return nil, nil
	}
	checker, err := rules.Compile(rules.Policy{MaxEntries: new(rules.NoLimit)}, rules.ForPrepare)
	if err != nil {
		return nil, err
	}
	// The other links may be at omitted paths. A link that cannot be listed counts as outside root.
	listed, _ := root.Scan(ctx, disk.Scan{MaxEntries: model.DefaultMaxEntries})
	if listed == nil || listed.Limit != nil {
		listed = &model.Tree{Root: tree}
	}
	for path, stamp := range candidates {
		if current := listed.Root.Lookup(path); current == nil || current.Stamp != stamp {
			return nil, root.WrapError("check", path, model.ErrChanged)
		}
	}
	found, err := checker.Check(ctx, listed)
	for _, f := range found {
		if _, isCandidate := candidates[f.Path]; isCandidate && f.Rule == rules.HardlinkEscapes {
			escaping.Add(f.Rule, rules.Error, f.Path, f.Message, "replace it with a copy, or omit it with --exclude")
		}
	}
	return escaping, err
}
