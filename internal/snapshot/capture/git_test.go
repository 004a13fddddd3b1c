//go:build linux || darwin

package capture

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

var lowerIncomplete = Request{Policy: rules.Policy{Rules: map[rules.Rule]rules.Severity{rules.GitIncomplete: rules.Warn}}}

func readCapturedFile(t *testing.T, result *Result, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(result.Path, path))
	require.NoError(t, err)
	return string(data)
}

// captureOnce runs one capture in a new session, to simulate a new process.
func captureOnce(t *testing.T, storePath string, input Input, request Request) (*Result, rules.Findings, error) {
	t.Helper()
	session, err := NewSession(t.Context(), storePath)
	require.NoError(t, err)
	defer session.Close(t.Context())
	return session.Capture(t.Context(), input, request)
}

func TestSubmodulesAreTakenFromTheRepository(t *testing.T) {
	t.Parallel()
	dir, session := testkit.TempDir(t), createStoreSession(t)
	commitEntries(t, dir+"/inner", "deep=1")
	commitEntries(t, dir+"/library", "lib.c=2", "link->lib.c")
	runGit(t, dir+"/library", "submodule", "-q", "add", dir+"/inner", "inner")
	commitEntries(t, dir+"/library")
	commitEntries(t, dir+"/repo", "main.c=3")
	runGit(t, dir+"/repo", "submodule", "-q", "add", "--name", "other-name", dir+"/library", "vendor/library")
	commitID := commitEntries(t, dir+"/repo")
	input := Commit{Dir: dir + "/repo", Revision: commitID}

	_, findings, err := session.Capture(t.Context(), input, Request{})
	require.ErrorIs(t, err, rules.ErrViolation)
	require.Equal(t, []string{"error git-incomplete vendor/library/inner"}, formatFindings(findings))
	require.Contains(t, findings[0].Hint, "submodule update --init")
	unfilled := requireCapture(t, session, input, lowerIncomplete)
	require.Equal(t, []string{"main.c", "vendor", "vendor/library"}, listPaths(unfilled.Layout.Tree)[1:])

	runGit(t, dir+"/repo", "submodule", "-q", "update", "--init", "--recursive")
	filled := requireCapture(t, session, input, Request{})
	require.Equal(t, "1", readCapturedFile(t, filled, "vendor/library/inner/deep"))
	require.Equal(t, "2", readCapturedFile(t, filled, "vendor/library/link"))
	require.Equal(t, unfilled.Digest, requireCapture(t, session, input, lowerIncomplete).Digest)

	// After git rm, only .git/modules has the submodule, with a core.worktree that no longer exists.
	runGit(t, dir+"/repo", "rm", "-qf", "vendor/library")
	result, findings, err := captureOnce(t, "", input, Request{})
	require.NoError(t, err, "%v", findings)
	require.Equal(t, filled.Digest, result.Digest)
}

func TestLFSPointersAreReplacedByVerifiedObjects(t *testing.T) {
	t.Parallel()
	const object = "the object's content"
	oid := fmt.Sprintf("%x", sha256.Sum256([]byte(object)))
	pointer := fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", oid, len(object))
	repo, storePath := testkit.TempDir(t), testkit.TempDir(t)
	commitEntries(t, repo, ".gitattributes=*.bin filter=lfs -text\n", "task/a.bin="+pointer, "task/fixture="+pointer, "task/plain.bin=plain")
	input := Commit{Dir: repo + "/task", Revision: "HEAD"}
	objectPath := ".git/lfs/objects/" + oid[:2] + "/" + oid[2:4] + "/" + oid

	for _, stored := range []string{"another size", strings.ToUpper(object)} {
		testkit.CreateTree(t, repo, objectPath+"="+stored)
		_, findings, err := captureOnce(t, storePath, input, Request{})
		require.ErrorIs(t, err, rules.ErrViolation)
		require.Equal(t, []string{"error git-incomplete a.bin"}, formatFindings(findings))
		require.Contains(t, findings[0].Hint, "lfs fetch")
	}

	testkit.CreateTree(t, repo, objectPath+"="+object)
	result, _, err := captureOnce(t, storePath, input, Request{})
	require.NoError(t, err)
	require.Equal(t, object, readCapturedFile(t, result, "a.bin"))
	require.Equal(t, pointer, readCapturedFile(t, result, "fixture"))
	require.Equal(t, "plain", readCapturedFile(t, result, "plain.bin"))

	result, findings, err := captureOnce(t, storePath, input, lowerIncomplete)
	require.NoError(t, err)
	require.Equal(t, []string{"warn git-incomplete a.bin"}, formatFindings(findings))
	require.Equal(t, pointer, readCapturedFile(t, result, "a.bin"))
}

func TestConcurrentCapturesMatchSeparateCaptures(t *testing.T) {
	t.Parallel()
	repo, session := testkit.TempDir(t), createStoreSession(t)
	var commitIDs []string
	for index := range 4 {
		commitIDs = append(commitIDs, commitEntries(t, repo, fmt.Sprintf("changed=%d", index), fmt.Sprintf("d%d/same=same", index)))
	}
	var captures sync.WaitGroup
	results := make([]*Result, 2*len(commitIDs))
	for index := range results {
		captures.Go(func() {
			var err error
			results[index], _, err = session.Capture(t.Context(), Commit{Dir: repo, Revision: commitIDs[index/2]}, Request{})
			assert.NoError(t, err)
		})
	}
	captures.Wait()
	for index, commitID := range commitIDs {
		expected, _, err := captureOnce(t, "", Commit{Dir: repo, Revision: commitID}, Request{})
		require.NoError(t, err)
		require.Equal(t, expected.Digest, results[2*index].Digest)
		require.Equal(t, expected.Digest, results[2*index+1].Digest)
		require.Equal(t, fmt.Sprint(index), readCapturedFile(t, results[2*index], "changed"))
	}
}

func TestHintsAreUsedOnlyIfTheContentHasTheBlobID(t *testing.T) {
	t.Parallel()
	repo, storePath := testkit.TempDir(t), testkit.TempDir(t)
	commitEntries(t, repo, "a=first", "b=other")
	input := Commit{Dir: repo, Revision: "HEAD"}
	expected, _, err := captureOnce(t, storePath, input, Request{})
	require.NoError(t, err)

	// Each of the two hints now refers to the other file, which has the same size.
	hintsPath := filepath.Join(storePath, store.BlobHintsName)
	hints, err := os.ReadFile(hintsPath)
	require.NoError(t, err)
	require.Len(t, hints, 80)
	swapped := string(hints[:8]) + string(hints[48:]) + string(hints[40:48]) + string(hints[8:40])
	require.NoError(t, os.WriteFile(hintsPath, []byte(swapped+"truncated"), 0o600))
	actual, _, err := captureOnce(t, storePath, input, Request{})
	require.NoError(t, err)
	require.Equal(t, expected.Digest, actual.Digest)

	// The previous capture corrected the hints, so the blob is no longer read from git.
	removeBlob(t, repo, "a")
	actual, _, err = captureOnce(t, storePath, input, Request{})
	require.NoError(t, err)
	require.Equal(t, expected.Digest, actual.Digest)
}

func TestCommitReportsAllProblemsInOneRun(t *testing.T) {
	t.Parallel()
	repo := testkit.TempDir(t)
	commitEntries(t, repo, "a=1", "b=2", "out->../x")
	runGit(t, repo, "update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",module")
	runGit(t, repo, "commit", "-qm", "message")
	input := Commit{Dir: repo, Revision: "HEAD"}
	_, findings, err := captureOnce(t, "", input, Request{})
	require.ErrorIs(t, err, rules.ErrViolation)
	require.Equal(t, []string{"error git-incomplete module", "error symlink-escapes out"}, formatFindings(findings))

	for _, path := range []string{"a", "b"} {
		removeBlob(t, repo, path)
	}
	_, _, err = captureOnce(t, "", input, Request{})
	require.ErrorContains(t, err, "a, b")
}

func removeBlob(t *testing.T, repo, path string) {
	t.Helper()
	blobID := runGit(t, repo, "rev-parse", "HEAD:"+path)
	require.NoError(t, os.Remove(filepath.Join(repo, ".git/objects", blobID[:2], blobID[2:])))
}

func TestCorruptStoredFileIsReadFromGitAgain(t *testing.T) {
	t.Parallel()
	repo, storePath := testkit.TempDir(t), testkit.TempDir(t)
	commitEntries(t, repo, "a=intact", "large="+strings.Repeat("x", 1<<20))
	input := Commit{Dir: repo, Revision: "HEAD"}
	first, _, err := captureOnce(t, storePath, input, Request{})
	require.NoError(t, err)
	require.False(t, first.Reused)
	second, _, err := captureOnce(t, storePath, input, Request{})
	require.NoError(t, err)
	require.True(t, second.Reused)
	require.Equal(t, first.Path, second.Path)

	require.NoError(t, os.Chmod(first.Path+"/a", 0o600))
	require.NoError(t, os.WriteFile(first.Path+"/a", []byte("edited"), 0))
	repaired, findings, err := captureOnce(t, storePath, input, Request{})
	require.NoError(t, err)
	require.NotEmpty(t, findings)
	require.Equal(t, "intact", readCapturedFile(t, repaired, "a"))
}
