package audit

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/internal/suitetask"
)

// StagedOptions are the settings of Staged.
type StagedOptions struct {
	// Options.Policy overrides the index's RepoPolicyName.
	Options
	// IgnoreRepoPolicy skips reading RepoPolicyName.
	IgnoreRepoPolicy bool
	// WholeIndex reports every finding of the index, old or new, and sets the Report's Summary and NotChecked.
	WholeIndex bool
}

// Staged reports what committing the index would introduce: the findings that neither HEAD nor, in a merge,
// another parent has for the same cause.
func Staged(ctx context.Context, dir string, options StagedOptions) (Report, error) {
	return runGit(dir, options.Options, func(a *gitAuditor) error {
		if options.WholeIndex {
			return a.checkFullIndex(ctx, options.IgnoreRepoPolicy)
		}
		return a.checkStaged(ctx, options.IgnoreRepoPolicy)
	})
}

func (a *gitAuditor) checkFullIndex(ctx context.Context, ignoreRepoPolicy bool) error {
	index, err := a.loadIndexAndPolicy(ctx, ignoreRepoPolicy)
	if err == nil {
		err = a.checkTree(ctx, "")
	}
	if err != nil {
		return err
	}
	if !ignoreRepoPolicy {
		a.report.NotChecked.PolicyFile = ""
	}
	return a.checkSuite(ctx, a.policy.Suite, suitetask.Change{Root: index.Root, Changes: index.Changes, CheckAll: true})
}

func (a *gitAuditor) checkStaged(ctx context.Context, ignoreRepoPolicy bool) error {
	index, err := a.loadIndexAndPolicy(ctx, ignoreRepoPolicy)
	if err != nil {
		return err
	}
	a.addConflictWarnings(index.Unmerged)
	introduced, err := a.findStagedFindings(ctx, index, nil)
	// Most commits introduce no finding, so the search for additional parents is usually skipped.
	if err == nil && len(introduced) > 0 {
		var mergeDiffs []git.Diff
		if mergeDiffs, err = a.readMergeDiffs(ctx); err == nil && len(mergeDiffs) > 0 {
			introduced, err = a.findStagedFindings(ctx, index, mergeDiffs)
		}
	}
	*a.findings = append(*a.findings, introduced...)
	if err != nil {
		return err
	}
	change := suitetask.Change{Root: index.Root, Changes: index.Changes}
	position := slices.IndexFunc(index.Changes, func(change git.Change) bool { return change.Path == RepoPolicyName })
	if position >= 0 && !ignoreRepoPolicy {
		a.findings.Add(rules.PolicyChanged, rules.Warn, RepoPolicyName,
			"this commit changes the policy, and is checked against the new policy",
			"review that change; audit --git --policy "+RepoPolicyName+" applies it to every file")
		oldPolicy, err := readPolicy(ctx, a.repo, index.Changes[position].Old, RepoPolicyName)
		if err != nil && !errors.Is(err, fs.ErrInvalid) {
			return err
		}
		change.CheckAll = oldPolicy.With(a.overrides).Suite != a.policy.Suite
	}
	return a.checkSuite(ctx, a.policy.Suite, change)
}

// loadIndexAndPolicy reads the index and applies its policy file. Only that file can raise the limit on the index,
// so an index that exceeds the default limit is read again under the policy's limit.
func (a *gitAuditor) loadIndexAndPolicy(ctx context.Context, ignoreRepoPolicy bool) (git.Index, error) {
	index, err := a.repo.ReadIndex(ctx)
	_, exceedsLimit := errors.AsType[*model.LimitError](err)
	if exceedsLimit {
		index, err = a.repo.ReadIndexPath(ctx, RepoPolicyName)
	}
	var repoPolicy Policy
	if err == nil && !ignoreRepoPolicy {
		repoPolicy, err = readPolicy(ctx, a.repo, index.Root.FindChild(RepoPolicyName), RepoPolicyName)
	}
	if err == nil {
		err = a.applyRepoPolicy(repoPolicy)
	}
	if err == nil && exceedsLimit {
		return a.repo.ReadIndex(ctx)
	}
	return index, err
}

// readMergeDiffs returns the diffs from HEAD to each commit that is being merged into it.
func (a *gitAuditor) readMergeDiffs(ctx context.Context) (diffs []git.Diff, err error) {
	mergeHeads, err := a.repo.ReadMergeHeads(ctx)
	if err != nil || len(mergeHeads) == 0 {
		return nil, err
	}
	headID, err := a.repo.ResolveHead(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range mergeHeads {
		diffs = append(diffs, git.Diff{From: headID, To: id})
	}
	return diffs, a.repo.ReadDiffs(ctx, diffs)
}

// findStagedFindings returns the findings of index that neither HEAD nor the target of one of mergeDiffs has.
func (a *gitAuditor) findStagedFindings(ctx context.Context, index git.Index, mergeDiffs []git.Diff,
) (rules.Findings, error) {
	versions, err := a.loadVersions(ctx, index.Tree, slices.Concat(index.Changes, concatChanges(mergeDiffs)))
	if err != nil {
		return nil, err
	}
	head := versions.applyChanges(versions.listed, git.ReverseChanges(index.Changes))
	parents := []*version{head}
	for _, diff := range mergeDiffs {
		parents = append(parents, versions.applyChanges(head, diff.Changes))
	}
	_, introduced, err := versions.checkCommit(ctx, versions.listed, parents, index.Changes)
	return introduced, err
}

func concatChanges(diffs []git.Diff) (changes []git.Change) {
	for _, diff := range diffs {
		changes = append(changes, diff.Changes...)
	}
	return changes
}
