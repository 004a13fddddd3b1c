package git_test

import (
	"crypto/sha256"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

var largeContent = strings.Repeat("large", 300_000)

// listNewRepository creates a repository and lists revision, or its index if revision is "".
func listNewRepository(t *testing.T, revision string) (*git.Source, *model.Entry) {
	t.Helper()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	dir := testkit.CreateTree(t, testkit.TempDir(t), "d/run*=run", "empty", "large="+largeContent, "link->d/run", "small=small")
	for _, args := range []string{"init", "add .", "-c user.name=n -c user.email=n@example.com commit -m m"} {
		output, err := exec.CommandContext(t.Context(), "git", append([]string{"-C", dir}, strings.Fields(args)...)...).
			CombinedOutput()
		require.NoError(t, err, string(output))
	}
	gitSource := &git.Source{Repo: git.Repo{Dir: dir}, Revision: revision}
	t.Cleanup(gitSource.Close)
	listed, err := gitSource.List(t.Context(), source.Request{ScanLimits: model.ScanLimits{MaxEntries: 100}})
	require.NoError(t, err)
	return gitSource, listed.Root
}

func TestSourceReadsCommittedContent(t *testing.T) {
	for _, revision := range []string{"HEAD", ""} {
		gitSource, root := listNewRepository(t, revision)
		testkit.CreateTree(t, gitSource.Repo.Dir, "small=only in the work tree")
		require.Equal(t, "d/run", root.FindChild("link").Target())
		require.True(t, root.Lookup("d/run").IsExecutable())
		for path, expected := range map[string]string{"d/run": "run", "empty": "", "large": largeContent, "small": "small"} {
			entry := root.Lookup(path)
			_, err := source.ReadAll(t.Context(), gitSource, path, entry, model.SHA256)
			require.NoError(t, err)
			require.EqualValues(t, sha256.Sum256([]byte(expected)), entry.Sum, path)
		}
	}
}

func TestReaderRecoversAfterUnreadOrFailedBlob(t *testing.T) {
	gitSource, root := listNewRepository(t, "HEAD")
	transfer := content.Transfer{Job: &content.Job{}, Buffer: make([]byte, len("small"))}
	require.NoError(t, pool.Run(t.Context(), 1, func(w *pool.Worker) error {
		reader := gitSource.NewReader()
		defer reader.Close()
		readSmall := func() {
			small := *root.FindChild("small")
			clear(transfer.Buffer)
			require.NoError(t, source.Read(w, reader, "", &small, transfer))
			require.Equal(t, "small", string(transfer.Buffer))
		}
		_, err := reader.Open(w, "", "large", root.FindChild("large")) // Its content is never read.
		require.NoError(t, err)
		readSmall()

		missing, resized := *root.FindChild("small"), *root.FindChild("small")
		missing.Sum[0]++
		resized.Size--
		require.ErrorContains(t, source.Read(w, reader, "", &missing, transfer), "blob not found")
		readSmall()
		require.ErrorIs(t, source.Read(w, reader, "", &resized, transfer), model.ErrChanged)
		readSmall()
		return nil
	}))
}
