//go:build linux

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// killTestCase is a command to kill. Each round starts with "t", a fresh copy of the tree "src", and a store "pinned"
// that contains the tree.
type killTestCase struct {
	name string
	// isQuick selects the case for the default test run.
	isQuick bool
	setUp   func(k *killTest)
	args    func(k *killTest) []string
	// checkPartial asserts that no incomplete result appears complete. checkDone asserts that the result is complete.
	checkPartial, checkDone func(k *killTest)
}

type killTest struct {
	fixture
	digest, snapshot string
	expected         map[string]string
	// initialState describes "t" before the command runs. exitCode is the command's exit code.
	initialState map[string]string
	exitCode     int
}

func splitArguments(line string) func(*killTest) []string {
	return func(k *killTest) []string { return strings.Fields(strings.ReplaceAll(line, "SNAPSHOT", k.snapshot)) }
}

func (k *killTest) requireCompleteOrAbsent(dir string) {
	if k.exists(dir) {
		require.Equal(k, k.expected, k.describeContent(dir))
	}
}

func (k *killTest) requireModesRestored() {
	require.Equal(k, k.expected, k.describeContent("t"))
	if k.exitCode == 130 {
		require.Equal(k, k.initialState, k.describeTree("t"))
	}
}

func (k *killTest) requireValidStore() {
	for _, name := range k.listNames("store") {
		if len(name) == 64 {
			k.run(0, "verify", "store/"+name, "-m", "store/"+name+".manifest")
		}
	}
	require.Equal(k, k.initialState, k.describeTree("t"))
}

func (k *killTest) requireCompleteStore() {
	hex := strings.TrimPrefix(k.digest, "blake3:")
	require.Equal(k, []string{hex, hex + ".manifest"}, k.listSnapshotNames("store"))
	k.requireValidStore()
}

// requireValidLock asserts that each snapshot is intact and has its bases, and that every snapshot in the lock file "out" exists.
func (k *killTest) requireValidLock() {
	k.runShell(`if [ -e out ]; then snapfreeze store verify store --lock out; elif [ -e store ]; then snapfreeze store verify store; fi`)
}

func listKillTestCases() []killTestCase {
	freezeFirst := func(k *killTest) { k.run(0, "freeze", "t") }
	requireFrozen := func(k *killTest) { k.run(0, "verify", "t", "-m", "t.manifest", "--digest", k.digest) }
	return []killTestCase{
		{name: "freeze", isQuick: true, args: splitArguments("freeze t"), checkDone: requireFrozen, checkPartial: func(k *killTest) {
			if k.requireModesRestored(); k.exists("t.manifest") {
				require.NotEqual(k, 130, k.exitCode)
				requireFrozen(k)
			}
		}},
		{
			name: "freeze over an outdated manifest", args: splitArguments("freeze t"), checkDone: requireFrozen, checkPartial: (*killTest).requireModesRestored,
			setUp: func(k *killTest) { k.run(0, "digest", "home", "-o", "t.manifest") },
		},
		{
			name: "freeze --detach-hardlinks", args: splitArguments("freeze t --detach-hardlinks"), checkDone: requireFrozen,
			setUp:        func(k *killTest) { k.removeTrees("t"); k.runShell("cp -al src t") },
			checkPartial: func(k *killTest) { require.NotContains(k, k.runShell("find src -type f ! -perm -200"), "src") },
		},
		{
			name: "thaw", setUp: freezeFirst, args: splitArguments("thaw t"), checkPartial: (*killTest).requireModesRestored,
			checkDone: func(k *killTest) { require.Empty(k, k.runShell("find t ! -perm -200")) },
		},
		{
			name: "remove", isQuick: true, setUp: freezeFirst, args: splitArguments("remove t"), checkPartial: func(k *killTest) { k.requireCompleteOrAbsent("t") },
			checkDone: func(k *killTest) { require.False(k, k.exists("t") || k.exists("t.manifest")) },
		},
		{name: "capture", isQuick: true, args: splitArguments("capture t --store store"), checkPartial: (*killTest).requireValidStore, checkDone: (*killTest).requireCompleteStore},
		{name: "capture --archive", args: splitArguments("capture --archive src.tar --store store"), checkPartial: (*killTest).requireValidStore, checkDone: (*killTest).requireCompleteStore},
		{
			name: "stage", isQuick: true, args: splitArguments("stage SNAPSHOT ws"), checkPartial: func(k *killTest) { k.requireCompleteOrAbsent("ws") },
			checkDone: func(k *killTest) { require.Equal(k, k.expected, k.describeContent("ws")) },
		},
		{
			name: "stage --exact", args: splitArguments("stage SNAPSHOT t --exact --force"), checkPartial: func(k *killTest) { k.run(0, "verify", k.snapshot) },
			setUp:     func(k *killTest) { k.runShell("mv t/dependencies t/moved; cp -R src t/extra") },
			checkDone: func(k *killTest) { require.Equal(k, k.expected, k.describeContent("t")) },
		},
		{
			name: "a reset that keeps dependencies", args: splitArguments("stage SNAPSHOT ws --exact"), checkPartial: func(k *killTest) { k.run(0, "verify", k.snapshot) },
			setUp: func(k *killTest) {
				k.run(0, "stage", k.snapshot, "ws")
				k.runShell("cp -R src ws/extra; touch ws/dependencies/new")
			},
			checkDone: func(k *killTest) { require.Equal(k, k.expected, k.describeContent("ws")) },
		},
		{
			name: "unstage", args: splitArguments("unstage ws"), setUp: func(k *killTest) { k.run(0, "stage", k.snapshot, "ws") },
			checkPartial: func(k *killTest) { k.run(0, "verify", k.snapshot) },
			checkDone: func(k *killTest) {
				require.Empty(k, k.runShell("find . -maxdepth 1 -name ws -o -maxdepth 1 -name '.snapfreeze-*'"))
			},
		},
		{
			name: "collect", args: splitArguments("collect t out --max-files none --extensions any --symlinks-under dependencies"),
			checkPartial: func(k *killTest) {
				require.True(k, !k.exists("out") || len(k.describeContent("out")) == len(k.expected))
			},
			checkDone: func(k *killTest) { require.Len(k, k.describeContent("out"), len(k.expected)) },
		},
		{
			name: "pack", args: splitArguments("pack SNAPSHOT -o out"), checkDone: func(k *killTest) { k.runShell("cmp out src.tar") },
			checkPartial: func(k *killTest) { k.runShell("[ ! -e out ] || cmp out src.tar") },
		},
		{
			name: "capture --rev --lock", args: splitArguments("capture t --rev HEAD --store store --lock out --name n --symlinks-under ."),
			setUp: func(k *killTest) { k.runShell("cd t; git init -q; git add -A; git commit -qm all") }, checkPartial: (*killTest).requireValidLock,
			checkDone: func(k *killTest) { k.run(0, "store", "verify", "store", "--lock", "out") },
		},
		{
			name: "capture --changes-from", args: splitArguments("capture t --changes-from SNAPSHOT --store pinned --symlinks-under ."),
			setUp:        func(k *killTest) { k.runShell("cp -R src t/extra") },
			checkPartial: func(k *killTest) { k.run(0, "store", "verify", "pinned") },
			checkDone:    func(k *killTest) { require.Len(k, k.listSnapshotNames("pinned"), 4) },
		},
		{
			name: "diff --patch", args: splitArguments("diff SNAPSHOT t --patch -o out"),
			setUp: func(k *killTest) {
				k.runShell(`cp -R src t/extra; snapfreeze diff "$1" t --patch > expected.patch`, k.snapshot)
			},
			checkPartial: func(k *killTest) { k.runShell("[ ! -e out ] || cmp out expected.patch") },
			checkDone:    func(k *killTest) { k.runShell("cmp out expected.patch") },
		},
		{
			name: "stage --git-init", args: splitArguments("stage SNAPSHOT ws --exact --git-init"),
			setUp:        func(k *killTest) { k.run(0, "stage", k.snapshot, "ws", "--git-init") },
			checkPartial: func(k *killTest) { k.run(0, "verify", k.snapshot) },
			checkDone:    func(k *killTest) { require.Empty(k, k.runShell("cd ws; git fsck 2>/dev/null; git status --porcelain")) },
		},
		{
			name: "a capture that repairs a shared file", args: splitArguments("capture t --store store"),
			setUp: func(k *killTest) {
				k.runShell(`echo 1 > t/shared; for label in 1 2; do path=$(snapfreeze capture t --label n=$label --store store); done
					chmod u+w $path/shared; echo edited > $path/shared`)
			},
			checkPartial: func(k *killTest) { require.Contains(k, k.runShell("find store -type f -exec cat {} +"), "edited") },
			checkDone: func(k *killTest) {
				require.Equal(k, "1\n1\n1", k.runShell("cat store/*/shared"))
				k.runShell("grep edited store/.snapfreeze-damaged-*; rm store/.snapfreeze-damaged-*")
			},
		},
		{
			name: "store import", args: splitArguments("store import store --lock pinned.lock --from src.tar.zst"),
			setUp: func(k *killTest) {
				k.runShell(`echo "$1 name" > pinned.lock; snapfreeze store export pinned --lock pinned.lock -o src.tar.zst`, k.digest)
			},
			checkPartial: (*killTest).requireValidStore, checkDone: (*killTest).requireCompleteStore,
		},
		{
			name: "store prune", args: splitArguments("store prune store --lock out"), checkPartial: (*killTest).requireValidLock,
			setUp: func(k *killTest) {
				k.run(0, "capture", "home", "--store", "store", "--lock", "out", "--name", "kept")
				k.run(0, "capture", "t", "--store", "store", "--on", k.run(0, "capture", "t", "--store", "store"))
			},
			checkDone: func(k *killTest) { require.Len(k, k.listSnapshotNames("store"), 2) },
		},
	}
}

func TestKillsAndInterrupts(t *testing.T) {
	testCases := listKillTestCases()
	for index, testCase := range testCases {
		t.Run(testCase.name, func(t *testing.T) {
			t.Parallel()
			if !testCase.isQuick {
				testkit.RequireSlowTests(t)
			}
			k := newKillTest(t, index, testkit.GetRoundCount(100, 300))
			k.resetTrees(testCase)
			startTime := time.Now()
			k.run(0, testCase.args(k)...)
			duration, codes := time.Since(startTime), map[int]int{}
			// A round does not count if the command exits before the signal.
			for round := 0; codes[-1]+codes[130] < testkit.GetRoundCount(2, 1000/len(testCases)+1); round++ {
				k.runRound(testCase, testkit.NewRandom(round), duration)
				if codes[k.exitCode]++; k.exitCode == 0 {
					duration = duration * 9 / 10
				}
			}
			t.Logf("tally: %s: %d killed, %d interrupted, %d finished first", testCase.name, codes[-1], codes[130], codes[0])
		})
	}
}

// A random delay rarely expires between two renames, so this test kills the command at each system call that publishes a result.
func TestKillsAtEachStep(t *testing.T) {
	testkit.RequireSlowTests(t)
	requirePrograms(t, "strace")
	if exec.Command("strace", "-o", os.DevNull, "true").Run() != nil {
		t.Skip("skipped: tracing is not allowed here")
	}
	for index, testCase := range listKillTestCases() {
		t.Run(testCase.name, func(t *testing.T) {
			t.Parallel()
			k := newKillTest(t, index, 10)
			for _, call := range []string{"renameat", "renameat2", "fsync", "unlinkat"} {
				for nth := 1; nth <= 3 && (nth == 1 || k.exitCode != 0); nth++ {
					k.resetTrees(testCase)
					trace := []string{"-f", "-o", os.DevNull, "-e", fmt.Sprintf("inject=%s:signal=KILL:when=%d", call, nth), "snapfreeze"}
					k.checkOutcome(testCase, k.startProcess("strace", append(trace, testCase.args(k)...)...))
				}
			}
		})
	}
}

func newKillTest(t *testing.T, seed, entryCount int) *killTest {
	k := &killTest{fixture: newFixture(t)}
	testkit.CreateRandomTree(t, testkit.NewRandom(seed), k.getPath("src"), entryCount)
	k.expected, k.digest, k.snapshot = k.describeContent("src"), k.run(0, "digest", "src"), k.run(0, "capture", "src", "--store", "pinned")
	k.run(0, "pack", k.snapshot, "-o", "src.tar")
	return k
}

func (k *killTest) resetTrees(testCase killTestCase) {
	k.removeTrees("t", "t.manifest", "store", "ws", "out")
	k.runShell("rm -rf .snapfreeze-workspace-*")
	if k.runShell("cp -R src t"); testCase.setUp != nil {
		testCase.setUp(k)
	}
	k.initialState = k.describeTree("t")
}

func (k *killTest) runRound(testCase killTestCase, random *rand.Rand, duration time.Duration) {
	k.resetTrees(testCase)
	running := k.startProcess("snapfreeze", testCase.args(k)...)
	time.Sleep(time.Duration(random.Float64() * float64(duration)))
	_ = running.Process.Signal(testkit.ChooseElement[os.Signal](random, syscall.SIGKILL, syscall.SIGKILL, syscall.SIGINT, syscall.SIGTERM))
	k.checkOutcome(testCase, running)
}

// checkOutcome checks the state after a command, and that a second invocation completes the operation.
func (k *killTest) checkOutcome(testCase killTestCase, running *process) {
	k.exitCode = running.wait()
	require.Contains(k, []int{-1, 0, 130}, k.exitCode, "%s", &running.stderr)
	testCase.checkPartial(k)
	findTempFiles := func() string {
		return k.runShell("find . -name '.snapfreeze-*' ! -name '.snapfreeze-workspace-*' ! -name '*-task.json' " +
			"! -name .snapfreeze-objects ! -name .snapfreeze-blob-hints -prune")
	}
	// These commands fail if the operation is already complete, which is possible after a kill just before exit.
	finished := k.exitCode == 0 || testCase.name == "remove" && !k.exists("t") && findTempFiles() == "" || testCase.name == "collect" && k.exists("out") ||
		testCase.name == "unstage" && k.runShell("find . -maxdepth 1 -name '.snapfreeze-*'") == ""
	if !finished {
		k.run(0, testCase.args(k)...)
	}
	testCase.checkDone(k)
	require.Empty(k, findTempFiles())
	require.Equal(k, k.expected, k.describeContent("src"))
}

// A command that blocks on a pipe must still exit on an interrupt.
func TestInterruptWhileBlocked(t *testing.T) {
	t.Parallel()
	p := newFixture(t)
	p.runShell("mkdir t; head -c 8M /dev/urandom > t/f; snapfreeze freeze t; mkfifo in out")
	for redirect, command := range map[string]string{"<&3": "capture --archive - --store store", ">&4": "pack t", "0<&3": "verify t -m -"} {
		running := p.startProcess("sh", "-c", fmt.Sprintf("exec 3<>in 4<>out; exec snapfreeze %s %s", command, redirect))
		require.Eventually(t, func() bool {
			// Once the process has opened the tree or the store, its signal handler is installed.
			open, _ := exec.Command("ls", "-l", fmt.Sprintf("/proc/%d/fd", running.Process.Pid)).Output()
			return strings.Contains(string(open), p.getPath("t")) || strings.Contains(string(open), p.getPath("store"))
		}, commandTimeout, 5*time.Millisecond)
		require.NoError(t, running.Process.Signal(syscall.SIGINT))
		require.Equal(t, 130, running.wait(), command)
		require.False(t, p.exists("store"))
	}
}
