package overlay

import (
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// subtractTree returns the layer that turns the directory below, at path, into above: the entries that differ, and
// a Device for each whiteout. Merging shares unchanged entries, so an equal pointer means equal content.
// isReusable, if set, must also accept an entry of below for it to be omitted.
func subtractTree(path string, below, above *model.Entry, isReusable func(string, *model.Entry) bool) *model.Entry {
	if below == nil {
		return above
	}
	var children []*model.Entry
	for before, after := range model.PairChildren(below, above) {
		if after == nil {
			children = append(children, &model.Entry{Name: before.Name, Kind: model.Device})
			continue
		} else if before == after && isReusable == nil {
			continue
		}
		childPath := relpath.Join(path, after.Name)
		isUnchanged := before == after && isReusable(childPath, after)
		if before.IsDir() && after.IsDir() {
			after = subtractTree(childPath, before, after, isReusable)
		}
		if !isUnchanged || len(after.Children()) > 0 {
			children = append(children, after)
		}
	}
	return above.WithChildren(children)
}

func listWhiteouts(tree *model.Entry) (paths []string) {
	for cursor := range tree.All() {
		if cursor.Kind == model.Device {
			paths = append(paths, cursor.Path())
		}
	}
	return paths
}

func removeWhiteouts(tree *model.Entry) (remaining *model.Entry, whiteoutCount int) {
	paths := listWhiteouts(tree)
	return tree.WithoutPaths(relpath.NewSet(paths...)), len(paths)
}
