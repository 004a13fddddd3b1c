package checkout

import (
	"bytes"
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

// ListLFSFiles returns the paths of root's files that have filter=lfs, and whose size is known and valid for an LFS pointer.
// It reads only .gitattributes files.
func ListLFSFiles(ctx context.Context, repo git.Repo, root *model.Entry) (paths []string, err error) {
	var attributeEntries []*model.Entry
	for at := range root.All() {
		if at.Kind == model.File && at.Name == attributesFileName {
			attributeEntries = append(attributeEntries, new(*at.Entry))
		}
	}
	attributeFiles, mentionsLFS := map[model.Sum]*attributeFile{}, false
	err = repo.ReadBlobs(ctx, attributeEntries, maxAttributesBytes, func(entry *model.Entry, content []byte) {
		attributeFiles[entry.Sum] = parseAttributeFile(ctx, string(content))
		mentionsLFS = mentionsLFS || bytes.Contains(content, []byte("filter=lfs"))
	})
	if err != nil || !mentionsLFS {
		return nil, err
	}
	var visitDirectory func(path string, dir *model.Entry, scope *attributeScope)
	visitDirectory = func(path string, dir *model.Entry, scope *attributeScope) {
		if file := findAttributeFile(dir); file != nil {
			scope = scope.addFile(path, attributeFiles[file.Sum])
		}
		for _, child := range dir.Children() {
			childPath := relpath.Join(path, child.Name)
			if child.IsDir() {
				visitDirectory(childPath, child, scope)
			} else if child.Kind == model.File && child.Size > 0 && child.Size < pointerSizeLimit &&
				scope.evaluateAttributes(childPath)["filter"] == "lfs" {
				paths = append(paths, childPath)
			}
		}
	}
	visitDirectory("", root, nil)
	return paths, nil
}
