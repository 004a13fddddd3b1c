package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/policy"
)

// RepoPolicyName is the name of the policy file in a repository's root.
const RepoPolicyName = ".snapfreeze.toml"

// maxPolicyHistory bounds the search for the last valid version of an invalid policy file.
const maxPolicyHistory = 100

// StagedPolicy reads RepoPolicyName from the index of the repository that contains dir.
// Without that file, the policy is zero.
func StagedPolicy(ctx context.Context, dir string, options Options) (Policy, error) {
	// The audit that uses this policy reads the same index, and reports git's warnings.
	repo := git.Repo{Dir: dir, Fetch: options.Fetch, Warnings: new(git.Warnings)}
	index, err := repo.ReadIndexPath(ctx, RepoPolicyName)
	if err != nil {
		return Policy{}, err
	}
	return readPolicy(ctx, repo, index.Root.FindChild(RepoPolicyName), RepoPolicyName)
}

// readPolicy parses and validates the policy file entry, which error messages identify as name. If entry is nil, the
// policy is zero.
func readPolicy(ctx context.Context, repo git.Repo, entry *model.Entry, name string) (Policy, error) {
	if entry == nil {
		return Policy{}, nil
	}
	if entry.Kind != model.File {
		return Policy{}, usage.Errorf("%s is a %s; the policy must be a regular file", name, entry.Kind)
	}
	var content []byte
	const readLimit = 2*policy.MaxFileBytes + 4 // Enough to detect a file that is too long, even in UTF-16 with a BOM.
	// Set the size only in a copy of entry: versions of a tree compare correctly only if all or none of them have sizes.
	err := repo.ReadBlobs(ctx, []*model.Entry{new(*entry)}, readLimit, func(_ *model.Entry, prefix []byte) {
		content = bytes.Clone(prefix)
	})
	if err != nil {
		return Policy{}, fmt.Errorf("read %s: %w", name, err)
	}
	parsed, err := policy.Read(bytes.NewReader(content), name)
	if err != nil {
		return Policy{}, err
	}
	if _, err := rules.Compile(parsed, rules.ForRecords); err != nil {
		return Policy{}, fmt.Errorf("%s: %w", name, err)
	}
	return parsed, nil
}

// applyRepoPolicy replaces a.checker with a checker for repoPolicy with a.overrides.
func (a *gitAuditor) applyRepoPolicy(repoPolicy Policy) (err error) {
	a.policy = repoPolicy.With(a.overrides)
	if a.checker, err = rules.Compile(a.policy, rules.ForRecords); err == nil {
		a.repo.MaxEntries = a.checker.ScanLimits().MaxEntries
	}
	return err
}

func (a *gitAuditor) readCommitPolicy(ctx context.Context, commitID string) (Policy, error) {
	entry, err := a.repo.LookupEntry(ctx, commitID, RepoPolicyName)
	if err != nil {
		return Policy{}, err
	}
	return readPolicy(ctx, a.repo, entry, formatPolicyName(commitID))
}

func formatPolicyName(commitID string) string {
	return git.AbbreviateID(commitID) + ":" + RepoPolicyName
}

// readBasePolicy returns the policy of policyCommit. If that policy is invalid and commits change the file, it returns the last
// valid policy in policyCommit's history: a repair must be able to pass, but not to exempt itself.
func (a *gitAuditor) readBasePolicy(ctx context.Context, policyCommit string, commits git.Range) (Policy, error) {
	basePolicy, invalidErr := a.readCommitPolicy(ctx, policyCommit)
	if !errors.Is(invalidErr, fs.ErrInvalid) || len(commits.Bases) == 0 {
		return basePolicy, invalidErr
	}
	if unchangedIn, err := a.findCommitWithPolicyOf(ctx, commits.Tip, commits.Bases); err != nil {
		return Policy{}, err
	} else if unchangedIn != "" {
		return Policy{}, fmt.Errorf("%w; merge a commit that repairs that file first", invalidErr)
	}
	history, err := a.repo.ListPathHistory(ctx, policyCommit, RepoPolicyName, maxPolicyHistory)
	if err != nil {
		return Policy{}, err
	}
	applied := "the default policy"
	for _, commitID := range history {
		if basePolicy, err = a.readCommitPolicy(ctx, commitID); err == nil {
			applied = formatPolicyName(commitID)
			break
		} else if !errors.Is(err, fs.ErrInvalid) {
			return Policy{}, err
		}
	}
	a.findings.Add(rules.PolicyChanged, rules.Warn, RepoPolicyName,
		"is invalid in "+git.AbbreviateID(policyCommit)+", so these commits were checked against "+applied,
		"merge the repair")
	return basePolicy, nil
}

// findCommitWithPolicyOf returns the first of candidates whose policy file equals that of commitID, or "".
func (a *gitAuditor) findCommitWithPolicyOf(ctx context.Context, commitID string, candidates []string) (string, error) {
	expected, err := a.repo.LookupEntry(ctx, commitID, RepoPolicyName)
	if err != nil {
		return "", err
	}
	for _, candidate := range candidates {
		if actual, err := a.repo.LookupEntry(ctx, candidate, RepoPolicyName); err != nil {
			return "", err
		} else if git.IsSameObject(actual, expected) {
			return candidate, nil
		}
	}
	return "", nil
}
