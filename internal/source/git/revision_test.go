package git_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// runGit runs git in dir with the space-separated args, and returns its trimmed output.
func runGit(t *testing.T, dir, args string) string {
	t.Helper()
	return strings.TrimSpace(gittest.Run(t, dir, "", strings.Fields("-c user.name=n -c user.email=n@example.com "+args)...))
}

// createHistory returns a repository whose branch main has two commits, and their ids.
func createHistory(t *testing.T) (repo git.Repo, firstID, secondID string) {
	t.Helper()
	dir := testkit.CreateTree(t, testkit.TempDir(t), "tasks/t[1]/a=bug", "solutions/fix=fix")
	for _, args := range []string{"init -b main", "add .", "commit -m first", "commit --allow-empty -m second"} {
		runGit(t, dir, args)
	}
	ids := strings.Fields(runGit(t, dir, "rev-parse HEAD~ HEAD"))
	return git.Repo{Dir: dir}, ids[0], ids[1]
}

func TestAmbiguousNameResolvesOnlyIfCandidatesAreEqual(t *testing.T) {
	t.Parallel()
	repo, firstID, secondID := createHistory(t)
	for _, args := range []string{
		"config core.warnAmbiguousRefs false", "tag -a -m annotated same", "branch same",
		"update-ref refs/remotes/origin/main " + firstID, "tag origin/main", "branch " + firstID[:7],
		"update-ref refs/tags/" + firstID + " HEAD", "update-ref refs/tags/HEAD " + firstID,
	} {
		runGit(t, repo.Dir, args)
	}
	for revision, expectedID := range map[string]string{
		"same": secondID, "same~1": firstID, "refs/remotes/origin/main": firstID, firstID: firstID, ":/first": firstID,
	} {
		id, err := repo.ResolveCommit(t.Context(), revision)
		require.NoError(t, err, revision)
		require.Equal(t, expectedID, id, revision)
	}
	for _, revision := range []string{"origin/main", "origin/main~1", firstID[:7], "HEAD"} {
		_, err := repo.ResolveCommit(t.Context(), revision)
		require.ErrorIs(t, err, fs.ErrInvalid, revision)
		require.ErrorContains(t, err, "is ambiguous")
	}
	_, err := repo.ListRevision(t.Context(), "origin/main:tasks", model.ScanLimits{MaxEntries: 10})
	require.NoError(t, err, "both meanings have the same subtree")
	headID, err := repo.ResolveHead(t.Context())
	require.NoError(t, err)
	require.Equal(t, secondID, headID)
}

func TestGitMessagesAreReported(t *testing.T) {
	t.Parallel()
	repo, _, secondID := createHistory(t)
	_, err := repo.ResolveCommit(t.Context(), "missing")
	require.ErrorContains(t, err, `cannot find the revision "missing"`)

	testkit.CreateTree(t, repo.Dir, ".git/refs/tags/main=garbage")
	repo.Warnings = new(git.Warnings)
	id, err := repo.ResolveCommit(t.Context(), "main")
	require.NoError(t, err)
	require.Equal(t, secondID, id)
	require.Equal(t, []string{"warning: ignoring broken ref refs/tags/main"}, repo.Warnings.Lines())

	repo.Warnings = nil
	_, err = repo.ResolveCommit(t.Context(), "main")
	require.ErrorContains(t, err, "ignoring broken ref", "without a collector, a warning fails the call")

	testkit.CreateTree(t, repo.Dir, ".git/objects/info/alternates=/nonexistent/objects")
	_, err = repo.ResolveCommit(t.Context(), "refs/heads/main")
	require.ErrorContains(t, err, "/nonexistent")
}

func TestReplaceRefsAndGraftsDoNotApply(t *testing.T) {
	t.Parallel()
	repo, firstID, secondID := createHistory(t)
	runGit(t, repo.Dir, "replace HEAD:tasks HEAD:solutions")
	runGit(t, repo.Dir, "config core.useReplaceRefs true")
	testkit.CreateTree(t, repo.Dir, ".git/info/grafts="+secondID+"\n")
	id, err := repo.ResolveCommit(t.Context(), "HEAD~")
	require.NoError(t, err)
	require.Equal(t, firstID, id)
	listed, err := repo.ListRevision(t.Context(), "HEAD", model.ScanLimits{MaxEntries: 10})
	require.NoError(t, err)
	require.NotNil(t, listed.Root.Lookup("tasks/t[1]/a"))
}

func TestSubtreeIsTheDirectoryInTheCommit(t *testing.T) {
	repo, _, secondID := createHistory(t)
	runGit(t, repo.Dir, "update-index --add --cacheinfo 160000,"+secondID+",submodule")
	runGit(t, repo.Dir, "commit -m third")
	testkit.CreateTree(t, repo.Dir, "untracked/b", "submodule/")
	checkSubtrees := func() {
		taskRepo := git.Repo{Dir: filepath.Join(repo.Dir, "tasks/t[1]")}
		subtree, err := taskRepo.ResolveSubtree(t.Context(), "HEAD~")
		require.NoError(t, err)
		require.Equal(t, secondID, subtree.CommitID)
		require.Equal(t, "tasks/t[1]", subtree.Prefix)
		subtreeSource := git.Source{Repo: taskRepo, Revision: subtree.TreeID}
		listed, err := subtreeSource.List(t.Context(), source.Request{ScanLimits: model.ScanLimits{MaxEntries: 10}})
		require.NoError(t, err)
		require.Len(t, listed.Root.Children(), 1)
		require.EqualValues(t, len("bug"), listed.Root.FindChild("a").Size)
		for _, name := range []string{"untracked", "submodule"} {
			_, err = (&git.Repo{Dir: filepath.Join(repo.Dir, name)}).ResolveSubtree(t.Context(), "HEAD")
			require.ErrorAs(t, err, new(*git.NotInCommitError), name)
		}
	}
	checkSubtrees()
	_, err := (&git.Repo{Dir: filepath.Join(repo.Dir, ".git/objects")}).ResolveSubtree(t.Context(), "HEAD")
	require.ErrorContains(t, err, "neither in a work tree nor a git directory")

	t.Chdir(repo.Dir)
	t.Setenv("GIT_DIR", filepath.Join(repo.Dir, ".git")) // As in a hook of a linked work tree.
	checkSubtrees()
}

func TestNamedBareRepositoryIsExplicit(t *testing.T) {
	repo, _, secondID := createHistory(t)
	runGit(t, repo.Dir, "clone --bare . bare.git")
	config := filepath.Join(repo.Dir, "config")
	require.NoError(t, os.WriteFile(config, []byte("[safe]\nbareRepository = explicit\n"), 0o600))
	t.Setenv("GIT_CONFIG_GLOBAL", config)
	subtree, err := (&git.Repo{Dir: filepath.Join(repo.Dir, "bare.git")}).ResolveSubtree(t.Context(), "HEAD")
	require.NoError(t, err)
	require.Equal(t, git.Subtree{CommitID: secondID, TreeID: secondID}, subtree)
}
