package git

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// Range contains the commits that are reachable from Tip and not from Since. All its strings are object ids.
type Range struct {
	// Since is "" for a push that creates a ref, or that overwrites a commit that is not in this repository.
	Since, Tip string
	// Bases contains the merge bases of Since and Tip. For a push it contains each parent that the remote has.
	Bases []string
	// Commits lists each parent before its children.
	Commits []Commit
}

// Commit is a commit's id and the ids of its parents.
type Commit struct {
	ID      string
	Parents []string
}

// ResolveRange finds the commits that are reachable from tip, which is HEAD if empty, and not from since.
// It fails if the history is too shallow to determine them.
func (r Repo) ResolveRange(ctx context.Context, since, tip string) (Range, error) {
	var result Range
	var sinceErr, tipErr, baseErr error
	var group sync.WaitGroup
	group.Go(func() { result.Since, sinceErr = r.ResolveCommit(ctx, since) })
	if tip == "" {
		tip = "HEAD"
		result.Tip, tipErr = r.ResolveHead(ctx)
	} else {
		result.Tip, tipErr = r.ResolveCommit(ctx, tip)
	}
	group.Wait()
	if err := cmp.Or(sinceErr, tipErr); err != nil {
		return result, err
	}
	group.Go(func() { result.Bases, baseErr = r.readFields(ctx, "merge-base", "--all", result.Since, result.Tip) })
	hasRoot := false
	err := r.forEachCommit(ctx, func(commit Commit, isLeftSide bool) {
		hasRoot = hasRoot || len(commit.Parents) == 0
		if !isLeftSide {
			result.Commits = append(result.Commits, commit)
		}
	}, "--left-right", result.Since+"..."+result.Tip)
	group.Wait()
	if err != nil || !hasRoot || baseErr != nil && !isNegativeResult(baseErr) {
		return result, cmp.Or(err, baseErr)
	}
	// A commit at the boundary of a shallow clone appears to be a root, which can hide the merge base from tip or from since.
	switch isShallow, err := r.isShallow(ctx); {
	case err != nil:
		return result, err
	case isShallow:
		return result, fmt.Errorf("this clone is too shallow to determine which commits %q adds to %q; %s", tip, since,
			unshallowHint)
	case len(result.Bases) == 0:
		return result, fmt.Errorf("%q and %q share no history; name a revision that %[1]q branched from, "+
			"or audit its tree with --rev alone", tip, since)
	}
	return result, nil
}

// ResolvePush finds the commits of the revision local that are missing from remote: those that are reachable neither
// from its remote-tracking refs nor from remoteID, the current value of the updated ref, which may be "".
// A deletion, whose local is the null id, has no commits.
func (r Repo) ResolvePush(ctx context.Context, remote, local, remoteID string) (result Range, err error) {
	if isNullID(local) {
		return result, nil
	}
	// A tag may point to a tree or a blob, which has no commits.
	if result.Tip, err = r.resolveRevision(ctx, local, "^{}"); err != nil {
		return result, err
	}
	args := []string{result.Tip, "--not", "--remotes=" + escapeGlob(remote) + "/*"}
	if remoteID != "" && !isNullID(remoteID) {
		if result.Since, err = r.peelRevision(ctx, remoteID, "^{}"); err == nil {
			args = append(args, result.Since)
		} else if !errors.Is(err, errNoSuchRevision) {
			return result, r.wrapResolveError(ctx, remoteID, err)
		}
	}
	isListed := map[string]bool{}
	err = r.forEachCommit(ctx, func(commit Commit, _ bool) {
		result.Commits, isListed[commit.ID] = append(result.Commits, commit), true
		for _, parent := range commit.Parents {
			if !isListed[parent] {
				result.Bases, isListed[parent] = append(result.Bases, parent), true
			}
		}
	}, args...)
	return result, err
}

func isNullID(id string) bool { return isID(id) && strings.Trim(id, "0") == "" }

// escapeGlob quotes the characters of git's ref patterns. A remote may be given as a URL or a path.
var escapeGlob = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace

// forEachCommit calls visit for each commit that rev-list selects by args, parents first.
func (r Repo) forEachCommit(ctx context.Context, visit func(commit Commit, isLeftSide bool), args ...string) error {
	return r.streamOutput(ctx, nil, func(output *bufio.Reader) error {
		lines := bufio.NewScanner(output)
		for lines.Scan() {
			ids := strings.Fields(strings.TrimLeft(lines.Text(), "<>"))
			if len(ids) == 0 || !isID(ids[0]) {
				return newMalformedError(lines.Bytes())
			}
			visit(Commit{ID: ids[0], Parents: ids[1:]}, strings.HasPrefix(lines.Text(), "<"))
		}
		return lines.Err()
	}, slices.Concat([]string{"rev-list", "--parents", "--topo-order", "--reverse"}, args, []string{"--"})...)
}

// ListPathHistory returns up to maxCount first-parent commits of id that change path, newest first.
func (r Repo) ListPathHistory(ctx context.Context, id, path string, maxCount int) ([]string, error) {
	return r.readFields(ctx, "rev-list", "--first-parent", fmt.Sprint("--max-count=", maxCount), id, "--",
		":(top,literal)"+path)
}

// ReadMergeHeads returns the parents, other than HEAD, that the next commit will have.
func (r Repo) ReadMergeHeads(ctx context.Context) (ids []string, err error) {
	path, err := r.readOutput(ctx, "rev-parse", "--path-format=absolute", "--git-path", "MERGE_HEAD")
	if err != nil {
		return nil, err
	}
	// No git command prints more than the first id in MERGE_HEAD, so the file is read directly.
	content, err := os.ReadFile(strings.TrimSuffix(path, "\n"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(content) > 0 {
		return slices.DeleteFunc(strings.Fields(string(content)), func(id string) bool { return !isID(id) }), nil
	}
	// pre-merge-commit runs before git writes MERGE_HEAD, but git exports GITHEAD_<id> for each merged commit.
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if id, found := strings.CutPrefix(name, "GITHEAD_"); found && isID(id) {
			if commitID, err := r.peelRevision(ctx, id, "^{commit}"); err == nil {
				ids = append(ids, commitID)
			} else if !errors.Is(err, errNoSuchRevision) { // The variable may belong to a merge in another repository.
				return nil, err
			}
		}
	}
	return ids, nil
}

// Diff contains the changes between the trees of two commits.
type Diff struct {
	// From is "" if To is a root commit, which is then compared with the empty tree.
	From, To string
	Changes  []Change
}

// ReadDiffs sets the Changes of each diff, with one git process. No two diffs may have the same To.
func (r Repo) ReadDiffs(ctx context.Context, diffs []Diff) error {
	r.skipsIndex = true
	var input strings.Builder
	for _, diff := range diffs {
		input.WriteString(strings.TrimSpace(diff.To+" "+diff.From) + "\n")
	}
	budget, remainingChanges, index := model.NewBudget(r.getEntryLimit()), r.getEntryLimit(), -1
	return r.streamOutput(ctx, strings.NewReader(input.String()), func(output *bufio.Reader) error {
		err := forEachRecord(output, func(record []byte) error {
			if index+1 < len(diffs) && string(record) == diffs[index+1].To {
				index++
				return nil
			}
			if index < 0 {
				return newMalformedError(record)
			}
			if remainingChanges--; remainingChanges < 0 {
				return &model.LimitError{Excess: text.FormatCount(r.getEntryLimit(), "change", "changes") + " in these commits"}
			}
			change, err := parseChange(record, output, budget)
			diffs[index].Changes = append(diffs[index].Changes, change)
			return err
		})
		if err == nil && index+1 < len(diffs) {
			return fmt.Errorf("git diff-tree printed no diff for commit %s; check the repository with git fsck",
				diffs[index+1].To)
		}
		return err
	}, "diff-tree", "--stdin", "--always", "--root", "-r", "--raw", "-z", "--no-abbrev", "--no-renames",
		"--ignore-submodules=none")
}
