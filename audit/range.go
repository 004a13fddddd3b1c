package audit

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/internal/suitetask"
)

// checkRange adds the findings that commits introduce, under the policy file of policyCommit, which may be "" for none.
func (a *gitAuditor) checkRange(ctx context.Context, commits git.Range, policyCommit string) (err error) {
	var repoPolicy Policy
	if policyCommit != "" {
		if repoPolicy, err = a.readBasePolicy(ctx, policyCommit, commits); err != nil {
			return err
		}
	}
	if err := a.applyRepoPolicy(repoPolicy); err != nil || len(commits.Commits) == 0 {
		return err
	}
	diffs := planDiffs(commits)
	listed, err := a.readBaseAndDiffs(ctx, commits, diffs)
	if err != nil {
		return err
	}
	versions, err := a.loadVersions(ctx, listed, concatChanges(diffs))
	if err != nil {
		return err
	}
	history := newHistoryChecker(versions, commits)
	err = history.checkCommits(ctx, diffs)
	*a.findings = append(*a.findings, history.listFindings()...)
	if err != nil {
		return err
	}
	tipRoot := history.versionByID[commits.Tip].tree.Root
	changes := git.DiffTrees(listed.Root, tipRoot)
	if err := a.addUncheckedPaths(ctx, tipRoot, changes, versions); err != nil {
		return err
	}
	tipPolicy := repoPolicy
	if policyCommit == "" && tipRoot.FindChild(RepoPolicyName) != nil {
		a.report.NotChecked.PolicyFile = RepoPolicyName
	} else if policyCommit != "" && policyCommit != commits.Tip {
		if tipPolicy, err = a.checkPolicyChange(ctx, history, policyCommit, repoPolicy); err != nil {
			return err
		}
	}
	return a.checkRangeSuites(ctx, tipPolicy.With(a.overrides).Suite,
		suitetask.Change{Root: tipRoot, Changes: changes, WaiverCommit: cmp.Or(policyCommit, commits.Since)})
}

// checkRangeSuites checks the suite of the base's policy. If the range changes the key "suite" to tipSuitePath,
// it also checks every task of that suite, which every later audit depends on. The former suite file may then be absent.
func (a *gitAuditor) checkRangeSuites(ctx context.Context, tipSuitePath string, change suitetask.Change) error {
	basePath, tipPath := path.Clean(a.policy.Suite), path.Clean(tipSuitePath)
	if basePath == tipPath || change.Root.Lookup(basePath) != nil {
		if err := a.checkSuite(ctx, a.policy.Suite, change); err != nil || basePath == tipPath {
			return err
		}
	}
	isRenamed := slices.ContainsFunc(change.Changes, func(changed git.Change) bool {
		return changed.Path == basePath && git.IsSameObject(changed.Old, change.Root.Lookup(tipPath))
	})
	if isRenamed || a.policy.Suite == "" { // The file's waivers equal the base's, or affect no check of the base.
		change.WaiverCommit = ""
	}
	change.CheckAll = true
	return a.checkSuite(ctx, tipSuitePath, change)
}

// planDiffs returns the diffs that connect the first base to every other commit that the check needs:
// the bases, the commits of the range, and their parents. Each diff starts at the first base or at an earlier diff's target.
func planDiffs(commits git.Range) (diffs []git.Diff) {
	isReached, lastOutsideID := map[string]bool{}, ""
	// Commits outside the range are usually successive commits of the base branch, so a chain keeps their diffs small.
	addOutside := func(id string) {
		if !isReached[id] {
			if lastOutsideID != "" {
				diffs = append(diffs, git.Diff{From: lastOutsideID, To: id})
			}
			isReached[id], lastOutsideID = true, id
		}
	}
	for _, id := range commits.Bases {
		addOutside(id)
	}
	for _, commit := range commits.Commits {
		diff := git.Diff{To: commit.ID}
		for _, parent := range slices.Backward(commit.Parents) {
			addOutside(parent)
			diff.From = parent
		}
		diffs, isReached[commit.ID] = append(diffs, diff), true
	}
	return diffs
}

// readBaseAndDiffs lists the first base, or the empty tree if there is none, and concurrently reads the diffs.
func (a *gitAuditor) readBaseAndDiffs(ctx context.Context, commits git.Range, diffs []git.Diff) (*model.Tree, error) {
	if len(commits.Bases) == 0 {
		return emptyVersion.tree, a.repo.ReadDiffs(ctx, diffs)
	}
	var diffErr error
	var group sync.WaitGroup
	group.Go(func() { diffErr = a.repo.ReadDiffs(ctx, diffs) })
	limits := model.ScanLimits{MaxEntries: max(a.repo.MaxEntries, model.DefaultMaxRecords)}
	base, err := a.repo.ListTree(ctx, commits.Bases[0], limits)
	group.Wait()
	switch {
	case err != nil:
		return nil, err
	case base.Limit != nil:
		return nil, base.Limit
	}
	return base, diffErr
}

// addUncheckedPaths adds the submodules and LFS pointers among changes, which produce tipRoot.
func (a *gitAuditor) addUncheckedPaths(ctx context.Context, tipRoot *model.Entry, changes []git.Change, versions *versionSet,
) error {
	notChecked, isChanged := &a.report.NotChecked, map[string]bool{}
	for _, change := range changes {
		if change.New != nil && !versions.exclude.Covers(change.Path, change.New.IsDir()) {
			isChanged[change.Path] = true
			if git.IsGitlink(change.New) {
				notChecked.Submodules = append(notChecked.Submodules, change.Path)
			}
		}
	}
	lfsFiles, err := a.listLFSFiles(ctx, tipRoot)
	notChecked.LFSFiles = append(notChecked.LFSFiles,
		slices.DeleteFunc(lfsFiles, func(path string) bool { return !isChanged[path] })...)
	for _, paths := range []*[]string{&notChecked.Submodules, &notChecked.LFSFiles} { // The refs of a push can overlap.
		*paths = slices.Compact(slices.Sorted(slices.Values(*paths)))
	}
	return err
}

// checkPolicyChange returns the policy file that applies after the merge: basePolicy, unless the range changes it.
// It warns about a change, and fails if the new file is invalid, because every later audit would then fail.
func (a *gitAuditor) checkPolicyChange(ctx context.Context, history *historyChecker, policyCommit string,
	basePolicy Policy,
) (Policy, error) {
	entry := history.versionByID[history.Tip].tree.Root.FindChild(RepoPolicyName)
	if slices.ContainsFunc(history.Bases, func(id string) bool {
		return git.IsSameObject(entry, history.versionByID[id].tree.Root.FindChild(RepoPolicyName))
	}) {
		return basePolicy, nil
	}
	a.findings.Add(rules.PolicyChanged, rules.Warn, RepoPolicyName,
		"these commits change the policy, but are checked against the policy of "+git.AbbreviateID(policyCommit),
		"review that change; if the commits need it, merge it separately first")
	return readPolicy(ctx, a.repo, entry, formatPolicyName(history.Tip))
}
