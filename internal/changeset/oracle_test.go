//go:build linux

package changeset_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/changeset"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func generatePath(random *rand.Rand) string {
	var names []string
	for range 1 + random.IntN(3) {
		names = append(names, testkit.ChooseElement(random, "a", "a", "b", "lib", "build", "x.log", "é f"))
	}
	return filepath.Join(names...)
}

func generateGitignore(random *rand.Rand) (content string) {
	for range 1 + random.IntN(3) {
		content += testkit.ChooseElement(random, "", "", "!") +
			testkit.ChooseElement(random, "*.log", "build/", "lib", "/a", "a/b", "*", "*/", "**/lib/*", ".gitignore", "b/**") + "\n"
	}
	return content
}

// editRandomly makes one edit below dir. An edit that does not apply to the entries that exist has no effect.
func editRandomly(random *rand.Rand, dir string) {
	path, otherPath := filepath.Join(dir, generatePath(random)), filepath.Join(dir, generatePath(random))
	parent := filepath.Dir(path)
	_ = os.MkdirAll(parent, 0o755)
	switch random.IntN(12) {
	case 0, 1, 2, 3:
		_ = os.RemoveAll(path)
		_ = os.WriteFile(path, []byte(testkit.ChooseElement(random, "", "1\n", "2\n", "1\n2", "\x00binary")), 0o644)
	case 4:
		_ = os.RemoveAll(path)
	case 5, 6:
		_ = os.Rename(path, otherPath)
	case 7:
		_ = os.Chmod(path, testkit.ChooseElement[os.FileMode](random, 0o755, 0o775, 0o700))
	case 8:
		_ = os.RemoveAll(path)
		_ = os.Symlink("nowhere", path)
	case 9:
		_ = os.WriteFile(parent+"/.gitignore", []byte(generateGitignore(random)), 0o644)
	case 10:
		_ = os.Remove(parent + "/.gitignore")
	case 11:
		_ = syscall.Mkfifo(parent+"/pipe", 0o644)
	}
}

// TestGitignoreAgreesWithGitAdd compares a commit with a work tree, and with a tar of it. The patch, as git apply
// applies it, and the layer must both produce the same tree as git add -A.
func TestGitignoreAgreesWithGitAdd(t *testing.T) {
	t.Parallel()
	const subtreeCount = 25
	for round := range testkit.GetRoundCount(3, 150) {
		random, dir := testkit.NewRandom(round), t.TempDir()
		repo := testkit.CreateTree(t, dir+"/repo", "README=")
		runGit := func(input string, args ...string) string { return gittest.Run(t, repo, input, args...) }
		editSubtrees := func(editCount int) {
			for index := range subtreeCount * editCount {
				editRandomly(random, fmt.Sprint(repo, "/", index%subtreeCount))
			}
		}
		runGit("", "init", "--template=")
		editSubtrees(15)
		runShell(t, repo, `find . -type p -delete`)
		runGit("", "add", "--force", ".")
		runGit("", "-c", "user.name=t", "-c", "user.email=t@example.invalid", "commit", "-m", "task")
		editSubtrees(12)
		runShell(t, dir, `tar -cf repo.tar repo`)
		runGit("", "add", "-A")
		expectedTreeID := runGit("", "write-tree")
		expectedPaths := strings.Split(strings.TrimSuffix(runGit("", "ls-files", "-z"), "\x00"), "\x00")

		for stripCount, after := range []string{repo, repo + ".tar"} {
			var findings rules.Findings
			changes, err := changeset.Open(t.Context(), changeset.Operand{Path: repo, Revision: "HEAD"}, changeset.Operand{Path: after},
				changeset.Options{Purpose: changeset.ForPatch, Gitignore: true, StripComponents: stripCount}, &findings)
			require.NoError(t, err, findings)
			merged := changes.BuildChangesLayer().ApplyTo(changes.Before.Tree)
			actualPaths := slices.DeleteFunc(listPaths(merged), func(path string) bool { return merged.Lookup(path).IsDir() })
			slices.Sort(actualPaths)
			require.Equal(t, expectedPaths, actualPaths, "round %d, %s", round, after)

			patch := formatPatch(t, changes)
			changes.Close()
			require.NotEmpty(t, changes.Ignored)
			runGit("", "read-tree", "HEAD")
			runGit(patch, "apply", "--cached")
			require.Equal(t, expectedTreeID, runGit("", "write-tree"), "round %d, %s", round, after)
		}
	}
}
