package audit

import (
	"cmp"
	"context"
	"errors"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/git/checkout"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/internal/suitetask"
)

const gitmodulesName = ".gitmodules"

// Index audits every entry in the index of the repository that contains dir, by default under the Repo preset.
// It does not apply RepoPolicyName; [StagedPolicy] reads that file.
func Index(ctx context.Context, dir string, options Options) (Report, error) {
	return runGit(dir, options, func(a *gitAuditor) error { return a.checkTree(ctx, "") })
}

// Commit audits a revision of the repository that contains dir, by default under the Repo preset.
// It does not apply RepoPolicyName.
func Commit(ctx context.Context, dir, revision string, options Options) (Report, error) {
	if revision == "" {
		return Report{}, usage.Errorf("the revision must not be empty")
	}
	return runGit(dir, options, func(a *gitAuditor) error { return a.checkTree(ctx, revision) })
}

// gitAuditor is the state of one audit of git.
type gitAuditor struct {
	*auditor
	repo git.Repo
	// overrides is Options.Policy, and policy is the effective policy, from which checker was compiled.
	overrides, policy Policy
}

// runGit calls audit for the repository that contains dir, and adds git's warnings to its findings.
func runGit(dir string, options Options, audit func(*gitAuditor) error) (Report, error) {
	return runAudit(options, rules.ForRecords, func(a *auditor) error {
		repo := git.Repo{Dir: dir, Fetch: options.Fetch, Warnings: new(git.Warnings)}
		err := audit(&gitAuditor{auditor: a, repo: repo, overrides: options.Policy, policy: options.Policy})
		a.findings.AddGitWarnings(repo.Warnings.Lines())
		return err
	})
}

// checkTree checks every entry of revision, or of the index if revision is "".
func (a *gitAuditor) checkTree(ctx context.Context, revision string) error {
	gitSource := &git.Source{Repo: a.repo, Revision: revision}
	root, err := a.checkSource(ctx, gitSource)
	a.addConflictWarnings(gitSource.Unmerged)
	a.addMissingBlobErrors(gitSource.MissingPaths, err)
	if err != nil {
		return err
	}
	notChecked := &a.report.NotChecked
	notChecked.Submodules = listGitlinks(root)
	if notChecked.LFSFiles, err = a.listLFSFiles(ctx, root); err != nil {
		return err
	}
	policyFile, policyErr := a.lookupRootFile(ctx, root, revision, RepoPolicyName)
	gitmodules, gitmodulesErr := a.lookupRootFile(ctx, root, revision, gitmodulesName)
	if err := cmp.Or(policyErr, gitmodulesErr); err != nil {
		return err
	}
	if policyFile != nil {
		notChecked.PolicyFile = RepoPolicyName
	}
	unlisted, err := a.findUnlistedGitlinks(ctx, gitmodules, notChecked.Submodules)
	*a.findings = append(*a.findings, unlisted...)
	return err
}

// lookupRootFile returns the child of root called name, even if the policy excludes it. root lists revision or the index.
func (a *gitAuditor) lookupRootFile(ctx context.Context, root *model.Entry, revision, name string) (*model.Entry, error) {
	if !a.checker.ScanLimits().Exclude.MatchPath(name, false) {
		return root.FindChild(name), nil
	} else if revision != "" {
		return a.repo.LookupEntry(ctx, revision, name)
	}
	index, err := a.repo.ReadIndexPath(ctx, name)
	if err != nil {
		return nil, err
	}
	return index.Root.FindChild(name), nil
}

// checkSuite applies the suite rules to the tasks that change affects, unless suitePath is "".
func (a *gitAuditor) checkSuite(ctx context.Context, suitePath string, change suitetask.Change) error {
	if suitePath == "" {
		return nil
	}
	change.Repo, change.SuitePath, change.Policy = a.repo, suitePath, a.policy
	findings, err := suitetask.CheckChange(ctx, change)
	*a.findings = append(*a.findings, findings...)
	return err
}

func listGitlinks(root *model.Entry) (paths []string) {
	for at := range root.All() {
		if git.IsGitlink(at.Entry) {
			paths = append(paths, at.Path())
		}
	}
	return paths
}

// listLFSFiles returns the paths of root's LFS pointers, among the files whose sizes were read.
func (a *gitAuditor) listLFSFiles(ctx context.Context, root *model.Entry) ([]string, error) {
	paths, err := checkout.ListLFSFiles(ctx, a.repo, root)
	if errors.Is(err, git.ErrNotFetched) {
		a.findings.Add(rules.Unchecked, rules.Warn, "",
			"a .gitattributes file is missing from this partial clone, so Git LFS pointers were not identified",
			"add --fetch to download it")
		return nil, nil
	}
	return paths, err
}

// findUnlistedGitlinks returns a git-incomplete finding for each of paths that requires an entry in gitmodules but has none.
func (a *gitAuditor) findUnlistedGitlinks(ctx context.Context, gitmodules *model.Entry, paths []string,
) (findings rules.Findings, err error) {
	if len(paths) == 0 || !a.checker.MayRequireGitmodules() {
		return nil, nil
	}
	layout, err := a.repo.ReadSubmoduleLayout(ctx, gitmodules)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if layout.GitDirs[path] == nil && a.checker.RequiresGitmodules(path) {
			findings.Add(rules.GitIncomplete, a.checker.GetLevel(rules.GitIncomplete, path), path,
				"is a gitlink that "+gitmodulesName+" does not list, so every clone has an empty directory there",
				"run git rm --cached on it; then delete its .git and add its files, or run git submodule add")
		}
	}
	return findings, nil
}

func (a *gitAuditor) addConflictWarnings(unmergedPaths []string) {
	for _, path := range unmergedPaths {
		a.findings.Add(rules.Unchecked, rules.Warn, path, "has an unresolved conflict, so only one side was checked",
			"resolve the conflict, and audit again")
	}
}

func (a *gitAuditor) addMissingBlobErrors(paths []string, err error) {
	if errors.Is(err, git.ErrNotFetched) { // A partial clone can omit every blob; that is not corruption.
		return
	}
	for _, path := range paths {
		a.findings.Add(rules.Unreadable, rules.Error, path, "its blob is missing from the repository",
			"check the repository with git fsck, and fetch or clone it again")
	}
}
