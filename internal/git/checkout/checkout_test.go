//go:build linux || darwin

package checkout

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// A real checkout is the oracle: Converted must list exactly the files whose checked-out content differs from their blob.
func TestConvertedPathsMatchGitCheckout(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"a.bat": "1\n", "crlf.bat": "1\r\n", "empty.bat": "", "sub/b.bat": "1\n", "sub/unset.bat": "1\n", "sub/reset.bat": "1\n",
		"text.auto": "1\n", "binary.auto": "\x00\n", "mixed.auto": "1\r\n2\n", "macro.win": "1\n", "is-binary.win": "1\n",
		"id.c": "$Id$\n", "plain.c": "Id\n", "wide.txt": "1\n", "utf8.txt": "1\n", "two words": "1\n", "dir/file": "1\n",
		"root-only": "1\n", "sub/root-only": "1\n", "sub/nested.mac": "1\n", "deep/x/y": "1\n",
	}
	attributeFiles := []string{
		".gitattributes=# comment\r\n\n*.bat eol=crlf\r\n*.auto text=auto eol=crlf\n[attr]windows text eol=crlf\n*.win windows\n" +
			"is-binary.win binary\n  *.c ident\nwide.txt working-tree-encoding=UTF-16LE\nutf8.txt working-tree-encoding=UTF-8\n" +
			"\"two words\" eol=crlf\ndir eol=crlf\ndir/ eol=crlf\n/root-only eol=crlf\ndeep/** eol=crlf\n",
		"sub/.gitattributes=unset.bat -text\nreset.bat !eol\n*.mac windows\n",
	}
	dir := testkit.TempDir(t)
	for path, content := range files {
		testkit.CreateTree(t, dir, path+"="+content)
	}
	gittest.Run(t, dir, "", "init", "-q", "-b", "main")
	gittest.Run(t, dir, "", "add", "-A")
	testkit.CreateTree(t, dir, attributeFiles...)
	gittest.Run(t, dir, "", "add", ".gitattributes", "sub/.gitattributes")
	treeID := strings.TrimSpace(gittest.Run(t, dir, "", "write-tree"))
	workTree := testkit.TempDir(t)
	gittest.Run(t, dir, "", "checkout-index", "--all", "--prefix="+workTree+"/")
	var expected []string
	for path, content := range files {
		actual, err := os.ReadFile(filepath.Join(workTree, path))
		require.NoError(t, err)
		if string(actual) != content {
			expected = append(expected, path)
		}
	}
	require.Len(t, expected, 10)

	repo, limits := git.Repo{Dir: dir}, model.ScanLimits{MaxEntries: 100}
	listing, err := repo.ListTree(t.Context(), treeID, limits)
	require.NoError(t, err)
	cache := NewCache(t.Context(), nil)
	defer cache.Close()
	listed, err := cache.List(t.Context(), Request{
		Repo: repo, Root: listing.Root, Limits: limits,
		Skip: func(_, name string, _ bool) bool { return name == attributesFileName },
	})
	require.NoError(t, err)
	defer listed.Close()
	require.ElementsMatch(t, expected, listed.Converted)
}

func TestParsePointerMatchesGitLFS(t *testing.T) {
	t.Parallel()
	const version = "version https://git-lfs.github.com/spec/v1\n"
	oid := "oid sha256:" + strings.Repeat("ab", 32) + "\n"
	testCases := map[string]bool{
		version + oid + "size 5\n": true,
		version + oid + "size 5":   true,
		strings.ReplaceAll("\n "+version+"\n"+oid+"size 5\n\n", "\n", "\r\n"):     true,
		"version https://hawser.github.com/spec/v1\n" + oid + "size 5\n":          true,
		"version http://git-media.io/v/2\n" + oid + "size 5\n":                    true,
		version + strings.Replace(oid, "oid", "ext-0-name", 1) + oid + "size 5\n": true,
		"version https://git-lfs.github.com/spec/v2\n" + oid + "size 5\n":         false,
		version + "oid sha256:" + strings.Repeat("AB", 32) + "\nsize 5\n":         false,
		version + oid + "size -5\n":                                               false,
		version + oid + "size 5\nextra line\n":                                    false,
		version + "size 5\n" + oid:                                                false,
		version + oid + "size 99999999999999999999\n":                             false,
	}
	for content, expected := range testCases {
		_, actual := parsePointer([]byte(content))
		require.Equal(t, expected, actual, "%q", content)
	}
	if _, err := exec.LookPath("git-lfs"); err != nil {
		t.Skip("skipped: git-lfs is not installed, so the table was not compared with it")
	}
	for content, expected := range testCases {
		err := gittest.NewCommand(t.TempDir(), content, "lfs", "pointer", "--check", "--stdin").Run()
		require.Equal(t, expected, err == nil, "%q: %v", content, err)
	}
}

// The limit allows one file at a time, so the prefetches wait for each other and most files are read directly.
func TestConcurrentPrefetchesStayWithinTheLimit(t *testing.T) {
	t.Parallel()
	dir := testkit.CreateTree(t, testkit.TempDir(t), "a=1111", "b=2222", "c=3333", "empty=", "large=over the limit")
	gittest.Run(t, dir, "", "init", "-q", "-b", "main")
	gittest.Run(t, dir, "", "add", "-A")
	repo, limits := git.Repo{Dir: dir}, model.ScanLimits{MaxEntries: 100}
	listing, err := repo.ListTree(t.Context(), strings.TrimSpace(gittest.Run(t, dir, "", "write-tree")), limits)
	require.NoError(t, err)
	cache := NewCache(t.Context(), nil)
	defer cache.Close()
	cache.maxPrefetchedBytes = 5

	var readers sync.WaitGroup
	for range 3 {
		listed, err := cache.List(t.Context(), Request{
			Repo: repo, Root: listing.Root, Limits: limits, Skip: func(string, string, bool) bool { return false },
		})
		require.NoError(t, err)
		readers.Go(func() {
			defer listed.Close()
			defer cache.Prefetch(listed.Tree.Root)()
			cache.prefetchMutex.Lock()
			assert.LessOrEqual(t, cache.prefetchedBytes, cache.maxPrefetchedBytes)
			cache.prefetchMutex.Unlock()
			for _, file := range listed.Tree.Root.Children() {
				expected, expectedErr := os.ReadFile(filepath.Join(dir, file.Name))
				actual, err := source.ReadAll(t.Context(), cache, file.Name, file, model.BLAKE3)
				if assert.NoError(t, errors.Join(expectedErr, err)) {
					assert.Equal(t, string(expected), string(actual))
				}
			}
		})
	}
	readers.Wait()
	require.Zero(t, cache.prefetchedBytes)
}
