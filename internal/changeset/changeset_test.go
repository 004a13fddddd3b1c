//go:build linux

package changeset_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/changeset"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/git/ignore"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// fixture contains a task's directory, and a copy that a run has edited.
type fixture struct {
	*testing.T
	task, workspace string
	findings        rules.Findings
}

func newFixture(t *testing.T, script string, entries ...string) *fixture {
	dir := t.TempDir()
	f := &fixture{T: t, task: testkit.CreateTree(t, dir+"/task", entries...), workspace: testkit.CreateTree(t, dir+"/ws", entries...)}
	runShell(t, f.workspace, script)
	return f
}

func runShell(t *testing.T, dir, script string) {
	command := exec.CommandContext(t.Context(), "bash", "-ec", script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, output)
}

func (f *fixture) tryOpen(options changeset.Options) (*changeset.Changeset, error) {
	f.findings = nil
	changes, err := changeset.Open(f.Context(), changeset.Operand{Path: f.task}, changeset.Operand{Path: f.workspace}, options, &f.findings)
	if err == nil {
		f.Cleanup(changes.Close)
	}
	return changes, err
}

func (f *fixture) open(options changeset.Options) *changeset.Changeset {
	changes, err := f.tryOpen(options)
	require.NoError(f, err, f.findings)
	return changes
}

// requireFindings compares the findings, each as "SEVERITY RULE PATH".
func (f *fixture) requireFindings(expected ...string) {
	f.Helper()
	var actual []string
	for _, finding := range f.findings {
		actual = append(actual, string(finding.Severity)+" "+string(finding.Rule)+" "+finding.Path)
	}
	require.ElementsMatch(f, expected, actual)
}

func requireChanges(t *testing.T, changes *changeset.Changeset, expected ...string) {
	t.Helper()
	var actual []string
	for _, change := range changes.ListChanges() {
		actual = append(actual, string(change.Kind)+" "+change.Path)
	}
	require.Equal(t, expected, actual)
}

func formatPatch(t *testing.T, changes *changeset.Changeset) string {
	var patch strings.Builder
	require.NoError(t, changes.WritePatch(t.Context(), &patch, 1<<20))
	return patch.String()
}

func listPaths(tree *model.Entry) (paths []string) {
	for cursor := range tree.All() {
		paths = append(paths, cursor.Path())
	}
	return paths
}

func TestLayerHasChangedEntriesAndTopmostRemovals(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `echo 2 >a/edited; rm -r gone retyped; echo f >retyped; mkdir .git; : >.snapfreeze-ci.toml; : >.snapfreeze-task.json`,
		"a/edited=1", "a/same=1", "gone/deep/f=1", "retyped/f=1")
	layer := f.open(changeset.Options{Purpose: changeset.ForLayer}).BuildChangesLayer()
	require.Equal(t, []string{".snapfreeze-ci.toml", "a", "a/edited", "retyped"}, listPaths(layer.Tree))
	require.Equal(t, []string{"gone"}, layer.Task.Removed)
	f.requireFindings("warn change-omitted .snapfreeze-task.json")
}

func TestBuildLayerRetainsSkippedPaths(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `rm -r a; echo 1 >new`, "a/test=1", "a/source=1")
	before, _ := gittest.List(t, f.task, true)
	after, _ := gittest.List(t, f.workspace, true)
	layer := changeset.BuildLayer(compare.Comparison{Skip: relpath.Globs{"test"}.Match}, before, after)
	require.Equal(t, []string{"a", "a/test", "new"}, listPaths(layer.ApplyTo(before)))
}

func TestGitignoreNeverIncludesTheEnvironment(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `echo '!*' >.gitignore; rm .venv/.gitignore; echo 2 >src/a; rm -r old
		echo x >.venv/evil.pth; echo x >.venv/lib/evil.pth; echo 2 >build/o; echo 2 >dependencies/d
		mkdir src/dependencies lib; echo x >src/dependencies/d; ln -s ../src lib/dependencies; echo x >lib/new.log`,
		".gitignore=build/\n*.log\ndependencies/\n", ".venv/.gitignore=*\n", ".venv/lib/m=1", "build/o=1", "dependencies/d=1",
		"src/a=1", "old/f=1", "old/run.log=1")
	changes := f.open(changeset.Options{Purpose: changeset.ForLayer, Gitignore: true})
	requireChanges(t, changes, "modified .gitignore", "added lib", "added lib/new.log", "removed old/f", "modified src/a")
	require.Equal(t, []string{
		".venv/.gitignore", ".venv/evil.pth", ".venv/lib/evil.pth", "build/o", "dependencies/d", "lib/dependencies", "old/run.log",
		"src/dependencies",
	}, changes.Ignored)
	f.requireFindings("warn change-omitted .venv/.gitignore", "warn change-omitted .venv/evil.pth", "warn change-omitted .venv/lib",
		"warn change-omitted build", "warn change-omitted dependencies", "warn change-omitted lib/dependencies",
		"warn change-omitted old/run.log", "warn change-omitted src/dependencies", "warn input-suspicious lib/new.log")
}

func TestGitignoreOmitsUntrackableEntries(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `mkdir -p vendor/.git venv/lib empty; : >vendor/.git/HEAD; : >vendor/f; echo '*' >venv/.gitignore; : >venv/lib/m
		mkfifo pipe; rm replaced; mkfifo replaced`, "replaced=1")
	changes := f.open(changeset.Options{Purpose: changeset.ForLayer, Gitignore: true})
	requireChanges(t, changes, "removed replaced", "added vendor", "added vendor/f")
	require.Equal(t, []string{"empty", "pipe", "replaced", "vendor/.git", "venv"}, changes.Ignored)
	f.requireFindings()
}

func TestGitignoreRemovesDirectoriesWithoutTrackedFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `rm old/sub/a.py kept/a.py; : >old/sub/a.pyc; : >empty/a.pyc`,
		".gitignore=*.pyc\n", "old/sub/a.py=1", "kept/a.py=1", "kept/excluded=1", "empty/")
	changes := f.open(changeset.Options{Purpose: changeset.ForLayer, Gitignore: true, Exclude: relpath.Globs{"excluded"}})
	require.Equal(t, []string{"kept/a.py", "old"}, changes.BuildChangesLayer().Task.Removed)
}

func TestExcludedGitignoreUsesTaskVersion(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `echo fix.py >.gitignore; : >fix.py; : >run.log`, ".gitignore=*.log\n")
	requireChanges(t, f.open(changeset.Options{Gitignore: true, Exclude: relpath.Globs{".gitignore"}}), "added fix.py")
	requireChanges(t, f.open(changeset.Options{Gitignore: true}), "modified .gitignore", "added run.log")
}

func TestIgnoreOmitsOnlyAdditions(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `echo 2 >old.pyc; rm gone.pyc; mkdir -p new/__pycache__ empty; : >new/__pycache__/m; : >new.pyc; : >out/new`,
		"old.pyc=1", "gone.pyc=1", "out/keep=1")
	patterns, err := ignore.LoadPatterns(t.Context(), []string{"*.pyc", "__pycache__/", "/out", "unmatched"}, nil)
	require.NoError(t, err)
	changes := f.open(changeset.Options{Purpose: changeset.ForLayer, Ignore: patterns})
	requireChanges(t, changes, "added empty", "removed gone.pyc", "modified old.pyc")
	require.Equal(t, []string{"new", "new.pyc", "out/new"}, changes.Ignored)
}

func TestPatternsMustMatchOnEitherSide(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `rm -r tests; mkdir cache; : >cache/m.pyc`, ".gitignore=cache/\n", "tests/a_test.go=1", "src/a.go=1")
	options := changeset.Options{Purpose: changeset.ForPatch, Gitignore: true, Exclude: relpath.Globs{"*.pyc", "*_test.go", "tests/"}}
	requireChanges(t, f.open(options))

	for _, options := range []changeset.Options{
		{Purpose: changeset.ForPatch, Exclude: relpath.Globs{"test/*"}},
		{Purpose: changeset.ForLayer, Exclude: relpath.Globs{"src/a.go/"}},
		{Purpose: changeset.ForPatch, Only: relpath.Globs{"*.go", "*.rs"}},
		{Purpose: changeset.ForListing, Only: relpath.Globs{"*.rs"}},
	} {
		_, err := f.tryOpen(options)
		require.ErrorIs(t, err, fs.ErrInvalid, options)
		options.AllowUnmatched = true
		f.open(options)
		f.requireFindings("warn pattern-unmatched .")
	}
}

func TestOnlyLeavesOtherPathsUnchanged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `rm -r dir file; mkdir file new; : >file/a.py; : >new/a.py; : >new/a.txt`, "dir/a.py=1", "dir/a.txt=1", "file=1")
	changes := f.open(changeset.Options{Purpose: changeset.ForLayer, Only: relpath.Globs{"*.py"}})
	require.Equal(t, []string{"dir", "dir/a.txt", "file", "new", "new/a.py"}, listPaths(changes.BuildChangesLayer().ApplyTo(changes.Before.Tree)))
	f.requireFindings("warn target-type file")
}

func TestExcludedPathCannotAppearThroughSymlink(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		pattern, script string
		isOmitted       bool
	}{
		{"pkg/conftest.py", `mv pkg real; ln -s real pkg; : >real/conftest.py`, true},
		{"p*/sub/*.py", `mv pkg real; ln -s real pkg; ln -s . real/sub`, true},
		{"pkg/", `rm -r pkg; mkdir real; ln -s real pkg`, true},
		{"pkg/conftest.py", `mv pkg real; ln -s real pkg`, false},
		{"**/conftest.py", `mv pkg real; ln -s real pkg; ln -s . real/cycle`, false},
	} {
		f := newFixture(t, c.script, "pkg/a.py=1")
		changes := f.open(changeset.Options{Purpose: changeset.ForLayer, Exclude: relpath.Globs{c.pattern}, AllowUnmatched: true})
		require.Equal(t, c.isOmitted, changes.BuildChangesLayer().Tree.FindChild("pkg") == nil, c.script)
	}
}

func TestOnlyOwnerExecuteBitIsCompared(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `echo 2 >edited; echo 1 >added; chmod -R g+rwx .; chmod u-x tool`, "same=1", "edited=1", "tool*=1")
	changes := f.open(changeset.Options{Purpose: changeset.ForPatch})
	requireChanges(t, changes, "added added", "modified edited", "exec tool")
	require.Equal(t, 1, strings.Count(formatPatch(t, changes), "100755"))
	require.NoError(t, changes.VerifyUnchanged(t.Context(), changes.BuildChangesLayer().Tree))

	require.NoError(t, os.Chmod(f.workspace+"/added", 0o600))
	require.ErrorIs(t, changes.VerifyUnchanged(t.Context(), changes.BuildChangesLayer().Tree), model.ErrChanged)
}

func TestPatchWritesRenamesOutsideTheSizeLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `mkdir new; mv old/a old/b old/link new; chmod +x new/b; rmdir old; echo 12345 >extra`,
		"old/a=same content", "old/b=same content", "old/link->a")
	var patch strings.Builder
	require.NoError(t, f.open(changeset.Options{Purpose: changeset.ForPatch}).WritePatch(t.Context(), &patch, 6))
	for _, name := range []string{"a", "b", "link"} {
		require.Contains(t, patch.String(), "rename from old/"+name+"\nrename to new/"+name+"\n")
	}
	gittest.Run(t, f.task, patch.String(), "apply")
	require.Equal(t, testkit.DescribeContent(t, f.workspace), testkit.DescribeContent(t, f.task))
}

func TestPatchWarnsOnlyOfHunksThatAreNotUTF8(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `for name in near far; do echo new >>$name; done; printf '\0\xff' >binary`, "near=caf\xe9\n", "far=caf\xe9\n\n\n\n")
	formatPatch(t, f.open(changeset.Options{Purpose: changeset.ForPatch}))
	f.requireFindings("warn content-conversion near")
}

func TestSizeFindingsNameTheLargestFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `truncate -s 900G sparse; truncate -s 1M second; echo 2 >a`, "a=1")
	err := f.open(changeset.Options{Purpose: changeset.ForPatch}).WritePatch(t.Context(), new(strings.Builder), 100<<20)
	require.ErrorIs(t, err, rules.ErrViolation)
	f.requireFindings("error tree-too-large sparse")
	require.Contains(t, f.findings[0].Message, "sparse (900 GiB), second (1.0 MiB)")

	applyPolicy := func(policy rules.Policy, skipInvalid bool) (*changeset.Changeset, error) {
		checker, err := rules.Compile(policy, rules.ForCapture)
		require.NoError(t, err)
		changes := f.open(changeset.Options{Purpose: changeset.ForLayer})
		return changes, changes.ApplyPolicy(t.Context(), checker, skipInvalid)
	}
	_, err = applyPolicy(rules.Policy{MaxTotalSize: new(rules.Limit(1 << 20))}, false)
	require.ErrorIs(t, err, rules.ErrViolation)
	f.requireFindings("error tree-too-large sparse")

	_, err = applyPolicy(rules.Policy{}, false)
	require.ErrorIs(t, err, rules.ErrViolation)
	f.requireFindings("error file-too-large sparse")

	changes, err := applyPolicy(rules.Policy{}, true)
	require.NoError(t, err)
	requireChanges(t, changes, "modified a", "added second")
}

func TestPatchOmitsAnEscapingChainAndKeepsOtherSymlinks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `ln -s d/e inside; ln -s ../nowhere k0`, "d/e/f=1")
	const linkCount = 1000 // Exceeds 40 symlink hops per check times the number of checks.
	for index := 1; index < linkCount; index++ {
		require.NoError(t, os.Symlink(fmt.Sprint("k", index-1, "/../../d/e"), fmt.Sprint(f.workspace, "/k", index)))
	}
	changes := f.open(changeset.Options{Purpose: changeset.ForPatch})
	formatPatch(t, changes)
	requireChanges(t, changes, "added inside")
	require.Len(t, f.findings, linkCount)
}

func TestPatchRejectsUnlistedEntries(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `mkdir -p `+strings.Repeat("d/", model.MaxDepth+1), "a=1")
	_, err := f.tryOpen(changeset.Options{Purpose: changeset.ForPatch})
	require.ErrorIs(t, err, rules.ErrViolation)
	require.Equal(t, rules.TooDeep, f.findings[0].Rule)
}
