//go:build linux

package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// runWithLimits runs snapfreeze with low limits on memory, CPU time and descriptors, and returns its stdout and stderr.
// If resource usage grows with the size of the rejected input, the command is killed and the exit code assertion fails.
func (p fixture) runWithLimits(code int, command string) string {
	p.Helper()
	limits := "ulimit -n 256; ulimit -t 20; ulimit -d 400000; "
	if isRaceDetectorEnabled() {
		limits = "ulimit -n 256; ulimit -t 120; " // The race detector reserves a large address space.
	}
	return p.expectExit(code, "sh", "-c", limits+command+" 2>&1").getOutput()
}

func TestSizesAreCheckedBeforeReading(t *testing.T) {
	p := newFixture(t)
	p.runShell("mkdir t; for n in $(seq 300); do truncate -s 4G t/$n.csv; done")
	for _, command := range []string{"audit t", "freeze t", "digest t", "capture t --store store", "collect t --all", "diff t t"} {
		require.Contains(t, p.runWithLimits(1, "snapfreeze "+command), "tree-too-large", command)
	}
	p.createTree("small", "1.csv=1")
	require.Contains(t, p.runWithLimits(1, "snapfreeze diff small t"), "modified 1.csv")
}

func TestPathDepthAndLengthLimits(t *testing.T) {
	testkit.RequireSlowTests(t)
	p := newFixture(t)
	// With sibling directories at each level, a traversal could keep a descriptor open for every ancestor.
	p.runShell("mkdir deep; cd deep; for n in $(seq 255); do mkdir a d z; cd d; done; echo > f")
	p.runShell(`mkdir long; cd long; for n in $(seq 16); do mkdir "$1"; cd -P "$1"; done 2>/dev/null || true`, strings.Repeat("x", 250))
	p.runShell(`mkdir tip; echo > "tip/$2"; mv "long/$1" top; cd top; for n in $(seq 15); do cd -P "$1"; done; mv "$3/tip/$2" .; mv "$3/top" "$3/long/$1"`,
		strings.Repeat("x", 250), strings.Repeat("y", 4096-16*251), p.dir)
	for _, dir := range []string{"deep", "long"} {
		p.runWithLimits(0, strings.ReplaceAll(`(s=$(snapfreeze capture DIR --store store --jobs 64) && snapfreeze stage $s ws --exact && snapfreeze diff DIR ws &&
			snapfreeze pack $s | snapfreeze capture --archive - --store store && snapfreeze remove $s &&
			snapfreeze freeze DIR && snapfreeze verify DIR && snapfreeze thaw DIR)`, "DIR", dir))
	}
	p.runShell(`mkdir deeper; mv deep deeper/d; mv "long/$1" "long/$1x"`, strings.Repeat("x", 250))
	for _, command := range []string{"audit", "freeze", "digest", "diff --only protected --allow-unmatched home"} {
		require.Contains(t, p.runWithLimits(1, "snapfreeze "+command+" deeper"), "[too-deep]")
		require.Contains(t, p.runWithLimits(1, "snapfreeze "+command+" long"), "[path-too-long]")
	}
}

func TestInfiniteInputs(t *testing.T) {
	p := newFixture(t)
	p.createTree("t", "a=1")
	require.Contains(t, p.runWithLimits(3, "snapfreeze verify t -m /dev/zero"), "too long")
	require.Contains(t, p.runWithLimits(3, "snapfreeze verify t -m /dev/zero --format b3sum"), "too long")
	require.Contains(t, p.runWithLimits(2, "snapfreeze audit t --policy /dev/zero"), "exceeds the limit")
	require.Contains(t, p.runWithLimits(3, "snapfreeze audit --archive /dev/zero"), "zeros follow the end")
	p.runShell("truncate -s 100G t/.snapfreeze-task.json")
	require.Contains(t, p.runWithLimits(3, "snapfreeze capture t --store store --rule task-file=off"), "the size limit is 1.0 MiB")
}

func TestGlobMatchingIsBounded(t *testing.T) {
	p := newFixture(t)
	p.createTree("t", strings.Repeat("a/", 100)+strings.Repeat("a", 250)+"=1")
	for _, pattern := range []string{strings.Repeat("*a", 100) + "b", strings.Repeat("**/a/", 50) + "b", strings.Repeat("*{a,a}", 8) + "b", strings.Repeat("*{a}", 60) + "b", strings.Repeat("**/{a,a}/", 8) + "b"} {
		require.Contains(t, p.runWithLimits(0, "snapfreeze digest t --exclude '"+pattern+"'"), "blake3:")
	}
	for _, pattern := range []string{strings.Repeat("{a,a}", 40), strings.Repeat("{a,[}],a}", 40), strings.Repeat("[{]{a,a}", 40)} {
		require.Contains(t, p.runWithLimits(2, "snapfreeze digest t --exclude '"+pattern+"b'"), "alternatives")
	}
}

// A chain of 40 long symlink targets costs 80,000 steps and a 160 KB resolution trace for each symlink that points to the chain.
func TestLongSymlinkChains(t *testing.T) {
	testkit.RequireSlowTests(t)
	p := newFixture(t)
	for n := range 39 {
		p.createTree("t", fmt.Sprint("chain", n, "->chain", n+1, strings.Repeat("/x", 2000)))
	}
	for n := range 200 {
		p.createTree("t", fmt.Sprint("link", n, "->chain0"))
	}
	require.Less(t, len(p.runWithLimits(0, "snapfreeze audit t --preset repo --exclude a/b --json")), 500_000)
}

func compressGzip(t *testing.T, data []byte) []byte {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return compressed.Bytes()
}

func TestArchiveBombs(t *testing.T) {
	p := newFixture(t)
	encodeHeader := func(size int64) []byte {
		var raw bytes.Buffer
		require.NoError(t, tar.NewWriter(&raw).WriteHeader(&tar.Header{Name: "zeros", Size: size, Format: tar.FormatGNU}))
		return raw.Bytes()
	}
	// Gzip members can be concatenated, so these streams are infinite.
	require.NoError(t, os.WriteFile(p.getPath("start"), compressGzip(t, encodeHeader(2<<40)), 0o644))
	require.NoError(t, os.WriteFile(p.getPath("zeros"), compressGzip(t, make([]byte, 16<<20)), 0o644))
	require.NoError(t, os.WriteFile(p.getPath("members"), compressGzip(t, bytes.Repeat(encodeHeader(0), 10_000)), 0o644))
	var bomb bytes.Buffer
	zipWriter := zip.NewWriter(&bomb)
	for n := range 2_000 {
		_, err := zipWriter.CreateRaw(&zip.FileHeader{Name: fmt.Sprint(n), Method: zip.Deflate, UncompressedSize64: 90 << 20})
		require.NoError(t, err)
	}
	require.NoError(t, zipWriter.Close())
	require.NoError(t, os.WriteFile(p.getPath("bomb.zip"), bomb.Bytes(), 0o644))
	for _, command := range []string{"snapfreeze audit --archive", "snapfreeze capture --store store --archive"} {
		require.Contains(t, p.runWithLimits(1, "(cat start; while cat zeros; do :; done) | "+command+" -"), "tree-too-large")
		require.Contains(t, p.runWithLimits(1, "(while cat members; do :; done) | "+command+" - --max-entries 2000"), "too-many-entries")
		require.Contains(t, p.runWithLimits(1, command+" bomb.zip --max-total-size 100GiB"), "tree-too-large")
	}
	require.False(t, p.exists("store"))
}

func TestGitBomb(t *testing.T) {
	p := newFixture(t)
	id := p.runShell(`git init -q .; id=$(git mktree < /dev/null)
		for level in $(seq 12); do id=$(for n in $(seq 10); do printf '040000 tree %s\td%s\n' $id $n; done | git mktree); done; echo $id`)
	require.Contains(t, p.runWithLimits(1, "snapfreeze audit --max-entries 50000 --rev "+id), "too-many-entries")
}
