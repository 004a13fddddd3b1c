//go:build linux

package e2e

import (
	"bytes"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// buildNamespacePrefix returns a command prefix under which this user can mount an overlay in the fixture's directory.
func (p fixture) buildNamespacePrefix() []string {
	requirePrograms(p.T, "unshare")
	prefix := []string{"unshare", "-Urm"}
	if os.Geteuid() == 0 {
		prefix = []string{"unshare", "-m"}
	}
	p.createTree("probe", "lower/", "upper/", "work/")
	probe := exec.Command(prefix[0], prefix[1], "mount", "-t", "overlay", "-o", "lowerdir=lower,upperdir=upper,workdir=work", "none", "lower")
	probe.Dir = p.getPath("probe")
	if output, err := probe.CombinedOutput(); err != nil {
		p.Skipf("skipped: cannot mount an overlay here: %s", output)
	}
	p.removeTrees("probe")
	return prefix
}

var (
	//go:embed testdata/overlay-prelude.sh
	overlayPrelude string
	//go:embed testdata/overlay
	overlayScripts embed.FS
)

func TestOverlayScripts(t *testing.T) {
	const dir = "testdata/overlay"
	entries, err := overlayScripts.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		t.Run(strings.TrimSuffix(entry.Name(), ".sh"), func(t *testing.T) {
			t.Parallel()
			requirePrograms(t, "git", "setpriv", "findmnt")
			script, err := overlayScripts.ReadFile(dir + "/" + entry.Name())
			require.NoError(t, err)
			p := newFixture(t)
			prefix := p.buildNamespacePrefix()
			if bytes.Contains(script, []byte("unshare -U")) && exec.Command("unshare", "-Urm", "true").Run() != nil {
				t.Skip("skipped: user namespaces are disabled")
			}
			p.expectExit(0, prefix[0], prefix[1], "bash", "-c", `eval "$0"; `+string(script), overlayPrelude)
		})
	}
}

func TestOverlayMatchesCopy(t *testing.T) {
	for seed := range testkit.GetRoundCount(1, 2) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			p := newFixture(t)
			prefix := p.buildNamespacePrefix()
			task, paths := p.createLayeredTask(seed)
			for batch := range testkit.GetRoundCount(1, 40) {
				args := slices.Concat(prefix[1:], []string{"bash", "-euc", compareOverlayWithCopyScript, "bash", task})
				for round := range testkit.GetRoundCount(4, 8) {
					args = append(args, generateEdits(testkit.NewRandom(1000*seed+8*batch+round), paths))
				}
				p.expectExit(0, prefix[0], args...)
			}
		})
	}
}

func TestConcurrentOverlays(t *testing.T) {
	t.Parallel()
	p := newFixture(t)
	prefix := p.buildNamespacePrefix()
	task, _ := p.createLayeredTask(0)
	// All processes start with an empty layer cache, so they race to build each layer.
	output := p.expectExit(0, prefix[0], prefix[1], "bash", "-euc", `seq $1 | xargs -P $1 -I N sh -euc '
		for round in 1 2; do
			snapfreeze stage "$0" wsN --overlay --git-init --mtime fixed -q >/dev/null
			echo N > wsN/lib/ownN
			[ "$(snapfreeze diff "$0" wsN -q)" = "added lib/ownN" ]
		done
		snapfreeze unstage wsN' "$0"
		snapfreeze store verify store; ls -A store | grep -c '^.snapfreeze-staged-'`, task, fmt.Sprint(testkit.GetRoundCount(8, 32))).getOutput()
	require.Equal(t, "4", output, "three layers and a repository, each built once")
}

// After a kill at any step, each cached layer is complete, DEST is never treated as a run's changes, and the next stage succeeds.
func TestOverlayStageRecoversAfterKill(t *testing.T) {
	testkit.RequireSlowTests(t)
	requirePrograms(t, "strace")
	for _, call := range []string{"mkdirat", "pwrite64", "fsetxattr", "renameat", "renameat2", "umount2", "mount", "unlinkat"} {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			p := newFixture(t)
			prefix := p.buildNamespacePrefix()
			task, _ := p.createLayeredTask(0)
			p.expectExit(0, prefix[0], prefix[1], "bash", "-euc", `
				run_killed() { strace -f -o /dev/null -e "inject=$call:signal=KILL:when=$nth" snapfreeze "$@" || [ $? = 137 ]; }
				task=$0 call=$1
				snapfreeze stage "$task" copy
				for nth in $(seq $2); do
					rm -rf store/.snapfreeze-staged-*
					for state in new mounted; do
						run_killed stage "$task" ws --overlay --mtime fixed
						snapfreeze store verify store
						if ! mountpoint ws; then
							code=0; snapfreeze diff "$task" ws || code=$?
							[ $code = 3 ]
						fi
						snapfreeze stage "$task" ws --overlay --mtime fixed
						diff -r --no-dereference copy ws
						rm -r ws/lib; echo edit > ws/new
					done
					run_killed stage "$task" ws --exact
					snapfreeze stage "$task" ws --overlay
					diff -r --no-dereference copy ws
					run_killed unstage ws
					snapfreeze unstage ws || [ $? = 3 ]
					[ ! -e ws ]
					[ $(find . -maxdepth 1 -name '.snapfreeze-*' | wc -l) = 2 ] # The records of draft and copy.
				done`, task, call, fmt.Sprint(testkit.GetRoundCount(2, 12)))
		})
	}
}
