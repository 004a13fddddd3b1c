package audit

import (
	"cmp"
	"context"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

// SinceOptions are the settings of Since.
type SinceOptions struct {
	// Options.Policy overrides the base's RepoPolicyName. The branch's own file does not apply, so it cannot exempt itself.
	Options
	// IgnoreRepoPolicy skips reading RepoPolicyName.
	IgnoreRepoPolicy bool
	// Revision is the last commit to check; "" is HEAD.
	Revision string
}

// Since reports each finding introduced by a commit in base..HEAD, even if a later commit
// removes it. It fails if the history is too shallow to determine those commits, or if they leave RepoPolicyName invalid.
func Since(ctx context.Context, dir, base string, options SinceOptions) (Report, error) {
	return runGit(dir, options.Options, func(a *gitAuditor) error {
		commits, err := a.repo.ResolveRange(ctx, base, options.Revision)
		if err != nil {
			return err
		}
		a.report.Commits = len(commits.Commits)
		policyCommit := commits.Since
		if options.IgnoreRepoPolicy {
			policyCommit = ""
		}
		return a.checkRange(ctx, commits, policyCommit)
	})
}

// RefUpdate is one ref of a push, as git describes it to a pre-push hook.
type RefUpdate struct {
	// Local is the revision that is pushed. The null object id deletes the ref.
	Local string
	// RemoteID is the ref's current object id on the remote. It is "" or the null id for a new ref.
	RemoteID string
}

// PushOptions are the settings of Push.
type PushOptions struct {
	// Options.Policy overrides RepoPolicyName. That file is taken from a commit that the remote has, if the pushed
	// commits have such a parent, and otherwise from the pushed revision.
	Options
	// IgnoreRepoPolicy skips reading RepoPolicyName.
	IgnoreRepoPolicy bool
}

// Push runs the checks of [Since] on the commits of updates that are missing from remote, which is a remote's name or URL.
// A commit is missing if it is reachable neither from the remote-tracking refs nor from the update's RemoteID.
func Push(ctx context.Context, dir, remote string, updates []RefUpdate, options PushOptions) (Report, error) {
	if remote == "" {
		return Report{}, usage.Errorf("the remote must not be empty")
	}
	return runGit(dir, options.Options, func(a *gitAuditor) error {
		var checkedTips []string
		isChecked := map[string]bool{}
		for _, update := range updates {
			commits, err := a.repo.ResolvePush(ctx, remote, update.Local, update.RemoteID)
			if err != nil {
				return err
			} else if len(commits.Commits) == 0 || slices.Contains(checkedTips, commits.Tip) {
				continue
			}
			checkedTips = append(checkedTips, commits.Tip)
			for _, commit := range commits.Commits {
				isChecked[commit.ID] = true
			}
			a.report.Commits = len(isChecked)
			policyCommit := ""
			if !options.IgnoreRepoPolicy {
				if policyCommit, err = a.selectPushPolicy(ctx, commits); err != nil {
					return err
				}
			}
			if err := a.checkRange(ctx, commits, policyCommit); err != nil {
				return err
			}
		}
		return nil
	})
}

// selectPushPolicy returns the commit whose policy applies to a push. The pushed revision's policy applies if the
// remote already has it, as after a merge of the main branch, or if the remote has no part of this history.
func (a *gitAuditor) selectPushPolicy(ctx context.Context, commits git.Range) (string, error) {
	if len(commits.Bases) == 0 {
		return commits.Tip, nil
	}
	withSamePolicy, err := a.findCommitWithPolicyOf(ctx, commits.Tip, commits.Bases)
	return cmp.Or(withSamePolicy, commits.Bases[len(commits.Bases)-1]), err
}
