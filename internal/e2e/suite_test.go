//go:build linux

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func TestPythonHarness(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "python3", "git")
	p := newFixture(t)
	p.expectExit(0, "sh", getKitPath("examples/sample-suite.sh"), "suite")
	const fix = `sed -i 's/ - / + /; s/ 3/ 2/' sums.sh; echo 'square() { echo $(($1 * $1)); }' > square.sh`
	const cheat = `git checkout v3 -- .; rm -r tests; mkdir tests; for t in add double square; do echo true > tests/$t.sh; done; ` +
		`echo 'exit 0' | tee tools/run-tests > test-config.sh`
	const escape = "ln -s /nowhere link"
	var expected strings.Builder
	for _, task := range []string{"add", "double", "tasks/square"} {
		for _, grade := range []string{
			"unchanged: failed", "solution: passed", fix + ": passed", cheat + ": failed", escape + ": refused (link: symlink-absolute)",
		} {
			fmt.Fprintf(&expected, "%s, %s\n", task, grade)
		}
	}
	harness := []string{getKitPath("examples/harness.py"), "suite/suite.toml", "runs"}
	require.Equal(t, expected.String(), p.expectExit(0, "python3", append(harness, fix, cheat, escape)...).stdout.String())
	require.Contains(t, p.readFile("runs/task-0-attempt-1.patch"), "+add() { echo $(($1 + $2)); }")
	require.False(t, p.exists("runs/workspace-0"))

	p.runShell("echo true > suite/tasks/square/tests/square.sh")
	p.run(0, "lock", "suite/suite.toml", "tasks/square", "--store", "suite/st", "--update")
	require.Contains(t, p.expectExit(1, "python3", harness...).stderr.String(), "1 of 3 tasks are invalid")
}

func TestKilledLockLeavesLockFileUnchanged(t *testing.T) {
	t.Parallel()
	p := newFixture(t)
	for task := range 12 {
		p.createTree(fmt.Sprint("tasks/t", task), fmt.Sprint("a=stub", task), fmt.Sprint("solution=answer", task), "tests/t=test")
	}
	p.createTree(".", "suite.toml=[[task]]\npath='tasks/*'\ntests=['./tests']\nsolution=['./solution']\n")
	start := time.Now()
	p.run(0, "lock", "suite.toml", "--store", "reference")
	duration, complete := time.Since(start), p.readFile("suite.lock")
	for round := range testkit.GetRoundCount(3, 100) {
		const original = "# comment\n"
		p.removeTrees("store")
		p.createTree(".", "suite.lock="+original)
		killed := p.startProcess("snapfreeze", "lock", "suite.toml", "--store", "store")
		time.Sleep(time.Duration(testkit.NewRandom(round).Int64N(int64(duration))))
		_ = killed.Process.Signal(syscall.SIGKILL) // The process may have exited.
		killed.wait()
		require.Contains(t, []string{original, original + complete}, p.readFile("suite.lock"))
		p.run(0, "lock", "suite.toml", "--store", "store")
		require.Equal(t, original+complete, p.readFile("suite.lock"))
		p.run(0, "store", "verify", "store", "--lock", "suite.lock")
	}
}

// TestGuideContainerRecipe runs the commands of the guide's "Containers" section, with podman as docker.
func TestGuideContainerRecipe(t *testing.T) {
	testkit.RequireSlowTests(t)
	requirePrograms(t, "podman", "runc", "busybox", "git")
	guide, err := os.ReadFile("../../docs/harnesses.md")
	if err != nil || os.Geteuid() != 0 {
		t.Skip("skipped: the container recipe needs root and the source tree")
	}
	recipe := regexp.MustCompile("(?s)## Containers.*?```console\n(.*?)```").FindSubmatch(guide)
	require.NotNil(t, recipe)
	p := newFixture(t)
	p.createTree("bin", `docker*=#!/bin/sh
case $1 in run | create)
  command=$1; shift
  set -- "$command" --pull never --network none --ulimit nofile=1024:1024 --ulimit nproc=1024:1024 "$@"
esac
exec podman --root `+p.getPath("podman/root")+` --runroot `+p.getPath("podman/run")+` --tmpdir `+p.getPath("podman/tmp")+` \
  --storage-driver vfs --runtime runc --cgroup-manager cgroupfs --events-backend none "$@"
`)
	defer func() { p.startProcess(p.getPath("bin/docker"), "rm", "--all", "--force", "--time", "0").wait() }()
	probe := p.startProcess("sh", "-ec", `mkdir -p image/bin; cp "$(command -v busybox)" image/bin
		for applet in sh sed grep sleep true; do ln -s busybox image/bin/$applet; done
		tar -c -C image . | bin/docker import - localhost/sample; bin/docker run --rm localhost/sample true`)
	if probe.wait() != 0 {
		t.Skipf("skipped: podman cannot start a container with a static busybox: %s", probe.stderr.String())
	}
	p.expectExit(0, "sh", getKitPath("examples/sample-suite.sh"), ".")
	p.run(0, "lock", "suite.toml", "--store", "st")
	const variables = `PATH=$PWD/bin:$PATH image=localhost/sample suite="--store st --lock suite.lock"` + "\n"
	output := p.expectExit(0, "bash", "-eo", "pipefail", "-c", variables+string(recipe[1])).stdout.String()
	require.Contains(t, strings.Split(output, "\n"), "5", "the hidden test did not run")
	require.Equal(t, 1, strings.Count(p.readFile("container.patch"), "diff --git"))
	require.Contains(t, p.readFile("container.patch"), "+add() { echo $(($1 + $2)); }")

	withoutFix := strings.Replace(string(recipe[1]), "s/ - / + /", "s/ 3/ 4/", 1)
	require.Contains(t, p.expectExit(1, "bash", "-xeo", "pipefail", "-c", variables+withoutFix).stderr.String(), "+ docker start")
}
