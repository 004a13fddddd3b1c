package suitetask

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/capture"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

// repository contains the state that the tasks of one "repo" share. The first task that needs it queries git.
type repository struct {
	revisions []string

	once       sync.Once
	prefix     string
	isCommitID map[string]bool
	err        error
}

func (r *repository) load(ctx context.Context, repo git.Repo) error {
	r.once.Do(func() {
		if r.prefix, r.err = repo.FindPrefix(ctx); r.err == nil {
			// After an error, ResolveCommit reports the cause for the task that it affects.
			r.isCommitID, _ = repo.FindCommitIDs(ctx, r.revisions)
		}
	})
	return r.err
}

// listCommit lists the revision that key specifies. If git cannot resolve it, the error names the key's line.
func (t *taskBuilder) listCommit(ctx context.Context, key, revision string) (*capture.Tree, error) {
	repo := git.Repo{Dir: t.task.Table.Repo, Fetch: t.Fetch, Warnings: new(git.Warnings)}
	if !filepath.IsAbs(repo.Dir) {
		repo.Dir = filepath.Join(t.suite.location.Dir, repo.Dir)
	}
	shared := t.repositories[t.task.Table.Repo]
	err := shared.load(ctx, repo)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, err
	} else if err != nil {
		return nil, t.task.Table.WrapError("repo", err)
	}
	subtree := git.Subtree{CommitID: revision, Prefix: shared.prefix}
	if !shared.isCommitID[revision] {
		if subtree.CommitID, err = repo.ResolveCommit(ctx, revision); err != nil {
			return nil, t.task.Table.WrapError(key, err)
		}
	}
	t.findings.AddGitWarnings(repo.Warnings.Lines())
	return t.listTree(ctx, capture.Commit{Dir: repo.Dir, Fetch: t.Fetch, Resolved: subtree})
}

func (t *taskBuilder) buildCommit(ctx context.Context) (err error) {
	table := t.task.Table
	before, err := t.listCommit(ctx, "rev", table.Revision)
	if err != nil {
		return err
	}
	defer before.Close()
	trees := []*capture.Tree{before}
	var after *capture.Tree
	if table.HasSolution() {
		if after, err = t.listCommit(ctx, "solution-rev", table.SolutionRevision); err != nil {
			return err
		}
		defer after.Close()
		if trees = append(trees, after); after.CommitID == before.CommitID {
			return table.WrapError("solution-rev", fmt.Errorf("solution-rev and rev are the same commit, %s", after.CommitID))
		}
	}
	if err := t.checkPatterns(ctx, t.task, trees); err != nil {
		return err
	}
	digest, layer, err := t.captureRevision(ctx, before)
	if after == nil || err != nil && !errors.Is(err, rules.ErrViolation) {
		return err
	}
	if err := t.checkCommitLeaks(ctx, before, after, layer); err != nil {
		return err
	}
	if err == nil {
		// With the label, a file that the fix commits counts as tracked even if a .gitignore matches it.
		labels := map[string]string{taskfile.CommitLabel: after.CommitID}
		changes := capture.TreeChanges{Before: before, After: after, Skip: table.ListReplacePatterns().GetSkipFilter()}
		err = t.captureSolution(ctx, changes, digest, labels)
	}
	return t.captureTests(ctx, after, nil, err)
}

// captureRevision captures NAME of a commit task. layer is the tree applied to the base, or nil if the base is prebuilt.
func (t *taskBuilder) captureRevision(ctx context.Context, tree *capture.Tree) (digest manifest.Digest, layer *model.Entry, err error) {
	if t.base != nil {
		if commitTree, err := t.base.findCommitTree(t.task, tree.CommitID); err != nil {
			return digest, nil, err
		} else if commitTree != nil {
			return t.getBaseDigest(), nil, t.addPrebuiltSnapshot(ctx, tree, commitTree)
		}
	}
	digest, err = t.captureVisibleTree(ctx, tree)
	return digest, tree.Root, err
}

// addPrebuiltSnapshot records the base as the snapshot NAME, if commitTree equals the task's tree.
func (t *taskBuilder) addPrebuiltSnapshot(ctx context.Context, tree *capture.Tree, commitTree *model.Entry) error {
	expected, err := t.Session.HashTree(ctx, tree, t.request.Hash)
	if err != nil {
		return err
	}
	if err := t.base.checkPrebuiltSnapshot(t.task, commitTree, expected); err != nil {
		return err
	}
	last := t.base.stack.Last()
	t.addSnapshot(ctx, "", &capture.Result{Path: last.Path, Digest: last.Digest, Manifest: last.Manifest, Layout: last.Layout})
	return nil
}
