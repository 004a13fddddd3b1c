package changeset

import (
	"context"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/git/gitobject"
	"github.com/snapfreeze/snapfreeze/internal/git/patch"
)

// renameKey identifies the content of a file or a symlink and, if name is set, its base name.
type renameKey struct {
	sum          model.Sum
	target, name string
}

// findRenames pairs removed and added entries that have the same content, preferring those with the same base name.
// It reads at most the size of the removed content plus maxBytes, since a patch with more additions is refused.
func (c *Changeset) findRenames(ctx context.Context, maxBytes int64) (renames patch.Renames, err error) {
	var removed, added []compare.Difference
	removedCounts, addedCounts := map[int64]int{}, map[int64]int{}
	for _, d := range c.Differences {
		if d.Kind == compare.Removed && gitobject.IsBlob(d.Before) {
			removed = append(removed, d)
			removedCounts[getFileSize(d.Before)]++
			maxBytes = model.AddSizes(maxBytes, getFileSize(d.Before))
		}
	}
	var addedFiles, removedFiles []*model.Entry
	for _, d := range c.Differences {
		if d.Kind != compare.Added || !gitobject.IsBlob(d.After) {
			continue
		}
		if size := getFileSize(d.After); removedCounts[size] > 0 && size <= maxBytes {
			added, addedFiles, maxBytes = append(added, d), append(addedFiles, d.After), maxBytes-size
			addedCounts[size]++
		}
	}
	removed = slices.DeleteFunc(removed, func(d compare.Difference) bool { return addedCounts[getFileSize(d.Before)] == 0 })
	for _, d := range removed {
		removedFiles = append(removedFiles, d.Before)
	}
	if err := c.hashFiles(ctx, c.Before, removedFiles); err != nil {
		return renames, err
	}
	if err := c.hashFiles(ctx, c.After, addedFiles); err != nil {
		return renames, err
	}
	pairRenames(&renames, removed, added, true)
	pairRenames(&renames, removed, added, false)
	return renames, nil
}

// getFileSize returns the size of a file, and 0 for a symlink, whose size only some sources record.
func getFileSize(entry *model.Entry) int64 {
	if isFile(entry) {
		return entry.Size
	}
	return 0
}

// pairRenames adds to renames the pairs of removed and added, in order, that renames does not contain yet.
func pairRenames(renames *patch.Renames, removed, added []compare.Difference, requireSameName bool) {
	makeKey := func(entry *model.Entry) (key renameKey) {
		if key.target = entry.Target(); isFile(entry) {
			key.sum = entry.Sum
		}
		if requireSameName {
			key.name = entry.Name
		}
		return key
	}
	sources := map[renameKey][]compare.Difference{}
	for _, d := range removed {
		if key := makeKey(d.Before); !renames.Contains(d) {
			sources[key] = append(sources[key], d)
		}
	}
	for _, d := range added {
		if key := makeKey(d.After); len(sources[key]) > 0 && !renames.Contains(d) {
			renames.Add(sources[key][0], d.Path)
			sources[key] = sources[key][1:]
		}
	}
}
