//go:build linux || darwin

package suite_test

import (
	"io/fs"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/suite"
	"github.com/snapfreeze/snapfreeze/tree"
)

func copySample(t *testing.T) string {
	t.Helper()
	dir := testkit.TempDir(t)
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/sample")))
	return dir
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func lockSuite(t *testing.T, dir string, options suite.LockOptions) (suite.LockResult, error) {
	return suite.Lock(t.Context(), dir+"/suite.toml", dir+"/store", options)
}

func TestSampleDigestsAreStable(t *testing.T) {
	t.Parallel()
	clean := readFile(t, "testdata/sample/suite.toml")
	for _, content := range []string{clean, "\ufeff" + strings.ReplaceAll(strings.ReplaceAll(clean, "tests =", "TESTS ="), "\n", "\r\n\r\n")} {
		dir := testkit.CreateTree(t, copySample(t), "suite.toml="+content)
		require.NoError(t, os.Remove(dir+"/suite.lock"))
		var progress tree.Progress
		result, err := suite.Lock(tree.WithProgress(t.Context(), &progress), dir+"/suite.toml", dir+"/store", suite.LockOptions{})
		require.NoError(t, err)
		require.Empty(t, result.Findings)
		require.Equal(t, readFile(t, "testdata/sample/suite.lock"), readFile(t, result.LockPath))
		require.Equal(t, []int64{2, 2}, []int64{progress.Tasks.Load(), progress.TotalTasks.Load()})
	}
}

func TestInvalidSuiteNamesLineAndTask(t *testing.T) {
	t.Parallel()
	const directory, commit = "[[task]]\npath = 'tasks/*'\n", "[[task]]\nname = 'x'\nrepo = '.'\nrev = 'HEAD'\n"
	dir := copySample(t)
	original := readFile(t, dir+"/suite.lock")
	for _, testCase := range []struct{ content, expected string }{
		{"", `:1: .*no \[\[task\]\]`},
		{"[[tasks]]\n", `:1: .*unknown key "tasks"`},
		{directory + "solutions = ['a']\n", `:3: task "tasks/\*": .*unknown key "solutions"`},
		{directory + "rev = 'HEAD'\n", `:3: task .*mutually exclusive`},
		{directory + "suite = 'a.toml'\n", `:3: task .*policy file`},
		{directory + "on = ''\n", `:3: task .*must not be empty`},
		{directory + "on = 'tasks/sum'\n", `:3: task .*belongs to the task`},
		{directory + "tests = ['!a']\n", `:3: task .*"!a"`},
		{directory + "labels = { commit = 'a' }\n", `:3: task .*reserved`},
		{directory + "tests = ['./tests', './test']\n", `:3: task .*"./test" matches nothing`},
		{directory + "solution = ['answer.*']\n", `:3: task .*"answer.\*" matches nothing`},
		{directory + "exclude = ['notes']\n", `:3: task .*"notes" matches nothing`},
		{directory + "[[task]]\npath = 'tasks/sum'\n", `:4: task "tasks/sum": .*repeated`},
		{directory + "[[task]]\npath = 'tasks/sum/tests'\n", `:4: task .*inside the task "tasks/sum"`},
		{"[[task]]\npath = 'task/*'\n", `:2: task .*matches no directory`},
		{"[[task]]\npath = '.'\n", `:2: task .*contains the suite file`},
		{"[[task]]\npath = '/tasks/*'\n", `:2: task .*must be relative`},
		{"[[task]]\nname = 'x'\nrepo = '.'\n", `:1: task "x": .*rev is missing`},
		{commit + "tests = ['tests']\n", `:5: task "x": .*requires solution-rev`},
		{commit + "solution = ['a']\n", `:5: task "x": .*requires path`},
		{strings.ReplaceAll(commit, "x", "caf\u00e9") + strings.ReplaceAll(commit, "x", "cafe\u0301"), `:6: task .*repeated`},
		{strings.Repeat("[[task]]\n", suite.MaxTasks+1), `limit of 20000 tasks`},
		{strings.Repeat("#", suite.MaxFileBytes+1), `limit of 8.0 MiB`},
	} {
		testkit.CreateTree(t, dir, "suite.toml="+testCase.content)
		_, err := lockSuite(t, dir, suite.LockOptions{Update: true})
		require.ErrorIs(t, err, fs.ErrInvalid, testCase.expected)
		require.Regexp(t, testCase.expected, err.Error())
		require.Equal(t, original, readFile(t, dir+"/suite.lock"))
	}
}

func TestPatternMayMatchInAnUnnamedTask(t *testing.T) {
	t.Parallel()
	dir := testkit.CreateTree(t, copySample(t), "suite.lock=",
		"suite.toml=[[task]]\npath = 'tasks/*'\nsolution = ['./solution.txt', 'tests/solution.txt']\nexclude = ['runner.cfg']\n")
	result, err := lockSuite(t, dir, suite.LockOptions{Names: []string{"tasks/sum"}})
	require.NoError(t, err)
	require.Len(t, result.Snapshots, 2)
	require.NotContains(t, readFile(t, result.LockPath), "greet")

	testkit.CreateTree(t, dir, "suite.toml=[[task]]\npath = 'tasks/sum'\n[[task]]\npath = 'tasks/greet'\nsolution = ['typo']\n")
	_, err = lockSuite(t, dir, suite.LockOptions{Names: []string{"tasks/sum"}, Update: true})
	require.ErrorContains(t, err, `"typo" matches nothing`)
}

func TestTableWaiverStartsAtTaskRoot(t *testing.T) {
	t.Parallel()
	dir := testkit.CreateTree(t, copySample(t), "tasks/sum/hint.txt=5\n", "tasks/sum/docs/hint.txt=5\n", "suite.lock=")
	const waiver = "[[task.allow]]\nrule = 'solution-leak'\npath = './hint.txt'\nreason = 'reviewed'\n"
	testkit.CreateTree(t, dir, "suite.toml="+readFile(t, dir+"/suite.toml")+waiver)
	result, err := lockSuite(t, dir, suite.LockOptions{})
	require.ErrorIs(t, err, policy.ErrViolation)
	severityByPath := map[string]policy.Severity{}
	for _, finding := range result.Findings {
		severityByPath[finding.Path] = finding.Severity
	}
	require.Equal(t, map[string]policy.Severity{"tasks/sum/hint.txt": policy.Allowed, "tasks/sum/docs/hint.txt": policy.Error}, severityByPath)
}

func TestTaskUsesHashAlgorithmFromLockFile(t *testing.T) {
	t.Parallel()
	dir := copySample(t)
	_, err := lockSuite(t, dir, suite.LockOptions{Hash: tree.SHA256})
	require.ErrorIs(t, err, policy.ErrViolation)
	_, err = lockSuite(t, dir, suite.LockOptions{Hash: tree.SHA256, Update: true})
	require.NoError(t, err)
	result, err := lockSuite(t, dir, suite.LockOptions{})
	require.NoError(t, err)
	require.False(t, result.Changed)
	require.Equal(t, 6, strings.Count(readFile(t, result.LockPath), "sha256:"))
}

func TestConcurrentLocksPreserveAllLines(t *testing.T) {
	t.Parallel()
	dir := testkit.CreateTree(t, copySample(t), "suite.lock=")
	errs := make([]error, 2)
	var calls sync.WaitGroup
	for index, name := range []string{"tasks/greet", "tasks/sum"} {
		calls.Go(func() { _, errs[index] = lockSuite(t, dir, suite.LockOptions{Names: []string{name}}) })
	}
	calls.Wait()
	require.Equal(t, []error{nil, nil}, errs)
	require.Equal(t, readFile(t, "testdata/sample/suite.lock"), readFile(t, dir+"/suite.lock"))
}
