package gitinit

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// newInput returns an input that commits every entry of dir except excludedPaths.
func newInput(t testing.TB, dir string, excludedPaths ...string) input {
	tree, files := gittest.List(t, dir, true)
	for _, path := range excludedPaths {
		tree = tree.WithEntry(path, nil)
	}
	return input{tree: tree, files: files, algorithm: model.BLAKE3, excludedPaths: excludedPaths}
}

// initRepository creates a repository with stat data in dir, and returns a function that runs git there.
func initRepository(t *testing.T, dir string, in input) func(args ...string) string {
	root := gittest.Open(t, dir)
	repository, err := writeRepository(t.Context(), root, in)
	require.NoError(t, err)
	require.NoError(t, repository.WriteIndex(t.Context(), root))
	return func(args ...string) string { return gittest.Run(t, dir, "", args...) }
}

func TestGitAcceptsRepository(t *testing.T) {
	t.Parallel()
	dir := testkit.CreateTree(t, t.TempDir(), "f=one\n", "run*=one\n", "link->f", "as-link=f", "empty=", "bare/dir/",
		"a/x=", "a.b=", "a0=", "a-/x=", ".gitignore=*.log\n!*/\n", "kept.log=1", "crlf=$Id: x $\r\n",
		".gitattributes=* text=auto eol=lf ident filter=none\ncrlf text working-tree-encoding=UTF-16\n")
	for _, size := range []int{15, 16, maxBlockSize, maxBlockSize + 1, 2 * maxBlockSize, minPackSize} {
		testkit.CreateTree(t, dir, fmt.Sprint(size, "=", strings.Repeat("x", size)))
	}
	testkit.CreateRandomTree(t, testkit.NewRandom(0), dir, 300)
	excludedPaths := []string{"dependencies", "a/[x]*? \\ ", "new\nline\r", "#!"}
	for _, path := range excludedPaths {
		testkit.CreateTree(t, dir, path+"/f=")
	}
	git := initRepository(t, dir, newInput(t, dir, excludedPaths...))
	require.Empty(t, git("diff-files"))
	require.Empty(t, git("status", "--porcelain"))
	require.Empty(t, git("fsck", "--strict", "--full"))
	require.Contains(t, git("count-objects", "-v"), "packs: 3\n")
	require.Equal(t, "Initial commit HEAD -> main\n", git("log", "--all", "--format=%s %D"))
	require.Empty(t, git("reflog"))
	require.Equal(t, "kept.log\n", git("ls-files", "*.log"))

	gittest.Run(t, dir, "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-one\n+two\n", "apply", "--index")
	testkit.CreateTree(t, dir, "a/dependencies=", "newXline\r=")
	require.Equal(t, "M  f\n?? a/dependencies\n?? \"newXline\\r\"\n", git("status", "--porcelain"))
	git("stash")
	git("stash", "pop")
	git("commit", "-am", "Edit")
	require.Equal(t, "f\n", git("diff", "--name-only", "HEAD^"))

	// Without the index and its cache tree, git computes the same tree from the files.
	committedFiles := git("ls-files", "-z")
	require.NoError(t, os.Remove(dir+"/.git/index"))
	gittest.Run(t, dir, committedFiles, "update-index", "--add", "-z", "--stdin")
	require.Equal(t, git("rev-parse", "HEAD^{tree}"), git("write-tree"))
}

func TestStatusReadsNoFile(t *testing.T) {
	t.Parallel()
	dir := testkit.CreateTree(t, t.TempDir(), "a=one", "d/b=two")
	for _, path := range []string{"a", "d/b"} {
		require.NoError(t, os.Chtimes(filepath.Join(dir, path), time.Time{}, time.Unix(1e9, 0)))
	}
	git := initRepository(t, dir, newInput(t, dir))
	// Git passes each file that it reads to the clean filter.
	testkit.CreateTree(t, dir, ".git/info/attributes=* filter=log\n")
	git("config", "filter.log.clean", "echo %f >> .git/read; cat")
	require.Empty(t, git("status", "--porcelain"))
	require.NoFileExists(t, dir+"/.git/read")
	require.NoError(t, os.Chtimes(dir+"/a", time.Time{}, time.Now()))
	require.Empty(t, git("status", "--porcelain"))
	require.FileExists(t, dir+"/.git/read")
}

func TestStatusDetectsSameSizeChanges(t *testing.T) {
	t.Parallel()
	for name, mtime := range map[string]time.Time{"old": time.Unix(1e9, 0), "current": time.Now()} {
		dir := testkit.CreateTree(t, t.TempDir(), "edited=one", "from=two", "to=six")
		for _, path := range []string{"edited", "from", "to"} {
			require.NoError(t, os.Chtimes(filepath.Join(dir, path), mtime, mtime))
		}
		git := initRepository(t, dir, newInput(t, dir))
		testkit.CreateTree(t, dir, "edited=ten")
		require.NoError(t, os.Rename(dir+"/from", dir+"/to"))
		require.Equal(t, " M edited\n D from\n M to\n", git("status", "--porcelain"), name)
	}
}

func TestRepositoryWithoutStatDataIsReproducible(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.CreateRandomTree(t, testkit.NewRandom(1), dir, 100)
	in := newInput(t, dir)
	var descriptions []map[string]string
	for jobs := range 2 {
		root := gittest.Open(t, t.TempDir())
		root.Jobs = jobs
		_, err := writeRepository(t.Context(), root, in)
		require.NoError(t, err)
		descriptions = append(descriptions, testkit.DescribeContent(t, root.Path))
		require.Empty(t, gittest.Run(t, dir, "", "--git-dir", root.Abs(".git"), "--work-tree", dir, "status", "--porcelain"))
	}
	require.Equal(t, descriptions[0], descriptions[1])
}

func TestCommitAndTagAreConstant(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	in := newInput(t, dir)
	in.tag = "release/v1.2"
	git := initRepository(t, dir, in)
	require.Empty(t, git("status", "--porcelain"))
	require.Empty(t, git("fsck", "--strict"))
	require.Equal(t, "release/v1.2\n", git("describe"))
	require.Equal(t, "tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904\n"+
		"author snapfreeze <snapfreeze@example.invalid> 946684800 +0000\n"+
		"committer snapfreeze <snapfreeze@example.invalid> 946684800 +0000\n\nInitial commit\n", git("cat-file", "commit", "HEAD"))
}

func TestTagValidationMatchesGit(t *testing.T) {
	t.Parallel()
	pattern := regexp.MustCompile(invalidTagPattern)
	for _, tag := range []string{
		"v1.0", "a/b", "é+1", "a@b", "", "a b", "a\nb", "a..b", ".a", "a/.b", "a.", "a/", "/a", "a//b",
		"a.lock", "a.lock/b", "a@{b", "a^", "a~", "a:", "a?", "a*", "a[", `a\`,
	} {
		err := exec.Command("git", "check-ref-format", "refs/tags/"+tag).Run()
		require.Equal(t, err != nil, pattern.MatchString(tag), "%q", tag)
	}
}

func TestPackIndexEncodesOffsetsPastTwoGiB(t *testing.T) {
	records := []packRecord{{offset: 12}, {offset: 1 << 31}, {offset: 5 << 30}}
	records[1].id[0], records[2].id[0] = 1, 0xff
	listing := gittest.Run(t, t.TempDir(), string(encodePackIndex(records, make([]byte, 20))), "show-index")
	require.Regexp(t, `^12 00.*\n2147483648 01.*\n5368709120 ff.*\n$`, listing)
}

func TestWriteRepositoryErrors(t *testing.T) {
	tryWrite := func(ctx context.Context, in input) error {
		_, err := writeRepository(ctx, gittest.Open(t, t.TempDir()), in)
		return err
	}
	require.ErrorContains(t, tryWrite(t.Context(), newInput(t, testkit.CreateTree(t, t.TempDir(), "sub/.Git/f="))),
		"cannot commit sub/.Git:")
	in := newInput(t, testkit.CreateTree(t, t.TempDir(), "f=one"))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, tryWrite(cancelled, in), context.Canceled)
	in.tree.FindChild("f").Sum[0]++
	require.ErrorIs(t, tryWrite(t.Context(), in), model.ErrChanged)
}

func BenchmarkWriteRepository(b *testing.B) {
	dir := b.TempDir()
	for i := range 5000 {
		testkit.CreateTree(b, dir, fmt.Sprint(i/20, "/", i, "=", i, strings.Repeat("x", 10_000)))
	}
	in := newInput(b, dir)
	for b.Loop() {
		_, err := writeRepository(b.Context(), gittest.Open(b, b.TempDir()), in)
		require.NoError(b, err)
	}
}
