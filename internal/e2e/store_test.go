//go:build linux

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// listSnapshotNames returns the names in a store that are not hidden: its snapshots and their manifests.
func (p fixture) listSnapshotNames(store string) []string {
	return slices.DeleteFunc(p.listNames(store), func(name string) bool { return strings.HasPrefix(name, ".") })
}

// Despite a concurrent prune, a pinned capture remains in the store, and a stage that exits 0 is complete.
func TestPruneConcurrentWithCapturesAndStages(t *testing.T) {
	t.Parallel()
	p := newFixture(t)
	p.createTree("keep", "f=1")
	testkit.CreateRandomTree(t, testkit.NewRandom(0), p.getPath("base"), 20)
	p.createTree("top", "own=1")
	for round := range testkit.GetRoundCount(3, 400) {
		p.removeTrees("suite.lock", "ws")
		p.run(0, "capture", "keep", "--store", "store", "--lock", "suite.lock", "--name", "keep")
		base := p.run(0, "capture", "base", "--store", "store")
		commands := [][]string{
			{"capture", "top", "--on", base, "--label", fmt.Sprint("n=", round), "--store", "store", "--lock", "suite.lock", "--name", "layer"},
			{"capture", "top", "--store", "store", "--lock", "suite.lock", "--name", "plain"},
			{"stage", base, "ws"},
			{"store", "prune", "store", "--lock", "suite.lock"},
			{"store", "prune", "store", "--lock", "suite.lock"},
		}
		// A prune may delete the base first. With --lock, a SNAPSHOT that is not in the store causes exit code 2.
		allowedCodes := [][]int{{0, 2, 3}, {0}, {0, 3}, {0}, {0}}
		running := make([]*process, len(commands))
		for _, index := range testkit.NewRandom(round).Perm(len(commands)) {
			running[index] = p.startProcess("snapfreeze", commands[index]...)
		}
		for index, command := range running {
			require.Contains(t, allowedCodes[index], command.wait(), "%q: %s", commands[index], &command.stderr)
		}
		if p.exists("ws") {
			require.Equal(t, p.describeContent("base"), p.describeContent("ws"))
		}
		p.run(0, "store", "verify", "store", "--lock", "suite.lock")
	}
}

func TestConcurrentCapturesAndRemovalsOfOneSnapshot(t *testing.T) {
	t.Parallel()
	p := newFixture(t)
	snapshots := make([]string, 3)
	for index := range snapshots {
		testkit.CreateRandomTree(t, testkit.NewRandom(index), p.getPath(fmt.Sprint("src", index)), 20)
		snapshots[index] = "store/" + strings.TrimPrefix(p.run(0, "digest", fmt.Sprint("src", index)), "blake3:")
	}
	for round := range testkit.GetRoundCount(3, 200) {
		random := testkit.NewRandom(round)
		var checks []func()
		for command := range 8 {
			index, dest := random.IntN(len(snapshots)), fmt.Sprint("ws", command)
			switch source := fmt.Sprint("src", index); random.IntN(4) {
			case 0:
				running := p.startProcess("snapfreeze", "remove", snapshots[index])
				checks = append(checks, func() { require.Contains(t, []int{0, 3}, running.wait(), "%s", &running.stderr) })
			case 1:
				running := p.startProcess("snapfreeze", "stage", snapshots[index], dest, "--exact")
				checks = append(checks, func() {
					if running.wait() == 0 {
						require.Equal(t, p.describeContent(source), p.describeContent(dest))
					}
				})
			default:
				running := p.startProcess("snapfreeze", "capture", source, "--store", "store", fmt.Sprint("--world-readable=", random.IntN(4) == 0))
				checks = append(checks, func() {
					require.Equal(t, 0, running.wait(), "%s", &running.stderr)
					require.NotContains(t, running.stderr.String(), "damaged")
				})
			}
		}
		for _, check := range checks {
			check()
		}
		for _, name := range p.listSnapshotNames("store") {
			path := "store/" + strings.TrimSuffix(name, ".manifest")
			p.run(0, "verify", path, "-m", path+".manifest")
		}
	}
}

// storeStressTest runs writers and deleters on fs/store concurrently with readers and active runs. All its snapshots share files.
type storeStressTest struct {
	fixture
	// task is pinned, unpinned is mounted by the workspace fs/live if overlays are supported, and scratch is removed.
	task, unpinned, scratch string
	taskState               map[string]string
	hasOverlay              bool
}

// stressCommand is a shell command, and its valid exit codes if it is not killed and the disk is not full.
type stressCommand struct {
	script       string
	allowedCodes []int
}

func newStoreStressTest(t *testing.T, filesystem string) *storeStressTest {
	s := &storeStressTest{fixture: newFixture(t)}
	if filesystem != "" {
		s.mountFilesystem(filesystem)
	}
	testkit.CreateRandomTree(t, testkit.NewRandom(0), s.getPath("task"), 15)
	s.runShell(`head -c 300000 /dev/urandom > task/large; mkdir tasks
		for name in unpinned scratch exported tasks/a tasks/b; do cp -R task $name; echo $name > $name/own; done
		printf '[[task]]\npath = "tasks/*"\n' > suite.toml
		snapfreeze capture exported --store far --lock exported.lock --name exported
		snapfreeze store export far --lock exported.lock -o export.tar.zst`)
	s.task = s.run(0, "capture", "task", "--store", "fs/store", "--lock", "task.lock", "--name", "task")
	s.unpinned, s.scratch = s.run(0, "capture", "unpinned", "--store", "fs/store"), s.run(0, "capture", "scratch", "--store", "fs/store")
	s.taskState = testkit.DescribeTree(t, s.task)
	if s.hasOverlay = filesystem != ""; s.hasOverlay {
		s.run(0, "stage", s.unpinned, "fs/live", "--overlay")
		t.Cleanup(func() { _ = syscall.Unmount(s.getPath("fs/live"), syscall.MNT_DETACH) })
	}
	return s
}

// listWriters returns the commands that modify the store. The prune command gets neither the suite's nor the import's lock file.
func (s *storeStressTest) listWriters() []stressCommand {
	return []stressCommand{
		{"capture scratch --store fs/store", []int{0}},
		{"capture task --store fs/store", []int{0}},
		{"lock suite.toml --store fs/store", []int{0}},
		{"store import fs/store --lock exported.lock --from export.tar.zst", []int{0}},
		{"remove " + s.scratch, []int{0, 3}}, // Exit code 3 if the snapshot is not in the store.
		{"store prune fs/store --lock task.lock", []int{0}},
		{"store prune fs/store --lock task.lock --force", []int{0}},
	}
}

// runRound starts all writers, two readers and a run, and kills killCount writers. If mayFail is set, the disk may be full.
func (s *storeStressTest) runRound(random *rand.Rand, round, killCount int, mayFail bool) {
	writers := s.listWriters()
	running := make([]*process, len(writers))
	readers := []*process{
		s.startProcess("snapfreeze", "store", "verify", "fs/store", "--lock", "task.lock"),
		s.startProcess("sh", "-ec", `snapfreeze audit "$0"; snapfreeze pack "$0" -o /dev/null`, s.task),
	}
	if !mayFail {
		readers = append(readers, s.startProcess("sh", "-ec", `snapfreeze stage "$0" ws --exact; echo "$1" > ws/answer
			work=$(snapfreeze capture ws --changes-from "$0" --store fs/store)
			snapfreeze stage "$work" graded --exact; diff -r --no-dereference ws graded`, s.task, fmt.Sprint(round)))
	}
	order := random.Perm(len(writers))
	for _, index := range order {
		running[index] = s.startProcess("snapfreeze", strings.Fields(writers[index].script)...)
	}
	for _, index := range random.Perm(len(writers))[:killCount] {
		time.Sleep(time.Duration(random.Int64N(int64(10 * time.Millisecond))))
		_ = running[index].Process.Signal(syscall.SIGKILL) // The process may have exited.
		writers[index].allowedCodes = append(writers[index].allowedCodes, -1)
	}
	for index, writer := range running {
		code := writer.wait()
		if !mayFail || code != 3 || !strings.Contains(writer.stderr.String(), "no space left") {
			require.Contains(s, writers[index].allowedCodes, code, "%s: %s", writers[index].script, &writer.stderr)
		}
		require.NotContains(s, writer.stderr.String(), "damaged")
	}
	for _, reader := range readers {
		require.Equal(s, 0, reader.wait(), "%q: %s%s", reader.Args, &reader.stdout, &reader.stderr)
		require.NotContains(s, reader.stderr.String(), "warning:")
	}
	require.Equal(s, s.taskState, testkit.DescribeTree(s.T, s.task))
	if s.hasOverlay {
		s.run(0, "diff", s.unpinned, "fs/live")
	}
}

// requireRecovery checks that every writer finishes, and that a prune then leaves no temporary or unreferenced file.
func (s *storeStressTest) requireRecovery() {
	for _, writer := range s.listWriters()[:4] {
		s.run(0, strings.Fields(writer.script)...)
	}
	s.run(0, "store", "verify", "fs/store", "--lock", "task.lock", "--lock", "suite.lock", "--lock", "exported.lock")
	if s.hasOverlay {
		s.run(0, "unstage", "fs/live")
	}
	s.run(0, "store", "prune", "fs/store", "--lock", "task.lock", "--grace", "0")
	require.Len(s, s.listNames("fs/store"), 3, "the task, its manifest and the objects")
	require.Empty(s, s.runShell("find fs/store/.snapfreeze-objects -type f -links 1"))
}

func TestReadersSucceedDuringConcurrentWrites(t *testing.T) {
	for _, filesystem := range []string{"", "tmpfs", "ext4", "xfs"} {
		t.Run("on "+filesystem, func(t *testing.T) {
			t.Parallel()
			if filesystem != "" {
				testkit.RequireSlowTests(t)
			}
			s := newStoreStressTest(t, filesystem)
			roundCount := testkit.GetRoundCount(2, 150)
			if filesystem != "" {
				roundCount = max(roundCount, 9)
			}
			for round := range roundCount {
				isFull := filesystem != "" && round%3 == 2
				if isFull {
					s.fillFilesystem(testkit.NewRandom(round).IntN(64) << 10)
				}
				s.runRound(testkit.NewRandom(round), round, 3*(round%2), isFull)
				s.removeTrees("fs/filler")
			}
			s.requireRecovery()
		})
	}
}

// fillFilesystem creates fs/filler, sized so that about freeBytes remain free on the filesystem at fs.
func (s *storeStressTest) fillFilesystem(freeBytes int) {
	s.runShell(`fallocate -l $(($(stat -f -c '%a * %S' fs) * 9 / 10)) fs/filler
		cat /dev/zero >> fs/filler 2>/dev/null || truncate -s "-$1" fs/filler`, fmt.Sprint(freeBytes))
}
