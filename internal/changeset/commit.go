package changeset

import (
	"cmp"
	"context"
	"errors"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/git/checkout"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

// readCommit sets Before to the files that capture --rev would store.
func (b *builder) readCommit(ctx context.Context) error {
	repo := git.Repo{Dir: b.before.Path, Fetch: b.before.Fetch, Warnings: new(git.Warnings)}
	cache := checkout.NewCache(ctx, repo.Warnings)
	b.closers = append(b.closers, cache.Close, func() { b.findings.AddGitWarnings(repo.Warnings.Lines()) })
	subtree, err := repo.ResolveSubtree(ctx, b.before.Revision)
	if missing, ok := errors.AsType[*git.NotInCommitError](err); ok {
		return b.findings.AddViolation(rules.PathMissing, "", text.Sanitize(missing.Error()), "name a directory that the commit contains")
	} else if err != nil {
		return err
	}
	checker, err := rules.Compile(rules.Policy{MaxEntries: new(rules.Limit(model.DefaultMaxRecords))}, rules.ForDiff)
	if err != nil {
		return err
	}
	committed, err := repo.ListTree(ctx, subtree.CommitID, checker.ScanLimits())
	if err != nil {
		return err
	} else if committed.Limit != nil {
		return committed.Limit
	}
	b.patterns.recordTree("", committed.Root.Lookup(subtree.Prefix))
	listed, err := cache.List(ctx, checkout.Request{
		Repo: repo, Root: committed.Root, CommitID: subtree.CommitID, Prefix: subtree.Prefix,
		Limits: checker.ScanLimits(), Skip: b.patterns.skipUnlessGitignore, ShouldFill: func(string) bool { return true },
	})
	if err != nil {
		return err
	}
	for _, missing := range listed.Missing {
		b.findings.Add(rules.GitIncomplete, rules.Warn, missing.Path, missing.Message+", so the other tree's content counts as a change",
			cmp.Or(missing.FetchCommand, "omit it with --exclude"))
	}
	listed.Tree.Unsafe = append(listed.Tree.Unsafe, committed.Unsafe...)
	found, err := checkListing(ctx, checker, &listed.Tree)
	*b.findings = append(*b.findings, found...)
	task := taskfile.File{Task: taskfile.Task{Labels: map[string]string{taskfile.CommitLabel: subtree.CommitID}}}
	b.Before, b.commitID = Side{Tree: listed.Tree.Root, Files: cache}, subtree.CommitID
	b.layerTrees = []snapshot.LayerTrees{{Task: task, Own: b.Before.Tree, Merged: b.Before.Tree}}
	return cmp.Or(err, found.Err())
}
