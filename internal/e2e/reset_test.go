//go:build linux

package e2e

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// hostileCommands lists shell commands with which an unprivileged run can modify the entry $p. A failed command has no effect.
var hostileCommands = []string{
	`echo more >> "$p"`, `printf X | dd of="$p" conv=notrunc`, `touch -h -d 2040-01-01 "$p"`, `cat "$p"`, `rm -rf "$p"`,
	`cp -a "$p" "$p.new" && rm -rf "$p" && mv "$p.new" "$p"`, `mv "$p" "$p.away" && mv "$p.away" "$p"`, `ln "$p" "$p.twin"`,
	`rm -rf "$p" && mkfifo "$p"`, `rm -rf "$p" && ln -s "$outside" "$p"`, `chmod 0 "$p"`, `chmod 7777 "$p"`, `chmod u-w "$p"`,
	`setfattr -n user.answer -v 42 "$p"`,
	`{ echo "# file: $p"; seq -f "user.%0240g=1" 300; } | setfattr --restore=-`,
	`setfacl -m u:1:rwx "$p"`, `setfacl -d -m u::--- "$p"`, `setfacl -d -m u:1:rwx "$p"`,
	`chattr +A "$p"`, `chattr +dS "$p"`, `chattr +C "$p"`, `chattr +c "$p"`, `chattr -v 7 "$p"`, `chattr -p 7 +P "$p"`, `chattr -p 7 "$p"`,
	`xfs_io -r -c "extsize 1m" "$p"`, `fallocate -n -l 1M "$p"`,
	`fallocate -n -l $(($(stat -f -c %a*%S .))) "$p"`,
	`rm -rf "$p" && btrfs subvolume create "$p" && touch "$p/f" && btrfs property set "$p" ro true`,
	`rm -rf "$p" && btrfs subvolume create "$p" && mkdir -p "$p/$(printf 'd/%.0s' $(seq 70))"`,
	`mkdir -p "$p/$(printf 'd/%.0s' $(seq 70))" && chattr -p 9 +P "$p/d/d"`,
	`cd "$p" && seq -f %0100g 200 | xargs touch && rm 0*`, `mkdir "$p/.git"`,
}

var filesystems = map[string]string{
	"ext4":  `truncate -s 64M image; mkfs.ext4 -q -b 4096 image; mount -o loop image fs`,
	"xfs":   `truncate -s 320M image; mkfs.xfs -q image; mount -o loop image fs`,
	"btrfs": `truncate -s 256M image; mkfs.btrfs -q image; mount -o loop image fs`,
	"tmpfs": `mount -t tmpfs -o size=32m none fs`,
}

// mountFilesystem mounts a new, world-writable filesystem of the given type at "fs".
func (p fixture) mountFilesystem(kind string) {
	if os.Getenv(isolatedVariable) == "" {
		p.Skip("skipped: needs mounts")
	}
	p.createTree("fs")
	if mkfs := p.startProcess("sh", "-ec", filesystems[kind]+"; chmod 777 fs"); mkfs.wait() != 0 {
		p.Skipf("skipped: cannot mount %s here: %s", kind, &mkfs.stderr)
	}
	p.Cleanup(func() { _ = unix.Unmount(p.getPath("fs"), unix.MNT_DETACH) })
}

// describeMetadata returns the stat fields, attributes, ACLs and flags of a tree, except inode numbers
// and the times that no program can set.
func describeMetadata(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		require.NoError(t, err)
		require.NoError(t, unix.Lstat(path, &stat))
		name := path[len(dir):]
		all[name] = fmt.Sprintf("%o %d:%d links=%d size=%d blocks=%d %v", stat.Mode, stat.Uid, stat.Gid, stat.Nlink, stat.Size, stat.Blocks, stat.Mtim)
		all[name] += fmt.Sprint(stat.Atim)
		buffer := make([]byte, 64<<10)
		n, err := unix.Llistxattr(path, buffer)
		require.NoError(t, err)
		for _, attribute := range slices.Sorted(strings.SplitSeq(string(buffer[:n]), "\x00")) {
			n, _ := unix.Lgetxattr(path, attribute, buffer)
			all[name] += fmt.Sprintf(" %s=%x", attribute, buffer[:max(n, 0)])
		}
		if fd, err := unix.Open(path, unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
			const getAllocation = 0x801c581f
			var allocation [7]uint32
			flags, _ := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
			_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(fd), getAllocation, uintptr(unsafe.Pointer(&allocation)))
			// The most significant bit indicates that XFS has reserved space for attributes, and the third number counts extents.
			all[name] += fmt.Sprintf(" flags=%x,%x hint=%d project=%d", flags, allocation[0]<<1, allocation[1], allocation[3])
			unix.Close(fd)
		}
		return nil
	}))
	return all
}

func generateRun(random *rand.Rand, paths []string) string {
	script := ""
	for range 1 + random.IntN(10) {
		path, step := testkit.ChooseElement(random, paths...), testkit.ChooseElement(random, hostileCommands...)
		// A run follows no symlink, and cannot rename or delete DEST itself.
		if path == "" && (strings.Contains(step, "rm -rf") || strings.Contains(step, "mv ") || strings.Contains(step, ".twin")) {
			continue
		}
		script += fmt.Sprintf(`p=$ws%s; [ "$(realpath "$p")" = "$p" ] && [ ! -p "$p" ] && (%s)`+"\n", path, step)
	}
	return script + "true"
}

func TestResetRestoresAllState(t *testing.T) {
	requirePrograms(t, "setpriv", "setfacl", "setfattr", "chattr")
	asNobody := []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}
	for kind := range filesystems {
		for harness, stage := range map[string][]string{
			"root":     {"snapfreeze", "stage", "--owner", "65534:65534"},
			"ordinary": append(slices.Clone(asNobody), "snapfreeze", "stage"),
		} {
			t.Run(kind+"/"+harness, func(t *testing.T) {
				t.Parallel()
				if kind != "tmpfs" {
					testkit.RequireSlowTests(t)
				}
				p := newFixture(t)
				p.mountFilesystem(kind)
				p.createTree("outside", "file=1")
				p.createTree("src", "a=1", "run*=2", "d/b=3", "d/e/c=4", "pkg/own=5", "pkg/deps/x=6", "pkg/deps/m/y=7", "pkg/deps/m/n/z*=8", "pkg/deps/m/l->y")
				snapshot := p.run(0, "capture", "src", "--store", "store", "--dependency", "pkg/deps", "--world-readable")
				reset := func() { p.expectExit(0, stage[0], slices.Concat(stage[1:], []string{snapshot, "fs/ws", "--exact"})...) }
				reset()
				fresh, outside := describeMetadata(t, p.getPath("fs/ws")), p.describeTree("outside")
				paths := []string{"", "", ""}
				for path := range p.describeContent("src") {
					paths = append(paths, strings.TrimSuffix("/"+path, "/"))
				}
				slices.Sort(paths)
				for round := range testkit.GetRoundCount(6, 400) {
					run := generateRun(testkit.NewRandom(round), paths)
					p.expectExit(0, asNobody[0], slices.Concat(asNobody[1:], []string{"env", "ws=" + p.getPath("fs/ws"), "outside=" + p.getPath("outside"), "sh", "-c", run})...)
					reset()
					require.Equal(t, fresh, describeMetadata(t, p.getPath("fs/ws")), "after:\n%s", run)
					require.Equal(t, p.describeContent("src"), p.describeContent("fs/ws"))
				}
				require.Equal(t, outside, p.describeTree("outside"))
			})
		}
	}
}
