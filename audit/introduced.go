package audit

import (
	"cmp"
	"context"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

// emptyVersion is the empty tree, with which a root commit is compared.
var emptyVersion = &version{tree: &model.Tree{Root: &model.Entry{Kind: model.Dir}}, includedRoot: &model.Entry{Kind: model.Dir}}

// comparison contains the findings of a version at the paths where it can differ from its parents.
type comparison struct {
	*rules.VersionFindings
	// sources contains, for each of Findings, the findings of the parents that have the same cause.
	sources [][]parentFinding
	// brokenPaths contains the symlinks that resolved in a parent but no longer resolve.
	brokenPaths map[string]bool
}

type parentFinding struct {
	parentIndex int
	finding     *rules.FindingWithCause
}

// compareVersions checks current and its parents, at the paths where they differ and at extraPaths.
// It fails if part of current was not checked; the comparison then contains partial findings, none marked as inherited.
func (v *versionSet) compareVersions(ctx context.Context, current *version, parents []*version, extraPaths []string,
) (comparison, error) {
	paths, roots := slices.Clone(extraPaths), []*model.Entry{current.includedRoot}
	comparedVersions := parents
	if len(parents) == 0 {
		comparedVersions = []*version{emptyVersion}
	}
	for _, parent := range comparedVersions {
		for _, change := range git.DiffTrees(parent.includedRoot, current.includedRoot) {
			paths = append(paths, change.Path)
		}
		roots = append(roots, parent.includedRoot)
	}
	filter := v.versionChecker.NewPathFilter(paths, roots)
	checkVersion := func(checked *version) (*rules.VersionFindings, error) {
		return v.versionChecker.CheckVersion(ctx, &model.Tree{Root: checked.includedRoot, Unsafe: checked.tree.Unsafe}, filter)
	}
	findings, err := checkVersion(current)
	result := comparison{findings, make([][]parentFinding, len(findings.Findings)), map[string]bool{}}
	if err != nil || len(findings.Findings) == 0 {
		return result, err
	}
	for parentIndex, parent := range parents {
		// If a parent exceeds a limit, fewer findings are inherited, but a commit can still reduce the tree to that limit.
		parentFindings, _ := checkVersion(parent)
		for index, sourceIndex := range findings.FindInherited(parentFindings) {
			result.sources[index] = append(result.sources[index], parentFinding{parentIndex, &parentFindings.Findings[sourceIndex]})
		}
		for _, path := range findings.FindBrokenLinks(parentFindings) {
			result.brokenPaths[path] = true
		}
	}
	return result, ctx.Err()
}

// isIntroduced reports whether no parent has Findings[index].
func (c comparison) isIntroduced(index int) bool {
	finding := c.Findings[index]
	return len(c.sources[index]) == 0 && (finding.Rule != rules.SymlinkBroken || c.brokenPaths[finding.Path])
}

// listIntroducedFindings returns the findings that no parent has. It omits the warnings that a symlink-broken implies.
func (c comparison) listIntroducedFindings() (introduced rules.Findings) {
	isBroken := map[string]bool{}
	for index, finding := range c.Findings {
		if c.isIntroduced(index) {
			introduced = append(introduced, finding.Finding)
			isBroken[finding.Path] = isBroken[finding.Path] || finding.Rule == rules.SymlinkBroken
		}
	}
	return slices.DeleteFunc(introduced, func(finding Finding) bool {
		return isBroken[finding.Path] && finding.Severity == rules.Warn &&
			(finding.Rule == rules.SymlinkDangling || finding.Rule == rules.SymlinkLoop)
	})
}

// checkCommit returns the findings of current that none of parents has. changes is the diff from the first parent to current.
func (v *versionSet) checkCommit(ctx context.Context, current *version, parents []*version, changes []git.Change,
) (comparison, rules.Findings, error) {
	// The diff to another parent can be much larger, so that parent is compared only if it might have one of the findings.
	result, err := v.compareVersions(ctx, current, parents[:min(len(parents), 1)], nil)
	if err == nil && len(parents) > 1 && len(result.Findings) > 0 {
		result, err = v.compareVersions(ctx, current, parents, nil)
	}
	gitlinkFindings, gitlinkErr := v.findIntroducedGitlinks(ctx, current, parents, changes)
	return result, slices.Concat(result.listIntroducedFindings(), v.listDestroyedSymlinks(changes, parents), gitlinkFindings),
		cmp.Or(err, gitlinkErr)
}

// listDestroyedSymlinks reports the symlinks that changes destroy, unless a parent already has the same file.
func (v *versionSet) listDestroyedSymlinks(changes []git.Change, parents []*version) (findings rules.Findings) {
	for _, change := range changes {
		hasFile := func(parent *version) bool {
			entry := parent.tree.Root.Lookup(change.Path)
			return hasKind(entry, model.File) && entry.Sum == change.New.Sum
		}
		if v.destroysSymlink[change] && !slices.ContainsFunc(parents, hasFile) {
			findings.Add(rules.SymlinkDestroyed, v.checker.GetLevel(rules.SymlinkDestroyed, change.Path), change.Path,
				"was a symlink, and is now a file that contains its target, "+text.QuoteName(change.Old.Target()),
				"restore the symlink with git restore --staged --worktree -- "+text.QuoteShell(":(top,literal)"+change.Path))
		}
	}
	return findings
}

// findIntroducedGitlinks calls findUnlistedGitlinks for current, and returns the findings that no parent has at the same path.
func (v *versionSet) findIntroducedGitlinks(ctx context.Context, current *version, parents []*version,
	changes []git.Change,
) (rules.Findings, error) {
	canIntroduce := func(change git.Change) bool {
		return change.Path == gitmodulesName || git.IsGitlink(change.New) && !git.IsGitlink(change.Old)
	}
	if !v.checker.MayRequireGitmodules() || !slices.ContainsFunc(changes, canIntroduce) {
		return nil, nil
	}
	findings, err := v.findUnlistedGitlinks(ctx, current.tree.Root.FindChild(gitmodulesName), listGitlinks(current.includedRoot))
	for _, parent := range parents {
		if err != nil || len(findings) == 0 {
			break
		}
		var inherited rules.Findings
		inherited, err = v.findUnlistedGitlinks(ctx, parent.tree.Root.FindChild(gitmodulesName), listGitlinks(parent.includedRoot))
		findings = slices.DeleteFunc(findings, func(finding Finding) bool { return slices.Contains(inherited, finding) })
	}
	return findings, err
}
