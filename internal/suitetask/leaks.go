package suitetask

import (
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/capture"
	"github.com/snapfreeze/snapfreeze/policy"
)

// solutionContent maps the hash of each non-empty solution file to its first path.
type solutionContent map[model.Sum]string

// hashSolution hashes the non-empty files of solution, a subset of tree, and also returns their sizes.
func (t *taskBuilder) hashSolution(ctx context.Context, tree *capture.Tree, solution *model.Entry,
) (content solutionContent, sizes map[int64]bool, err error) {
	hashed, err := t.hashFiles(ctx, tree, solution, func(cursor *model.Cursor) bool { return cursor.Size > 0 })
	if err != nil {
		return nil, nil, err
	}
	content, sizes = solutionContent{}, map[int64]bool{}
	for cursor := range hashed.All() {
		if cursor.Kind == model.File && content[cursor.Sum] == "" {
			content[cursor.Sum], sizes[cursor.Size] = cursor.Path(), true
		}
	}
	return content, sizes, nil
}

// hashFiles returns the selected files of root, a subset of tree, with their hashes.
func (t *taskBuilder) hashFiles(ctx context.Context, tree *capture.Tree, root *model.Entry, isSelected func(*model.Cursor) bool,
) (*model.Entry, error) {
	return t.Session.HashTree(ctx, tree.WithRoot(selectFiles(root, isSelected)), t.request.Hash)
}

// checkDirectoryLeaks applies solution-leak to a directory task. It reads only the files that have a solution file's size.
func (t *taskBuilder) checkDirectoryLeaks(ctx context.Context, tree *capture.Tree, parts partition) error {
	content, sizes, err := t.hashSolution(ctx, tree, parts.solution)
	if err != nil {
		return err
	}
	candidates, err := t.hashFiles(ctx, tree, parts.visible, func(cursor *model.Cursor) bool { return sizes[cursor.Size] })
	if err != nil {
		return err
	}
	for cursor := range candidates.All() {
		if solutionPath := content[cursor.Sum]; cursor.Kind == model.File && solutionPath != "" {
			t.addFinding(policy.SolutionLeak, cursor.Path(), describeLeak(solutionPath),
				"delete it, restore its stub or add it to solution; if it does not reveal the solution, waive it with [[allow]]")
		}
	}
	t.checkBaseLeaks(content, parts.visible)
	return nil
}

// checkCommitLeaks applies solution-leak to a commit task. Only its base can leak, since the content of rev is exempt.
// layer is the tree that NAME applies to the base, and is nil for a prebuilt task.
func (t *taskBuilder) checkCommitLeaks(ctx context.Context, before, after *capture.Tree, layer *model.Entry) error {
	if t.base == nil {
		return nil
	}
	changed := selectFiles(filterTree(after.Root, t.task.Table.ListReplacePatterns(), false), func(cursor *model.Cursor) bool {
		previous := before.Root.Lookup(cursor.Path())
		return previous == nil || previous.Kind != model.File || previous.Sum != cursor.Sum
	})
	content, sizes, err := t.hashSolution(ctx, after, changed)
	if err != nil {
		return err
	}
	candidates, err := t.hashFiles(ctx, before, before.Root, func(cursor *model.Cursor) bool { return sizes[cursor.Size] })
	if err != nil {
		return err
	}
	for _, file := range candidates.ListByKind(model.File) {
		delete(content, file.Sum)
	}
	t.checkBaseLeaks(content, layer)
	return nil
}

// checkBaseLeaks reports each file of the base that has solution content and that layer does not replace.
func (t *taskBuilder) checkBaseLeaks(content solutionContent, layer *model.Entry) {
	if t.base == nil || t.base.stack == nil {
		return
	}
	merged := model.Merge(t.base.stack.Tree, layer)
	for sum, solutionPath := range content {
		for _, path := range t.base.pathsBySum[sum] {
			if merged.Lookup(path) == t.base.stack.Tree.Lookup(path) {
				t.addFinding(policy.SolutionLeak, path, describeLeak(solutionPath),
					"capture the base "+text.QuoteName(t.task.Table.On)+" again without it; "+
						"if it does not reveal the solution, waive it with [[allow]]")
			}
		}
	}
}

func describeLeak(solutionPath string) string {
	return "is visible to a run, and has the content of the solution file " + text.QuoteName(solutionPath)
}
