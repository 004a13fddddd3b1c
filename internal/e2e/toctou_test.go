//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

const largeFileSize = 100 << 20

func countBytesRead(running *process) (count int64) {
	counters, _ := os.ReadFile(fmt.Sprintf("/proc/%d/io", running.Process.Pid))
	_, _ = fmt.Sscanf(string(counters), "rchar: %d", &count)
	return count
}

// runWithConcurrentChange runs a command on one worker, and runs the shell script change while the command reads t/m/long.csv.
// At that point the command has read the entries of t and t/d, but not the rest of t/m. The result is the command's exit code.
func runWithConcurrentChange(t *testing.T, command, change string) int {
	t.Helper()
	p := newFixture(t)
	p.createTree("t", "a.csv=1", "d/", "dependencies/l->../a.csv", "m/long.csv=", "m/z.csv=1", "m/n/z.csv=1")
	p.createTree("outside", "z.csv=1", "n/z.csv=1")
	require.NoError(t, os.Truncate(p.getPath("t/m/long.csv"), largeFileSize))
	p.run(0, "digest", "t", "-o", "before")
	running := p.startProcess("snapfreeze", append(strings.Fields(command), "--jobs", "1")...)
	require.Eventually(t, func() bool { return countBytesRead(running) > 1<<20 }, commandTimeout, 100*time.Microsecond)
	require.NoError(t, running.Process.Signal(unix.SIGSTOP))
	resume := func() { _ = running.Process.Signal(unix.SIGCONT) }
	if countBytesRead(running) > largeFileSize*9/10 {
		resume()
		running.wait()
		t.Skip("skipped: the command finished before it could be paused")
	}
	// A file lease blocks the writer while the command is paused, so the command is resumed after a timeout.
	defer time.AfterFunc(time.Second, resume).Stop()
	p.runShell(change)
	const times = "find outside -printf '%p %m %C@\\n'"
	before := p.runShell(times)
	resume()
	code := running.wait()
	require.Equal(t, before, p.runShell(times), "a file outside the tree was changed, at least temporarily")
	if code != 0 {
		require.False(t, p.exists("t.manifest") || p.exists("out"))
	}
	return code
}

// The replacement has exactly the expected content, so only the identity checks can detect it.
func TestEntriesReplacedBeforeTheyAreRead(t *testing.T) {
	commands := []string{"freeze t", "capture t --store out", "collect t out --preset snapshot", "digest t", "verify t -m before --writable"}
	for name, change := range map[string]string{
		"a link for a file":      "ln -sf ../../outside/z.csv t/m/z.csv",
		"a link for a directory": "mv t/m moved; ln -s ../outside t/m",
		"a FIFO for a file":      "rm t/m/z.csv; mkfifo t/m/z.csv",
		"a hard link for a file": "ln -f outside/z.csv t/m/z.csv",
		"the open file, grown":   "chmod u+w t/m/long.csv; truncate -s +1 t/m/long.csv",
	} {
		for i, command := range commands {
			// Digests have no hard-link rule, and freeze's lease blocks a writer until freeze has closed the file.
			if name == "a hard link for a file" && i > 2 || name == "the open file, grown" && i == 0 {
				continue
			}
			t.Run(name+"/"+command, func(t *testing.T) {
				t.Parallel()
				if command != "freeze t" {
					testkit.RequireSlowTests(t)
				}
				require.Equal(t, 3, runWithConcurrentChange(t, command, change))
			})
		}
	}
}

// Root, or the owner after a chmod, can modify an entry that was already read. The command must detect that by stat, and fail.
func TestEntriesChangedAfterTheyWereRead(t *testing.T) {
	for name, change := range map[string]string{
		"only its ctime moves": "touch -c -r t/a.csv t/a.csv",
		"linked from outside":  "ln t/a.csv linked",
		"an entry appears":     "touch t/d/new",
		"an entry vanishes":    "rm t/a.csv",
		"a link is redirected": "ln -sfn ../d t/dependencies/l",
	} {
		for _, command := range []string{"freeze t", "capture t --store out"} {
			t.Run(name+"/"+command, func(t *testing.T) {
				t.Parallel()
				if command != "freeze t" {
					testkit.RequireSlowTests(t)
				}
				require.Equal(t, 3, runWithConcurrentChange(t, command, change))
			})
		}
	}
}
