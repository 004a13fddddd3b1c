package suitetask

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// base is the stack that the key "on" names. It is reference-counted: opened by its first task and closed by its last task.
type base struct {
	digest    manifest.Digest
	userCount atomic.Int64

	once sync.Once
	// stack is nil in an audit, which has no store.
	stack      *snapshot.Stack
	pathsBySum map[model.Sum][]string
	findings   rules.Findings
	err        error
}

func (b *base) open(ctx context.Context, store snapshot.Store, task Task) (rules.Findings, error) {
	b.once.Do(func() {
		if b.stack, b.err = store.OpenStack(ctx, b.digest, &b.findings); b.err != nil {
			if errors.Is(b.err, fs.ErrNotExist) {
				b.err = task.Table.WrapError("on", fmt.Errorf("%q: %w", task.Table.On, b.err))
			}
			return
		}
		b.pathsBySum = map[model.Sum][]string{}
		for cursor := range b.stack.Tree.All() {
			if cursor.Kind == model.File && cursor.Size > 0 {
				b.pathsBySum[cursor.Sum] = append(b.pathsBySum[cursor.Sum], cursor.Path())
			}
		}
	})
	return b.findings, b.err
}

// release decrements the reference count, and closes the stack when the count reaches 0.
func (b *base) release() {
	if b.userCount.Add(-1) == 0 {
		b.close()
	}
}

func (b *base) close() {
	if b.stack != nil {
		b.stack.Close()
	}
	b.stack, b.pathsBySum = nil, nil
}

// findCommitTree returns the merged tree of the stack's layers that contain a commit, or nil if there is none.
// That commit must be commitID.
func (b *base) findCommitTree(task Task, commitID string) (commitTree *model.Entry, err error) {
	for _, layer := range b.stack.Layers {
		label, found := layer.Layout.Task.Labels[taskfile.CommitLabel]
		if found && label != commitID {
			return nil, task.Table.WrapError("on", fmt.Errorf("%q contains the commit %.100s, but rev is %s", task.Table.On, label, commitID))
		} else if found {
			commitTree = model.Merge(commitTree, layer.Layout.Tree)
		}
	}
	return commitTree, nil
}

// checkPrebuiltSnapshot verifies that the stack can be the task's own snapshot: that it has the task's labels, and that
// commitTree has exactly the files of expected, which is the hashed tree of rev.
func (b *base) checkPrebuiltSnapshot(task Task, commitTree, expected *model.Entry) error {
	table := task.Table
	for key, value := range table.Labels {
		if actual, found := b.stack.Tasks().FindLabel(key); !found || actual != value {
			return table.WrapError("labels", fmt.Errorf(
				"the prebuilt snapshot %q lacks the label %s=%q; capture it again with --label", table.On, key, value))
		}
	}
	for _, pair := range [][2]*model.Entry{{expected, commitTree}, {commitTree, expected}} {
		for cursor := range pair[0].All() {
			if !cursor.IsDir() && !isSameLeaf(cursor.Entry, pair[1].Lookup(cursor.Path())) {
				return table.WrapError("on", fmt.Errorf("the commit in the prebuilt snapshot %q differs from rev at %q; "+
					"capture it from this task's repo, with its exclude and ignore patterns", table.On, cursor.Path()))
			}
		}
	}
	return nil
}

// isSameLeaf compares a hashed file or a symlink with other, which may be nil.
func isSameLeaf(entry, other *model.Entry) bool {
	return other != nil && entry.Kind == other.Kind && entry.Target() == other.Target() &&
		(entry.Kind != model.File || entry.Sum == other.Sum && entry.IsExecutable() == other.IsExecutable())
}
