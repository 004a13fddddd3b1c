//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

const (
	secret    = "the secret, which only a symlink leads to"
	raceWidth = 6
)

// raceTest is a tree "t" that another thread modifies while a command runs. Its symlinks point into
// "secret", which has the same entry names, and its hard links refer to "shared".
type raceTest struct {
	fixture
	snapshot string
	// inotifyFD reports any access to "secret".
	inotifyFD int
}

func (r *raceTest) createFiles(dir, content string) {
	for d := range raceWidth {
		for f := range raceWidth {
			r.createTree(dir, fmt.Sprintf("d%d/f%d.csv=%s", d, f, content))
		}
	}
}

// mutateTree makes one change to the tree. It follows no symlink, since a sandboxed program could not.
func (r *raceTest) mutateTree(random *rand.Rand, privileged bool) {
	d, name := fmt.Sprint("d", random.IntN(raceWidth)), fmt.Sprintf("f%d.csv", random.IntN(raceWidth))
	if random.IntN(6) == 0 {
		if os.Rename(r.getPath("t/"+d), r.getPath(fmt.Sprint("t/moved", random.Uint32()))) == nil {
			_ = os.Symlink(r.getPath("secret/"+d), r.getPath("t/"+d))
		}
		return
	}
	dir, err := unix.Open(r.getPath("t/"+d), unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(dir)
	if privileged {
		_ = unix.Fchmod(dir, 0o700)
		defer func() { _ = unix.Fchmod(dir, 0o500) }()
	}
	swap := func(err error) {
		if err == nil {
			_ = unix.Renameat(dir, "new", dir, name)
		}
	}
	switch change := random.IntN(8); change {
	case 0:
		swap(unix.Symlinkat(r.getPath("secret/"+d+"/"+name), dir, "new"))
	case 1:
		swap(unix.Linkat(unix.AT_FDCWD, r.getPath("shared/file"), dir, "new", 0))
	case 2:
		swap(unix.Mkfifoat(dir, "new", 0o644))
	case 3:
		_ = unix.Mkdirat(dir, "added", 0o755)
	case 4:
		_ = unix.Unlinkat(dir, name, 0)
	default:
		rewriteFile(dir, name, change, privileged)
	}
}

// rewriteFile grows, shrinks or overwrites a file that has no other link, and restores its times.
func rewriteFile(dir int, name string, change int, privileged bool) {
	var stat unix.Stat_t
	if unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Nlink != 1 || stat.Size != 4 {
		return
	}
	if privileged {
		_ = unix.Fchmodat(dir, name, 0o600, 0)
		defer func() { _ = unix.Fchmodat(dir, name, 0o400, 0) }()
	}
	file, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(file)
	if change == 5 {
		_ = unix.Ftruncate(file, 1)
	} else {
		_, _ = unix.Pwrite(file, []byte("XX"), int64(2*(change-5)))
	}
	_ = unix.UtimesNanoAt(dir, name, []unix.Timespec{stat.Atim, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

type raceTestCase struct {
	name, command string
	// frozen starts from a frozen tree, which the other thread then changes with the owner's chmod.
	frozen bool
	// staged starts from a workspace, whose first directories are dependencies.
	staged bool
	// checkSuccess checks the result after exit code 0.
	checkSuccess func(r *raceTest, output string)
}

func listRaceTestCases() []raceTestCase {
	isSnapshot := func(r *raceTest, _ string) { require.Equal(r, r.describeContent("src"), r.describeContent("out")) }
	return []raceTestCase{
		{name: "freeze", command: "freeze t", checkSuccess: func(r *raceTest, digest string) {
			r.run(0, "verify", "t", "-m", "t.manifest", "--digest", digest)
		}},
		{name: "thaw", command: "thaw t", frozen: true},
		{name: "remove", command: "remove t", frozen: true, checkSuccess: func(r *raceTest, _ string) { require.False(r, r.exists("t")) }},
		{name: "verify", command: "verify t", frozen: true},
		{name: "audit", command: "audit t"},
		{name: "digest", command: "digest t --hash sha256 -o -", checkSuccess: func(r *raceTest, manifest string) {
			require.NotContains(r, manifest, fmt.Sprintf("%x", sha256.Sum256([]byte(secret))))
		}},
		{name: "capture", command: "capture t --store out", checkSuccess: func(r *raceTest, snapshot string) {
			r.run(0, "verify", snapshot)
			r.run(0, "audit", snapshot)
		}},
		{name: "capture --changes-from", command: "capture t --changes-from SNAPSHOT --store pinned", checkSuccess: func(r *raceTest, layer string) {
			r.run(0, "verify", layer)
			r.expectExit(1, "grep", "-rE", "secret|shared", layer)
		}},
		{name: "diff --patch", command: "diff SNAPSHOT t --patch", checkSuccess: func(r *raceTest, patch string) {
			require.NotRegexp(r, "secret|shared", patch)
		}},
		{name: "pack --workspace", command: "pack t --workspace -o out", frozen: true, checkSuccess: func(r *raceTest, _ string) {
			require.Equal(r, strings.Repeat("data", raceWidth*raceWidth), r.runShell("tar -xOf out"))
		}},
		{name: "stage from", command: "stage t out", frozen: true, checkSuccess: isSnapshot},
		{name: "stage into", command: "stage SNAPSHOT t --exact --force --owner OWNER"},
		{name: "reset", command: "stage SNAPSHOT t --exact --owner OWNER", staged: true},
		{name: "unstage", command: "unstage t", staged: true},
		{name: "pack", command: "pack t -o out", frozen: true, checkSuccess: func(r *raceTest, _ string) { r.runShell("cmp out src.tar") }},
		{name: "prepare", command: "prepare t d0/a/b/c --file"},
		{name: "collect", command: "collect t out --max-files none --hash sha256", checkSuccess: func(r *raceTest, listing string) {
			for line := range strings.Lines(listing) {
				fields := strings.Fields(line)
				content := r.readFile("out/" + fields[3])
				require.Equal(r, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))), fields[0])
				require.NotContains(r, []string{secret, "shared"}, content)
			}
		}},
	}
}

func TestRaces(t *testing.T) {
	t.Parallel()
	all := listRaceTestCases()
	for _, c := range all {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := newRaceTest(t)
			command := strings.Fields(strings.NewReplacer("SNAPSHOT", r.snapshot, "OWNER", fmt.Sprint(selectMutatorUID())).Replace(c.command))
			r.resetTree(c)
			start := time.Now()
			r.run(0, command...)
			duration, codes := time.Since(start), map[int]int{}
			for round := range testkit.GetRoundCount(4, 10_000/len(all)+1) {
				codes[r.runRound(c, command, testkit.NewRandom(round), duration)]++
			}
			t.Logf("counts: %s: %d exited 0, %d exited 1, %d exited 3", c.name, codes[0], codes[1], codes[3])
		})
	}
}

func newRaceTest(t *testing.T) *raceTest {
	r := &raceTest{fixture: newFixture(t)}
	r.createFiles("src", "data")
	r.createFiles("secret", secret)
	r.createFiles("other", "else")
	r.createTree("shared", "file=shared")
	r.chownToMutator("shared")
	r.snapshot = r.run(0, "capture", "other", "--store", "pinned", "--dependency", "d0", "--dependency", "d1", "--dependency", "d2")
	r.run(0, "pack", r.run(0, "capture", "src", "--store", "pinned"), "-o", "src.tar")
	var err error
	r.inotifyFD, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	require.NoError(t, err)
	t.Cleanup(func() { _ = unix.Close(r.inotifyFD) })
	for _, dir := range append(r.listNames("secret"), ".") {
		_, err := unix.InotifyAddWatch(r.inotifyFD, r.getPath("secret/"+dir), unix.IN_ALL_EVENTS)
		require.NoError(t, err)
	}
	return r
}

func selectMutatorUID() int {
	if os.Geteuid() == 0 {
		return nobody
	}
	return os.Geteuid()
}

// chownToMutator makes the mutating thread's uid the owner of a tree: under root, that thread runs as an unprivileged user.
func (r *raceTest) chownToMutator(dir string) {
	if os.Geteuid() == 0 {
		require.NoError(r, filepath.WalkDir(r.getPath(dir), func(path string, _ fs.DirEntry, _ error) error { return os.Lchown(path, nobody, nobody) }))
	}
}

func (r *raceTest) resetTree(c raceTestCase) {
	r.removeTrees("t", "t.manifest", "out")
	for _, name := range r.listNames("") {
		if strings.HasPrefix(name, ".snapfreeze-removing") {
			r.removeTrees(name)
		}
	}
	if c.staged {
		r.run(0, "stage", r.snapshot, "t", "--owner", fmt.Sprint(selectMutatorUID()))
		return
	}
	r.createFiles("t", "data")
	if r.chownToMutator("t"); c.frozen {
		r.run(0, "freeze", "t")
	}
}

func (r *raceTest) runRound(c raceTestCase, command []string, random *rand.Rand, duration time.Duration) int {
	r.resetTree(c)
	shared := r.describeTree("shared")
	running := r.startProcess("snapfreeze", command...)
	var mutator sync.WaitGroup
	mutator.Go(func() {
		runtime.LockOSThread() // Never unlocked, so the thread with the changed uid exits with the goroutine.
		if os.Geteuid() == 0 {
			_ = unix.Setfsuid(nobody)
		}
		wait := unix.NsecToTimespec(int64(random.Float64() * float64(duration)))
		for range 1 + random.IntN(4) {
			for unix.Nanosleep(&wait, &wait) != nil { //nolint:revive // time.Sleep is too coarse.
			}
			r.mutateTree(random, c.frozen)
			wait = unix.NsecToTimespec(int64(random.IntN(200_000)))
		}
	})
	code := running.wait()
	mutator.Wait()
	require.Contains(r, []int{0, 1, 3}, code, "%s", &running.stderr)
	if code == 0 && c.checkSuccess != nil {
		c.checkSuccess(r, running.getOutput())
	}
	n, _ := unix.Read(r.inotifyFD, make([]byte, 4096))
	require.Negative(r, n, "something outside was opened, read or changed")
	require.Equal(r, shared, r.describeTree("shared"))
	return code
}
