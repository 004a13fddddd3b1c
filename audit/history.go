package audit

import (
	"context"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

// historyChecker checks each commit of a range against its parents, and then the tip against the bases.
type historyChecker struct {
	*versionSet
	git.Range
	// parentIDs has a key for each commit of the range.
	parentIDs map[string][]string
	// versionByID contains the tip, the commits outside the range, and the commits whose children are not yet checked.
	versionByID map[string]*version
	// introduced contains, for each key, the finding from the last commit that introduced that key.
	introduced map[findingKey]introducedFinding
	// origins contains each finding that its commit introduced, moved or merged. Other findings come from the first parent.
	origins map[commitFinding]origin
	// isAtTip contains the keys of introduced that are still present at the tip. It is nil until the tip is checked.
	isAtTip map[findingKey]bool
	// nonBaseFindings caches, for a commit outside the range, the keys of its findings that no base has.
	nonBaseFindings map[string]map[findingKey]bool
}

type findingKey struct {
	rule rules.Rule
	path string
}

func getKey(finding Finding) findingKey { return findingKey{finding.Rule, finding.Path} }

type commitFinding struct {
	commitID string
	key      findingKey
}

// origin identifies the source of a commit's finding.
type origin struct {
	// isReported is set if the commit introduced the finding, and no waiver accepted it.
	isReported bool
	sources    []commitFinding
}

type introducedFinding struct {
	Finding
	// commitID is "" for a finding that is detected only by comparing the tip with the bases.
	commitID string
}

func newHistoryChecker(versions *versionSet, commits git.Range) *historyChecker {
	h := &historyChecker{
		versionSet: versions, Range: commits, parentIDs: map[string][]string{},
		versionByID: map[string]*version{"": emptyVersion}, introduced: map[findingKey]introducedFinding{},
		origins: map[commitFinding]origin{}, nonBaseFindings: map[string]map[findingKey]bool{},
	}
	for _, commit := range commits.Commits {
		h.parentIDs[commit.ID] = commit.Parents
	}
	if len(commits.Bases) > 0 {
		h.versionByID[commits.Bases[0]] = versions.listed
	}
	return h
}

func (h *historyChecker) isInRange(id string) bool {
	_, found := h.parentIDs[id]
	return found
}

func (h *historyChecker) getVersions(ids []string) (versions []*version) {
	for _, id := range ids {
		versions = append(versions, h.versionByID[id])
	}
	return versions
}

// checkCommits applies diffs in order, and checks each commit of the range.
func (h *historyChecker) checkCommits(ctx context.Context, diffs []git.Diff) error {
	lastChild := map[string]string{}
	for _, commit := range h.Commits {
		for _, parent := range commit.Parents {
			lastChild[parent] = commit.ID
		}
	}
	for _, diff := range diffs {
		h.versionByID[diff.To] = h.applyChanges(h.versionByID[diff.From], diff.Changes)
		if !h.isInRange(diff.To) {
			continue
		}
		parentIDs := h.parentIDs[diff.To]
		result, findings, err := h.checkCommit(ctx, h.versionByID[diff.To], h.getVersions(parentIDs), diff.Changes)
		for _, finding := range findings {
			h.introduced[getKey(finding)] = introducedFinding{finding, diff.To}
		}
		if err != nil {
			return err
		}
		h.recordOrigins(diff.To, result)
		for _, parent := range parentIDs {
			if lastChild[parent] == diff.To && h.isInRange(parent) {
				delete(h.versionByID, parent)
			}
		}
	}
	return h.checkTip(ctx)
}

func (h *historyChecker) recordOrigins(commitID string, result comparison) {
	for index, finding := range result.Findings {
		key, sources := getKey(finding.Finding), result.sources[index]
		if len(sources) == 1 && sources[0].parentIndex == 0 && getKey(sources[0].finding.Finding) == key {
			continue
		}
		recorded := origin{isReported: result.isIntroduced(index) && finding.Severity != rules.Allowed}
		for _, source := range sources {
			recorded.sources = append(recorded.sources,
				commitFinding{h.parentIDs[commitID][source.parentIndex], getKey(source.finding.Finding)})
		}
		h.origins[commitFinding{commitID, key}] = recorded
	}
}

// checkTip adds the findings of the tip that are in no base and were reported for no commit. Either a merge restored a finding
// that the base branch had fixed, or a commit moved a finding out of a waiver's path.
func (h *historyChecker) checkTip(ctx context.Context) error {
	var introducedPaths []string
	for key := range h.introduced {
		introducedPaths = append(introducedPaths, key.path)
	}
	result, err := h.compareVersions(ctx, h.versionByID[h.Tip], h.getVersions(h.Bases), introducedPaths)
	if err != nil {
		return err
	}
	h.isAtTip = map[findingKey]bool{}
	for _, finding := range result.Findings {
		h.isAtTip[getKey(finding.Finding)] = true
	}
	for _, finding := range result.listIntroducedFindings() {
		if key := getKey(finding); h.introduced[key].commitID == "" && !h.isInheritedOrReported(ctx, commitFinding{h.Tip, key}) {
			h.introduced[key] = introducedFinding{Finding: finding}
		}
	}
	return ctx.Err()
}

// isInheritedOrReported reports whether start can be traced, through moves and edits, to a base or to a reported finding.
func (h *historyChecker) isInheritedOrReported(ctx context.Context, start commitFinding) bool {
	isQueued := map[commitFinding]bool{}
	for queue := []commitFinding{start}; len(queue) > 0; queue = queue[1:] {
		current := queue[0]
		recorded, hasOrigin := h.origins[current]
		for !hasOrigin && len(h.parentIDs[current.commitID]) > 0 {
			current.commitID = h.parentIDs[current.commitID][0]
			recorded, hasOrigin = h.origins[current]
		}
		if recorded.isReported || !h.isInRange(current.commitID) && h.isInheritedFromBase(ctx, current) {
			return true
		}
		for _, source := range recorded.sources {
			if !isQueued[source] {
				isQueued[source], queue = true, append(queue, source)
			}
		}
	}
	return false
}

// isInheritedFromBase reports whether finding, which belongs to a commit outside the range, is also in a base.
func (h *historyChecker) isInheritedFromBase(ctx context.Context, finding commitFinding) bool {
	if slices.Contains(h.Bases, finding.commitID) {
		return true
	}
	if h.nonBaseFindings[finding.commitID] == nil {
		// After an error, no finding is treated as inherited, so no finding is suppressed.
		result, _ := h.compareVersions(ctx, h.versionByID[finding.commitID], h.getVersions(h.Bases), nil)
		keys := map[findingKey]bool{}
		for index, candidate := range result.Findings {
			keys[getKey(candidate.Finding)] = len(result.sources[index]) == 0
		}
		h.nonBaseFindings[finding.commitID] = keys
	}
	return !h.nonBaseFindings[finding.commitID][finding.key]
}

// listFindings returns the introduced findings, each with its commit in the message and a hint to rewrite that commit.
func (h *historyChecker) listFindings() (findings rules.Findings) {
	rewriteHint, tipSuffix := "rewrite that commit, as with git rebase -i --root", ""
	if len(h.Bases) > 0 {
		baseID := git.AbbreviateID(h.Bases[0])
		rewriteHint = "rewrite that commit, as with git rebase -i " + baseID
		tipSuffix = " (the merge base " + baseID + " does not have this)"
	}
	for key, introduced := range h.introduced {
		finding := introduced.Finding
		if introduced.commitID == "" {
			finding.Message += tipSuffix
			findings = append(findings, finding)
			continue
		}
		finding.Message += " (commit " + git.AbbreviateID(introduced.commitID) + ")"
		switch {
		case key.rule == rules.SymlinkDestroyed:
			finding.Hint = "to keep the symlink, " + rewriteHint
		case h.isAtTip != nil && !h.isAtTip[key] && key.rule != rules.GitIncomplete:
			finding.Hint = "a later commit moves or fixes it, but the history keeps it: " + rewriteHint
		case finding.Severity == rules.Error && len(h.parentIDs[introduced.commitID]) > 1:
			finding.Hint += "; no parent of that merge has this finding, so fix it before merging"
		case finding.Severity == rules.Error:
			finding.Hint += "; to fix it, " + rewriteHint
		}
		findings = append(findings, finding)
	}
	return findings
}
