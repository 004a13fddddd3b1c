//go:build linux || darwin

package capture

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

func openSession(t *testing.T, storePath string) *Session {
	t.Helper()
	session, err := NewSession(t.Context(), storePath)
	require.NoError(t, err)
	t.Cleanup(func() { session.Close(t.Context()) })
	return session
}

func createStoreSession(t *testing.T) *Session {
	t.Helper()
	return openSession(t, testkit.TempDir(t)+"/store")
}

func requireCapture(t *testing.T, session *Session, input Input, request Request) *Result {
	t.Helper()
	result, findings, err := session.Capture(t.Context(), input, request)
	require.NoError(t, err, "%v", findings)
	return result
}

func requireTree(t *testing.T, session *Session, input Input) *Tree {
	t.Helper()
	tree, findings, err := session.List(t.Context(), input, Request{})
	require.NoError(t, err, "%v", findings)
	t.Cleanup(tree.Close)
	return tree
}

func listPaths(root *model.Entry) (paths []string) {
	for cursor := range root.All() {
		paths = append(paths, cursor.Path())
	}
	return paths
}

func formatFindings(findings rules.Findings) (lines []string) {
	for _, finding := range findings {
		lines = append(lines, string(finding.Severity)+" "+string(finding.Rule)+" "+finding.Path)
	}
	return lines
}

func runGit(t *testing.T, dir string, args ...string) string {
	t.Helper()
	options := []string{"-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"}
	return strings.TrimSpace(gittest.Run(t, dir, "", append(options, args...)...))
}

// commitEntries adds entries to the repository dir, which it creates if necessary, and returns the commit's id.
func commitEntries(t *testing.T, dir string, entries ...string) string {
	t.Helper()
	testkit.CreateTree(t, dir, entries...)
	runGit(t, dir, "init", "-q", "-b", "main")
	runGit(t, dir, "add", "-A")
	runGit(t, dir, "commit", "-qm", "message")
	return runGit(t, dir, "rev-parse", "HEAD")
}

// createInputs returns functions that provide the same entries as a directory, a commit and an archive.
func createInputs(t *testing.T, entries ...string) map[string]func() Input {
	t.Helper()
	dir, repo := testkit.CreateTree(t, testkit.TempDir(t), entries...), testkit.TempDir(t)
	commitEntries(t, repo, entries...)
	var data bytes.Buffer
	writer := tar.NewWriter(&data)
	require.NoError(t, writer.AddFS(os.DirFS(dir)))
	require.NoError(t, writer.Close())
	return map[string]func() Input{
		"directory": func() Input { return Directory{Path: dir} },
		"commit":    func() Input { return Commit{Dir: repo, Revision: "HEAD"} },
		"archive":   func() Input { return Archive{Reader: bytes.NewReader(data.Bytes())} },
	}
}

func TestEveryInputSelectsTheSamePaths(t *testing.T) {
	t.Parallel()
	exclude := func(patterns ...string) rules.Policy { return rules.Policy{Exclude: patterns} }
	testCases := map[string]struct {
		request                        Request
		paths, ignored, expectedErrors string
	}{
		"exclude": {request: Request{Policy: exclude("./tests", "*.pyc", "solutions")}, paths: "src src/a.py src/tests src/tests/b.py"},
		"exclude inside an excluded directory": {
			request: Request{Policy: exclude("src", "tests", "solutions", "solutions/*.py")},
		},
		"exclude outside the copied paths": {
			request: Request{Task: taskfile.Task{Copy: []string{"tests"}}, Policy: exclude("solutions/*.py")},
			paths:   "tests tests/c.py",
		},
		"ignore": {
			request: Request{Ignore: []string{"tests/", "*.pyc", "/solutions", "absent"}},
			paths:   "src src/a.py", ignored: "solutions src/a.pyc src/tests tests",
		},
		"replace": {
			request: Request{ReplacePaths: []string{"tests"}, Ignore: []string{"*.pyc"}},
			paths:   "src src/tests src/tests/b.py tests tests/c.py",
		},
		"anchored replace":        {request: Request{ReplacePaths: []string{"src/*.py"}}, paths: "src src/a.py"},
		"unmatched name":          {request: Request{Policy: exclude("solution")}, expectedErrors: "--exclude solution matches nothing"},
		"unmatched glob":          {request: Request{Policy: exclude("solution/*")}, expectedErrors: "matches nothing"},
		"unmatched replace":       {request: Request{ReplacePaths: []string{"tests", "./test"}}, expectedErrors: "--replace-path ./test matches nothing"},
		"replace with copy":       {request: Request{ReplacePaths: []string{"x"}, Task: taskfile.Task{Copy: []string{"src"}}}, expectedErrors: "mutually exclusive"},
		"copy of an ignored path": {request: Request{Ignore: []string{"src"}, Task: taskfile.Task{Copy: []string{"src"}}}, expectedErrors: "matches --ignore"},
	}
	session := createStoreSession(t)
	for inputName, newInput := range createInputs(t, "src/a.py=1", "src/a.pyc=2", "src/tests/b.py=3", "tests/c.py=4", "solutions/d.py=5") {
		for name, testCase := range testCases {
			t.Run(inputName+"/"+name, func(t *testing.T) {
				result, _, err := session.Capture(t.Context(), newInput(), testCase.request)
				if testCase.expectedErrors != "" {
					require.ErrorIs(t, err, fs.ErrInvalid)
					require.ErrorContains(t, err, testCase.expectedErrors)
					return
				}
				require.NoError(t, err)
				require.Equal(t, testCase.paths, strings.Join(listPaths(result.Layout.Tree), " "))
				require.Equal(t, testCase.ignored, strings.Join(result.Ignored, " "))
			})
		}
	}
}

func TestUnmatchedPatternsCanBeAllowed(t *testing.T) {
	t.Parallel()
	session, input := openSession(t, ""), Directory{Path: testkit.CreateTree(t, testkit.TempDir(t), "a=1", "b=2")}
	request := Request{Policy: rules.Policy{Exclude: []string{"b", "c"}}, AllowUnmatched: true}
	_, findings, err := session.Capture(t.Context(), input, request)
	require.NoError(t, err)
	require.Equal(t, []string{"warn pattern-unmatched ."}, formatFindings(findings))

	request.SkipPatternCheck = true
	tree, findings, err := session.List(t.Context(), input, request)
	require.NoError(t, err)
	defer tree.Close()
	require.Empty(t, findings)
	require.Equal(t, []string{"c"}, tree.UnmatchedExcludes)
}

func TestSessionWithoutStoreProducesTheSameDigests(t *testing.T) {
	t.Parallel()
	repo := testkit.TempDir(t)
	commitEntries(t, repo, "a=1", "b*=1", "old/c=2", "old/tests/d=3", "tests/e=4")
	runGit(t, repo, "rm", "-rq", "old")
	commitEntries(t, repo, "a=5", "link->a", "new/tests/f=6", "tests/e=7")
	isTest := relpath.Globs{"tests"}.Match

	var digests [2][]string
	for index, session := range []*Session{createStoreSession(t), openSession(t, "")} {
		before := requireTree(t, session, Commit{Dir: repo, Revision: "HEAD^"})
		after := requireTree(t, session, Commit{Dir: repo, Revision: "HEAD"})
		task := requireCapture(t, session, before, Request{})
		tests := requireCapture(t, session, after, Request{ReplacePaths: []string{"tests"}})
		solution := requireCapture(t, session, TreeChanges{Before: before, After: after, Skip: isTest}, Request{Base: task.Digest})

		require.Equal(t, []string{"new", "new/tests", "new/tests/f", "tests", "tests/e"}, listPaths(tests.Layout.Tree))
		require.Equal(t, []string{"a", "link"}, listPaths(solution.Layout.Tree))
		require.Equal(t, taskfile.File{Base: task.Digest, Removed: []string{"old"}, Changes: taskfile.BySolution}, solution.Layout.Task)
		require.Equal(t, task.Digest, requireCapture(t, session, Commit{Dir: repo, Revision: "HEAD^"}, Request{}).Digest)
		require.Equal(t, session.hasStore(), task.Path != "")
		digests[index] = []string{task.Digest.String(), tests.Digest.String(), solution.Digest.String()}
	}
	require.Equal(t, digests[0], digests[1])
}

func TestDisplayPrefixAppliesToFindingsAndWaivers(t *testing.T) {
	t.Parallel()
	session, input := openSession(t, ""), Directory{Path: testkit.CreateTree(t, testkit.TempDir(t), "a=1", "one->a", "two->a")}
	waiver := rules.Waiver{Rule: rules.SymlinkForbidden, Path: "tasks/t/one", Reason: "test"}
	_, findings, err := session.Capture(t.Context(), input, Request{DisplayPrefix: "tasks/t", Policy: rules.Policy{Allow: []rules.Waiver{waiver}}})
	require.ErrorIs(t, err, rules.ErrViolation)
	require.Equal(t, []string{"allowed symlink-forbidden tasks/t/one", "error symlink-forbidden tasks/t/two"}, formatFindings(findings))
}

func TestMtimesAreRecordedInLayoutOrderAndClamped(t *testing.T) {
	t.Parallel()
	dir := testkit.CreateTree(t, testkit.TempDir(t), "future=1", "tool=2", "z/old=3")
	for path, seconds := range map[string]int64{"": 10, "future": 4e9, "tool": 20, "z": 30, "z/old": 40} {
		require.NoError(t, os.Chtimes(filepath.Join(dir, path), time.Time{}, time.Unix(seconds, 5)))
	}
	task := taskfile.Task{Copy: []string{"future", "z"}, Dependencies: []taskfile.Dependency{{Source: "tool", Target: "bin/tool"}}}
	start := time.Now()
	result := requireCapture(t, createStoreSession(t), Directory{Path: dir}, Request{Task: task, PreserveMtime: true})

	require.Equal(t, []string{"bin", "bin/tool", "future", "z", "z/old"}, listPaths(result.Layout.Tree))
	mtimes := result.Layout.Task.Mtimes
	require.Equal(t, []int64{10e9 + 5, 20e9 + 5, 20e9 + 5, mtimes[3], 30e9 + 5, 40e9 + 5}, mtimes)
	require.WithinRange(t, time.Unix(0, mtimes[3]), start, time.Now())
}

func TestChangedDirectoryIsNotPublished(t *testing.T) {
	t.Parallel()
	session, dir := createStoreSession(t), testkit.CreateTree(t, testkit.TempDir(t), "a=1")
	tree := requireTree(t, session, Directory{Path: dir})
	testkit.CreateTree(t, dir, "b=2")
	_, _, err := session.Capture(t.Context(), tree, Request{})
	require.ErrorIs(t, err, model.ErrChanged)
	manifests, err := filepath.Glob(session.storePath + "/*.manifest")
	require.NoError(t, err)
	require.Empty(t, manifests)
}

func TestImportFilesAreCheckedWhenAlreadyStored(t *testing.T) {
	t.Parallel()
	session := createStoreSession(t)
	weights := "weights.pth=\x00" + strings.Repeat("/outside\n", 300_000)
	for name, newInput := range createInputs(t, "site/a.pth=/outside/src\n", weights) {
		requireCapture(t, session, newInput(), Request{Policy: rules.Policy{AllowTarget: []string{"/outside"}}})
		_, findings, err := session.Capture(t.Context(), newInput(), Request{})
		require.ErrorIs(t, err, rules.ErrViolation, name)
		require.Equal(t, []string{"error import-escapes site/a.pth"}, formatFindings(findings), name)
	}
}

func TestPinMismatchNamesTheChangedPaths(t *testing.T) {
	t.Parallel()
	session, dir := createStoreSession(t), testkit.CreateTree(t, testkit.TempDir(t), "a=1", "b=2")
	request := Request{Lock: Lock{Path: testkit.TempDir(t) + "/suite.lock", Name: "task"}}
	requireCapture(t, session, Directory{Path: dir}, request)
	testkit.CreateTree(t, dir, "a=3", "c=4")
	_, findings, err := session.Capture(t.Context(), Directory{Path: dir}, request)
	require.ErrorIs(t, err, rules.ErrViolation)
	require.Len(t, findings, 1)
	require.Contains(t, findings[0].Hint, "modified a, added c; ")
}

func TestMissingCopyPathSuggestsSimilarPath(t *testing.T) {
	t.Parallel()
	session, input := openSession(t, ""), Directory{Path: testkit.CreateTree(t, testkit.TempDir(t), "cafe\u0301=1", "tests/a=2")}
	for path, expected := range map[string]string{"caf\u00e9": "only in Unicode normalization", "test": "did you mean tests?"} {
		_, _, err := session.Capture(t.Context(), input, Request{Task: taskfile.Task{Copy: []string{path}}})
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.ErrorContains(t, err, expected)
	}
}

func TestCopyOfTheRootWritesAnEmptyTaskFile(t *testing.T) {
	t.Parallel()
	input := Directory{Path: testkit.CreateTree(t, testkit.TempDir(t), "a=1")}
	result := requireCapture(t, openSession(t, ""), input, Request{Task: taskfile.Task{Copy: []string{"."}}})
	require.Equal(t, []string{taskfile.Name, "a"}, listPaths(result.Manifest.Root))
}

func TestUnmountedOverlayIsNotCaptured(t *testing.T) {
	t.Parallel()
	session := createStoreSession(t)
	atRoot, below := createInputs(t, state.MountPointMarker+"="), createInputs(t, "a=1", "ws/"+state.MountPointMarker+"=")
	for _, name := range []string{"directory", "archive"} {
		for _, input := range []Input{atRoot[name](), below[name]()} {
			_, _, err := session.Capture(t.Context(), input, Request{})
			require.ErrorIs(t, err, state.ErrNotMounted, name)
		}
		requireCapture(t, session, below[name](), Request{Task: taskfile.Task{Copy: []string{"a"}}})
	}
}
