package git

import (
	"bufio"
	"context"
	"slices"
	"strings"
)

// FindCommitIDs returns the elements of revisions that are full, lower-case commit ids. It uses one git process.
// ResolveCommit would return each of these ids unchanged.
func (r Repo) FindCommitIDs(ctx context.Context, revisions []string) (isCommitID map[string]bool, err error) {
	ids := slices.DeleteFunc(slices.Clone(revisions), func(revision string) bool { return !isID(revision) })
	if len(ids) == 0 {
		return nil, nil
	}
	isCommitID = map[string]bool{}
	err = r.streamOutput(ctx, strings.NewReader(strings.Join(ids, "\n")+"\n"), func(output *bufio.Reader) error {
		lines := bufio.NewScanner(output)
		for lines.Scan() {
			if id, isCommit := strings.CutSuffix(lines.Text(), " commit"); isCommit {
				isCommitID[id] = true
			}
		}
		return lines.Err()
	}, "cat-file", "--batch-check=%(objectname) %(objecttype)", "--buffer")
	return isCommitID, err
}
