package changeset

import (
	"fmt"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
)

// checkUnrecordedMounts reports a tree that has no usable workspace record and is probably the result of stage --mounts.
// Its empty mount points would otherwise count as the removal of every dependency.
func (b *builder) checkUnrecordedMounts() error {
	if b.options.Mounts || b.options.Gitignore || len(b.Targets) == 0 || len(b.after.record.Layers) > 0 {
		return nil
	}
	isEmpty := func(entry *model.Entry) bool { return len(entry.Children()) == 0 && entry.Size == 0 }
	for _, target := range b.Targets {
		before, after := b.Before.Tree.Lookup(target), b.After.Tree.Lookup(target)
		if before == nil || after == nil || isEmpty(before) || !isEmpty(after) || after.Incomplete {
			continue
		}
		if b.after.isDirectory() && b.after.workspace.HasForeignRecord {
			return fmt.Errorf("the dependency %s is empty, and the record of %s, which specifies whether it is a mount point, "+
				"belongs to another user; run the command as that user, or add --mounts", target, b.after.Path)
		}
		b.findings.Add(rules.InputSuspicious, rules.Warn, target, "is an empty dependency, so its content counts as removed",
			"if the tree came from stage --mounts, add --mounts")
	}
	return nil
}
