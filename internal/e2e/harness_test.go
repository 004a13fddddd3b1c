//go:build linux

package e2e

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

func TestHostileRun(t *testing.T) {
	p := newFixture(t)
	p.createTree("outside", "dir/file=keep", "file=keep", "same=t1")
	p.createTree("src", "tests/a=t1", "tests/b=t2", "tests/c=t3", "tests/d/e=t4", "tests/run*=t5", "code/x=1", "code/y/z=2", "data/d=3", "lib/i=4", "lib/l->i")
	snapshot := p.run(0, "capture", "src", "--store", "store", "--dependency", "lib")
	p.run(0, "stage", snapshot, "ws", "--exact")
	fresh, outside := p.describeTree("ws"), p.describeTree("outside")

	p.runShell(`cd ws; out=$1
		touch -r tests/b time; printf t9 > tests/b; touch -r time tests/b; rm tests/c; echo 1 > tests/conftest.py; chmod -x tests/run
		ln -f $out/same tests/a; rm -r tests/d; ln -s $out/dir tests/d
		rm -r data lib/l code/x; ln -s $out/dir data; ln -s $out/file lib/l; mkfifo code/x pipe; ln $out/file hard
		mkdir -p extra/a/b; ln -s $out extra/a/b/out; ln -s $out "$2"; echo '{}' > .snapfreeze-task.json
		chmod 0 code/y/z code/y extra/a/b extra/a extra; chmod 500 lib; chmod 1777 code`, p.getPath("outside"), disk.FormatTempName("", "stage"))
	require.Equal(t, "modified tests/b\nremoved tests/c\nadded tests/conftest.py\nretyped tests/d\nremoved tests/d/e\nexec tests/run",
		p.run(1, "diff", snapshot, "ws", "--only", "./tests"))

	p.runShell("chmod 0 ws")
	p.run(0, "stage", snapshot, "ws", "--exact")
	require.Empty(t, p.run(0, "diff", snapshot, "ws"))
	require.Equal(t, fresh, p.describeTree("ws"))
	p.runShell("echo later > ws/tests/a")
	require.Equal(t, outside, p.describeTree("outside"))
}

func TestResetClearsExtendedAttributes(t *testing.T) {
	p := newFixture(t)
	p.createTree("src", "d/f=1")
	snapshot := p.run(0, "capture", "src", "--store", "store")
	p.run(0, "stage", snapshot, "ws")
	for _, path := range []string{"ws/d", "ws/d/f"} {
		if err := unix.Setxattr(p.getPath(path), "user.answer", []byte("42"), 0); err != nil {
			t.Skipf("skipped: no extended attributes here: %v", err)
		}
		p.run(0, "stage", snapshot, "ws", "--exact")
		_, err := unix.Getxattr(p.getPath(path), "user.answer", nil)
		require.ErrorIs(t, err, unix.ENODATA)
	}
}

// If the test runs as root, the sandbox runs as another user, as it would for a harness.
func TestBubblewrap(t *testing.T) {
	requirePrograms(t, "bwrap", "setpriv")
	p := newFixture(t)
	var owner, switchUser []string
	if os.Geteuid() == 0 {
		owner, switchUser = []string{"--owner", "65534:65534"}, []string{"--reuid=65534", "--regid=65534", "--clear-groups"}
	}
	sandbox := append(slices.Clone(switchUser), "bwrap", "--unshare-all", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc",
		"--symlink", "usr/bin", "/bin", "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64")
	if probe := p.startProcess("setpriv", append(sandbox, "true")...); probe.wait() != 0 {
		t.Skipf("skipped: bubblewrap cannot start here: %s", &probe.stderr)
	}
	snapshot := p.run(0, "capture", getKitPath("testdata/sample-task"), "--store", "store", "--world-readable", "--copy", "data", "--dependency", "dependencies=tools")
	staged := p.runJSON(0, append([]string{"stage", snapshot, "ws", "--exact", "--mounts"}, owner...)...)
	p.run(0, append([]string{"prepare", "ws", "out", "--dir"}, owner...)...)
	require.Len(t, staged.Mounts, 1)
	p.expectExit(0, "setpriv", slices.Concat(sandbox, []string{
		"--bind", staged.Path, staged.Path, "--ro-bind", staged.Mounts[0].Source, staged.Mounts[0].Target, "--chdir", staged.Path,
		"sh", "-ec", "tools/bin/total data/sales.csv > out/total.json; echo >> data/sales.csv; ! touch tools/new && ! chmod u+w tools",
	})...)
	require.Len(t, p.runJSON(0, "collect", "ws", "--from", "out", "results").Artifacts, 1)
	require.Equal(t, "42\n", p.readFile("results/total.json"))
	require.Equal(t, "modified data/sales.csv", p.run(1, "diff", snapshot, "ws", "--mounts", "--exclude", "./out"))
	p.run(0, "verify", snapshot)
}
