//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// initialRepository creates a repository that has findings of many kinds before any audit runs.
const initialRepository = `git init -q -b main .
printf 'max-file-size = "1k"\n[[allow]]\nrule = "file-too-large"\npath = "lock.yaml"\nreason = "generated"\n' > .snapfreeze.toml
mkdir d docs; seq 2000 > d/big; ln -s ../../out d/escape; echo 1 > d/Twin; echo 2 > d/twin; echo 3 > d/aux
echo 4 > docs/guide; ln -s docs/guide guide; ln -s guide docs/index; seq 500 > lock.yaml
git add -A; git commit -qm old`

// scriptedHistory is replayed in order. Each step leaves its changes uncommitted; a step that introduces an error is reverted.
var scriptedHistory = []struct {
	script         string
	expectedErrors []string
}{
	{`echo 1 > plain`, nil},
	{`git mv d e`, nil},
	{`seq 1500 > e/big; echo edited > e/twin; seq 900 > lock.yaml`, nil},
	{`seq 1501 > e/big`, []string{"file-too-large e/big"}},
	{`cp e/big e/copy`, []string{"file-too-large e/copy"}},
	{`mv e/big e/renamed; mv e/escape e/moved-escape`, nil},
	{`mkdir f; seq 1400 > f/renamed; rm e/renamed`, nil},
	{`rm f/renamed; seq 2 1000 > other`, []string{"file-too-large other"}},
	{`ln -sfn ../../elsewhere e/moved-escape; echo 3 > e/TWIN`, []string{"name-collision e/Twin", "symlink-escapes e/moved-escape"}},
	{`git mv docs manual`, []string{"symlink-broken guide"}},
	{`mv guide f/guide`, []string{"symlink-broken f/guide"}},
	{`git mv docs manual; ln -sfn manual/guide guide`, nil},
	{`rm guide; printf manual/guide > guide`, []string{"symlink-destroyed guide"}},
	// Add findings on main. Merging main into the branch must not report these findings as new.
	{`git checkout -q main; seq 3000 > huge; ln -s /etc absolute; git add -A; git commit -qnm main
	  git checkout -q topic; git merge -q --no-commit main`, nil},
	{`git checkout -q main; echo 1 > more; git add -A; git commit -qnm main
	  git checkout -q topic; git merge -q --no-commit main; ln -s ../outside in-merge`, []string{"symlink-escapes in-merge"}},
	{`git merge -q --no-commit main`, nil},
}

var errorLine = regexp.MustCompile(`(?m)^ *error: (\S+): .*\[(\S+)\]$`)

// hookFixture has the initialRepository in "repo", on the branch topic.
type hookFixture struct {
	fixture
	// prelude is prepended to each shell command.
	prelude string
}

func newHookFixture(t *testing.T, prelude string) hookFixture {
	t.Helper()
	t.Parallel()
	p := hookFixture{newFixture(t), prelude}
	p.createTree(".", "repo/")
	p.runInRepo(initialRepository + "; git checkout -qb topic")
	return p
}

// configureFramework writes an untracked .pre-commit-config.yaml that has the project's own hook definition.
func (p hookFixture) configureFramework() {
	p.Helper()
	definition, err := os.ReadFile("../../.pre-commit-hooks.yaml")
	if err != nil {
		p.Skipf("skipped: %v", err)
	}
	local := strings.NewReplacer("language: golang", "language: system", "\n", "\n  ").Replace("\n" + string(definition))
	p.createTree("repo", ".pre-commit-config.yaml=repos:\n- repo: local\n  hooks:"+local, ".git/info/exclude=.pre-commit-config.yaml")
}

func (p hookFixture) runInRepo(script string) {
	p.Helper()
	p.runShell(p.prelude + "\ncd repo\n" + script)
}

// requireErrors runs command in the repository. It must exit 1 with exactly the expected errors, or 0 if there are none.
func (p hookFixture) requireErrors(expected []string, command string) {
	p.Helper()
	var actual []string
	output := p.expectExit(min(len(expected), 1), "sh", "-c", p.prelude+"\ncd repo; "+command+" 2>&1").getOutput()
	for _, match := range errorLine.FindAllStringSubmatch(output, -1) {
		actual = append(actual, match[2]+" "+match[1])
	}
	require.ElementsMatch(p, expected, actual, "%s\n%s", command, output)
}

// replayHistory checks each step with git commit, and after committing it with rangeCommand.
func (p hookFixture) replayHistory(rangeCommand string) {
	for index, step := range scriptedHistory {
		p.Log(step.script)
		p.runInRepo(step.script + "; git add -A")
		p.requireErrors(step.expectedErrors, "git commit -qm hooked")
		// The range of a merge commit starts at the merged branch.
		p.runInRepo("git diff --cached --quiet || git commit -qnm step" + strconv.Itoa(index) +
			"; git tag -f before $(git rev-parse -q --verify HEAD^2 || git rev-parse HEAD^)")
		p.requireErrors(step.expectedErrors, rangeCommand)
		if step.expectedErrors != nil {
			p.runInRepo("git reset -q --hard HEAD^")
		}
	}
}

func TestHistoryThroughHookAndSince(t *testing.T) {
	p := newHookFixture(t, "")
	p.run(0, "hook", "install", "repo")
	p.replayHistory("snapfreeze audit --since before")
	p.requireErrors(nil, "snapfreeze audit --since main")
}

func TestHistoryThroughFrameworks(t *testing.T) {
	testkit.RequireSlowTests(t)
	for _, framework := range []string{"pre-commit", "prek"} {
		t.Run(framework, func(t *testing.T) {
			requirePrograms(t, framework)
			p := newHookFixture(t, "")
			p.configureFramework()
			p.runInRepo(framework + " install")
			p.replayHistory(framework + " run --from-ref before --to-ref HEAD")
			p.requireErrors(nil, framework+" run --from-ref main --to-ref topic")

			// The staged changes do not affect which audit mode runs.
			allErrors := []string{
				"symlink-absolute absolute", "name-collision e/twin", "symlink-escapes e/moved-escape",
				"file-too-large f/renamed", "file-too-large huge",
			}
			p.requireErrors(allErrors, framework+" run --all-files")
			p.runInRepo("echo 2 > plain; git add plain")
			p.requireErrors(allErrors, framework+" run -va")
			p.requireErrors(allErrors, framework+" run --files plain")
			p.requireErrors(nil, framework+" run")
			p.runInRepo("ln -s ../new new; git add new")
			p.requireErrors([]string{"symlink-escapes new"}, framework+" run")
		})
	}
}

// listGitPreludes returns, by name, a shell prelude that selects each git version on the PATH,
// and one for the planned defaults of git 3.0 in each version that has reftable.
func listGitPreludes(t *testing.T) map[string]string {
	preludes := map[string]string{}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		output, err := exec.Command(filepath.Join(dir, "git"), "version", "--build-options").Output()
		if err != nil {
			continue
		}
		version := strings.Fields(string(output))[2]
		preludes[version] = "export PATH='" + testkit.CreateTree(t, testkit.TempDir(t), "git->"+dir+"/git") + "':$PATH"
		if strings.Contains(string(output), "default-ref-format") {
			preludes[version+"-defaults-of-3.0"] = preludes[version] + " GIT_DEFAULT_HASH=sha256 GIT_DEFAULT_REF_FORMAT=reftable" +
				" GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.bareRepository GIT_CONFIG_VALUE_0=explicit"
		}
	}
	return preludes
}

func TestHooksForCommitsMergesAndPushes(t *testing.T) {
	testkit.RequireSlowTests(t)
	const hookTypes = " install -t pre-commit -t pre-merge-commit -t pre-push -t prepare-commit-msg -t post-checkout"
	for gitName, prelude := range listGitPreludes(t) {
		for program, args := range map[string]string{"snapfreeze": " hook install --pre-push", "pre-commit": hookTypes, "prek": hookTypes} {
			t.Run(gitName+"/"+program, func(t *testing.T) {
				requirePrograms(t, program)
				p := newHookFixture(t, prelude)
				p.configureFramework()
				p.runInRepo("git init -q --bare ../remote; git remote add origin ../remote; " + program + args)
				p.checkCommitsAndMerges()
				p.checkPushes()
				// pre-commit itself fails on the 64-digit null id of a deletion, before it runs a hook.
				if program != "pre-commit" || !strings.Contains(prelude, "sha256") {
					p.requireErrors(nil, "git push -q origin :topic")
				}
			})
		}
	}
}

func (p hookFixture) checkCommitsAndMerges() {
	p.runInRepo("echo 1 > plain; git add plain")
	p.requireErrors(nil, "git commit -qm plain")
	p.runInRepo("git checkout -q main; ln -s ../outside link; git add link")
	p.requireErrors([]string{"symlink-escapes link"}, "git commit -qm link")
	p.requireErrors(nil, "git commit -qm link --no-verify")

	// A finding inherited from the second parent is not new. A name collision that neither parent has is new.
	p.runInRepo("git checkout -q topic")
	p.requireErrors(nil, "git merge -q --no-edit main")
	p.runInRepo("git checkout -q main; touch README; git add README; git commit -qnm main; " +
		"git checkout -q topic; touch Readme; git add Readme; git commit -qnm topic")
	p.requireErrors([]string{"name-collision Readme"}, "git merge -q --no-edit main")
	p.runInRepo("git rm -qf Readme")
	p.requireErrors(nil, "git commit -qm merge")
}

func (p hookFixture) checkPushes() {
	// Make the first push of a branch that is not checked out.
	p.runInRepo("git switch -q --orphan unrelated; ln -s /etc absolute; git add absolute; git commit -qnm root; git switch -q topic")
	p.requireErrors([]string{"symlink-absolute absolute"}, "git push -q origin unrelated")
	p.runInRepo("git push -q --no-verify origin main topic")

	// Commits that the remote has on another branch are not audited again.
	p.runInRepo("git checkout -q main; seq 3000 > huge; git add huge; git commit -qnm huge")
	p.requireErrors([]string{"file-too-large huge"}, "git push -q origin main")
	p.runInRepo("git push -q --no-verify origin main; git checkout -q topic; git merge -q --no-edit main")
	p.requireErrors(nil, "git push -q origin topic")

	// Push a new branch, a rewritten branch, an annotated tag, and unrelated history.
	p.runInRepo("git checkout -qb next; ln -s ../outside second; git add second; git commit -qnm add; git rm -q second; git commit -qnm delete")
	p.requireErrors([]string{"symlink-escapes second"}, "git push -q origin next")
	p.runInRepo("git tag -a -m tag v1; git reset -q --hard main; git commit -qn --allow-empty -m rewritten")
	p.requireErrors([]string{"symlink-escapes second"}, "git push -q origin v1")
	p.requireErrors(nil, "git push -qf origin HEAD:topic")
	p.requireErrors([]string{"symlink-absolute absolute"}, "git push -qf origin unrelated:topic")
}

func TestPreCommitBuildsTheHookFromTheRepository(t *testing.T) {
	testkit.RequireSlowTests(t)
	requirePrograms(t, "pre-commit", "go")
	project, err := filepath.Abs("../..")
	require.NoError(t, err)
	if _, err := os.Stat(project + "/.git"); err != nil {
		t.Skip("skipped: the project's own repository is not accessible")
	}
	// The framework builds the hook with another HOME, so pass the paths of Go's caches explicitly.
	caches, err := exec.Command("go", "env", "GOMODCACHE", "GOCACHE").Output()
	require.NoError(t, err)
	p := newFixture(t)
	output := p.runShell(`export GOMODCACHE="$2" GOCACHE="$3"; PATH=${PATH#*:}; git -c safe.directory='*' clone -q "$1" project; git init -q repo; cd repo
		printf 'repos:\n- repo: %s\n  rev: %s\n  hooks:\n  - id: snapfreeze\n' "$PWD/../project" $(git -C ../project rev-parse HEAD) > .pre-commit-config.yaml
		pre-commit install; echo 1 > target; ln -s target fine; git add -A; git commit -qm good 2>&1
		ln -s ../outside bad; git add bad; if git commit -qm bad 2>&1; then exit 1; fi
		git commit -qnm bad; if pre-commit run --all-files || pre-commit run --from-ref HEAD^ --to-ref HEAD; then exit 1; fi`,
		append([]string{project}, strings.Split(strings.TrimSpace(string(caches)), "\n")...)...)
	require.Regexp(t, `(?s)snapfreeze\.+Passed.*snapfreeze\.+Failed.*bad: .*symlink-escapes`, output)
	require.Equal(t, 3, strings.Count(output, "[symlink-escapes]"), output)
}
