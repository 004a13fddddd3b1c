package git

import (
	"bufio"
	"context"
	"errors"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

// ListRevision lists a commit or a tree, without sizes or symlink targets. It stops after limits.MaxEntries,
// because a few objects can describe billions of entries.
func (r Repo) ListRevision(ctx context.Context, revision string, limits model.ScanLimits) (*model.Tree, error) {
	id := revision
	if !isID(revision) {
		var err error
		if id, err = r.resolveRevision(ctx, revision, "^{}"); err != nil {
			return nil, err
		}
	}
	return r.ListTree(ctx, id, limits)
}

// ListTree is like ListRevision, but takes an object id. If paths is not empty, it lists only the entries at and below paths.
func (r Repo) ListTree(ctx context.Context, id string, limits model.ScanLimits, paths ...string) (*model.Tree, error) {
	var listed *model.Tree
	err := r.streamOutput(ctx, nil, func(output *bufio.Reader) (err error) {
		listed, err = parseTree(output, limits)
		return err
	}, append([]string{"ls-tree", "-r", "-t", "-z", "--full-tree", id}, paths...)...)
	if limit, ok := errors.AsType[*model.LimitError](err); ok {
		return limit.NewTruncatedTree(), nil
	}
	return listed, err
}

func parseTree(output *bufio.Reader, limits model.ScanLimits) (*model.Tree, error) {
	tree := treeBuilder{builder: model.NewBuilder()}
	budget := model.NewBudget(limits.MaxEntries)
	var recordCount, includedCount int64
	err := forEachRecord(output, func(record []byte) error {
		var object model.Entry
		fields, path, ok := splitListing(record)
		if !ok || !parseObject(&object, fields[0], fields[2]) {
			return newMalformedError(record)
		}
		if recordCount++; len(limits.Exclude) == 0 || !limits.Exclude.Covers(string(path), object.IsDir()) {
			includedCount++
			tree.addEntry(path, &object)
		}
		if limits.ExceedsEntryLimit(max(includedCount, tree.builder.GetEntryCount()), recordCount) {
			return model.NewEntryLimitError(limits.MaxEntries)
		}
		return tree.consumeBudget(budget, path)
	})
	return tree.buildTree(), err
}
