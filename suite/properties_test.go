//go:build linux || darwin

package suite_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/suite"
	"github.com/snapfreeze/snapfreeze/workspace"
)

// The set of names is small, so patterns overlap, and a path can be a file in one tree and a directory in the next.
var componentNames = []string{"src", "lib", "tests", "solution", "conftest.py", "a_test.py", "é [x]"}

const patternKeys = "tests = ['tests', '*_test.py']\nprotected = ['conftest.py', './absent']\n"

// generateFiles returns testkit.CreateTree entries by their paths. It adds count random entries to files.
func generateFiles(random *rand.Rand, files map[string]string, count int) map[string]string {
	for range count {
		path := testkit.ChooseElement(random, componentNames...)
		for random.IntN(3) > 0 && len(path) < 30 {
			path += "/" + testkit.ChooseElement(random, componentNames...)
		}
		maps.DeleteFunc(files, func(other, _ string) bool {
			return strings.HasPrefix(other, path+"/") || strings.HasPrefix(path, other+"/")
		})
		content := fmt.Sprint(random.Uint64())
		files[path] = path + testkit.ChooseElement(random, "="+content, "="+content, "*="+content, "=", "->missing"+content)
	}
	files["fixed/tests/a_test.py"] = "fixed/tests/a_test.py=test" // Every required pattern has a match.
	return files
}

func stageNames(t *testing.T, result suite.LockResult, names ...string) map[string]string {
	t.Helper()
	var paths []string
	for _, name := range names {
		for _, snapshot := range result.Snapshots {
			if snapshot.Name == name {
				paths = append(paths, snapshot.Path)
			}
		}
	}
	require.Len(t, paths, len(names))
	dest := testkit.TempDir(t) + "/workspace"
	_, err := workspace.StageLayers(t.Context(), paths, dest, workspace.StageOptions{Exact: true, Mtime: workspace.MtimeFixed})
	require.NoError(t, err, names)
	return testkit.DescribeContent(t, dest)
}

func TestDirectoryTaskIsSplitWithoutLoss(t *testing.T) {
	t.Parallel()
	for round := range testkit.GetRoundCount(12, 500) {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			dir, files := testkit.TempDir(t), generateFiles(testkit.NewRandom(round), map[string]string{}, 20)
			files["fixed/solution"] = "fixed/solution=answer"
			testkit.CreateTree(t, dir+"/task", slices.Collect(maps.Values(files))...)
			testkit.CreateTree(t, dir, "suite.toml=[[task]]\npath = 'task'\nsymlinks-under = ['.']\nsolution = ['solution']\n"+patternKeys)
			result, err := lockSuite(t, dir, suite.LockOptions{})
			require.NoError(t, err)
			require.Equal(t, testkit.DescribeContent(t, dir+"/task"), stageNames(t, result, "task:solution", "task:tests"))

			var visible []string
			for path, entry := range files {
				isHidden := func(name string) bool { return name == "solution" || name == "tests" || name == "a_test.py" }
				if !slices.ContainsFunc(strings.Split(path, "/"), isHidden) {
					visible = append(visible, entry)
				}
			}
			require.Equal(t, testkit.DescribeContent(t, testkit.CreateTree(t, dir+"/visible", visible...)), stageNames(t, result, "task"))
			for path := range stageNames(t, result, "task:tests") {
				require.NotContains(t, strings.Split(path, "/"), "solution")
			}
		})
	}
}

func TestCommitTaskReproducesFixCommitTree(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("skipped: needs git")
	}
	random, dir, files := testkit.NewRandom(0), testkit.TempDir(t), map[string]string{}
	gittest.Run(t, dir, "", "init", "-q", "repo")
	taskCount := testkit.GetRoundCount(12, 500)
	var suiteFile strings.Builder
	for index := range taskCount + 1 {
		for _, path := range slices.Sorted(maps.Keys(files)) {
			if random.IntN(4) == 0 {
				delete(files, path)
			}
		}
		workTree := testkit.CreateTree(t, fmt.Sprint(dir, "/tree", index), slices.Collect(maps.Values(generateFiles(random, files, 6)))...)
		gittest.Run(t, workTree, "", "--git-dir", dir+"/repo/.git", "add", "-A")
		gittest.Run(t, dir+"/repo", "", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "--allow-empty", "-qm", "test")
		if age := taskCount - index; age > 0 {
			fmt.Fprintf(&suiteFile, "[[task]]\nname = 't%d'\nrepo = 'repo'\nrev = 'HEAD~%d'\nsolution-rev = 'HEAD~%d'\n%s", index, age, age-1, patternKeys)
		}
	}
	require.NoError(t, os.WriteFile(dir+"/suite.toml", []byte(suiteFile.String()), 0o600))
	result, err := lockSuite(t, dir, suite.LockOptions{})
	require.NoError(t, err)
	for index := range taskCount {
		name := fmt.Sprint("t", index)
		require.Equal(t, testkit.DescribeContent(t, fmt.Sprint(dir, "/tree", index)), stageNames(t, result, name), name)
		require.Equal(t, testkit.DescribeContent(t, fmt.Sprint(dir, "/tree", index+1)), stageNames(t, result, name+":solution", name+":tests"), name)
	}
}
