//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// requireRefusalInOneGiB runs command with --json and 1 GiB of memory, and returns its error or its only finding.
func (p fixture) requireRefusalInOneGiB(code int, command string) string {
	p.Helper()
	if isRaceDetectorEnabled() {
		p.Skip("skipped: the race detector needs more memory and time than these limits allow")
	}
	var r jsonOutput
	require.NoError(p, json.Unmarshal(p.expectExit(code, "sh", "-c", "ulimit -t 30; ulimit -d 1048576; "+command+" --json").stdout.Bytes(), &r))
	if r.Error != nil {
		return *r.Error
	}
	require.Len(p, r.Findings, 1)
	return r.Findings[0].Path + ": " + r.Findings[0].Message
}

// createGitBomb creates a repository, and returns the id of a tree of 10^levels entries with this mode and content.
func (p fixture) createGitBomb(levels int, dirName, leafName, mode, content string) string {
	return p.runShell(`git init -q .; entry="$4 blob $(printf %s "$5" | git hash-object -w --stdin)"; name=$3
		for level in $(seq $1); do
			id=$(for n in $(seq 10); do printf '%s\t%s\n' "$entry" $name$n; done | git mktree); entry="040000 tree $id"; name=$2
		done; echo $id`, fmt.Sprint(levels), dirName, leafName, mode, content)
}

func TestGitTreeResourceLimits(t *testing.T) {
	testkit.RequireSlowTests(t)
	p, long := newFixture(t), strings.Repeat("n", 3900)
	auditRevision := func(id string) string { return p.requireRefusalInOneGiB(1, "snapfreeze audit --rev "+id) }
	require.Contains(t, auditRevision(p.createGitBomb(8, long, long, "100644", "")), "512 MiB of paths")
	require.Contains(t, auditRevision(p.createGitBomb(8, "d", long, "100644", "")), "256 MiB of names")
	require.Contains(t, auditRevision(p.createGitBomb(8, "d", "f", "100644", "")), "2,000,000 entries")
	require.Contains(t, p.requireRefusalInOneGiB(1, "snapfreeze audit --rev "+p.createGitBomb(5, "d", "l", "120000", long+long)), "512 MiB of paths")
	// 100,000 symlinks share one target blob, which must be stored in memory only once.
	p.runWithLimits(0, "snapfreeze audit --rule symlink-dangling=off --rule symlink-escapes=off --rule symlink-absolute=off "+
		"--rule symlink-loop=off --rev "+p.createGitBomb(5, "d", "l", "120000", long))
}

// Each path implies 250 directories, so a small index exceeds the default entry limit.
func TestGitIndexEntryLimit(t *testing.T) {
	testkit.RequireSlowTests(t)
	p := newFixture(t)
	p.runShell(`git init -q .; seq -f "100644 $(echo | git hash-object -w --stdin) 0	%05.0f$1" 8100 | git update-index --index-info`,
		strings.Repeat("/d", 250))
	for _, source := range []string{"--git", "--staged"} {
		require.Contains(t, p.requireRefusalInOneGiB(1, "snapfreeze audit "+source), "2,000,000 entries")
	}
	p.runShell(`echo 'max-entries = 3000000' > .snapfreeze.toml; git add .snapfreeze.toml`)
	require.Equal(t, []string{"policy-changed .snapfreeze.toml"}, p.runJSON(0, "audit", "--staged").listFindings())
}

func TestArchiveResourceLimits(t *testing.T) {
	testkit.RequireSlowTests(t)
	p := newFixture(t)
	encodeHeader := func(header tar.Header) []byte {
		var raw bytes.Buffer
		require.NoError(t, tar.NewWriter(&raw).WriteHeader(&header))
		return raw.Bytes()
	}
	long := encodeHeader(tar.Header{Name: strings.Repeat("n", 500_000), Format: tar.FormatGNU})
	for expected, repeated := range map[string][]byte{
		"512 MiB of paths": long,
		"256 MiB of names": encodeHeader(tar.Header{Name: "/" + strings.Repeat("n", 4000), Format: tar.FormatGNU}),
	} {
		require.NoError(t, os.WriteFile(p.getPath("part"), bytes.Repeat(repeated, 8<<20/len(repeated)), 0o644))
		require.Contains(t, p.requireRefusalInOneGiB(1, "while cat part; do :; done | snapfreeze audit --archive -"), expected)
	}
	require.NoError(t, os.WriteFile(p.getPath("part"), long[:len(long)-512], 0o644))
	require.Contains(t, p.requireRefusalInOneGiB(3, "while cat part; do :; done | snapfreeze audit --archive -"), "of headers")
}

func TestZipDirectoryEntryLimit(t *testing.T) {
	p := newFixture(t)
	const start, endSize = 4, 22
	record := append([]byte("PK\x01\x02"), make([]byte, 42)...)
	directory := bytes.Repeat(record, 100_000)
	end := append([]byte("PK\x05\x06"), make([]byte, endSize-4)...)
	binary.LittleEndian.PutUint32(end[12:], uint32(len(directory)))
	binary.LittleEndian.PutUint32(end[16:], start)
	require.NoError(t, os.WriteFile(p.getPath("a.zip"), bytes.Join([][]byte{[]byte("PK\x03\x04"), directory, end}, nil), 0o644))
	require.Contains(t, p.requireRefusalInOneGiB(1, "snapfreeze audit --archive a.zip --max-entries 1000"), "1,000 entries")
}

func TestChecksumListResourceLimits(t *testing.T) {
	testkit.RequireSlowTests(t)
	p := newFixture(t)
	p.createTree("t", "a=1", "b=2")
	p.runShell("(cd t; sha256sum a b) > list; truncate -s 15T t/a")
	require.Contains(t, p.requireRefusalInOneGiB(1, "snapfreeze verify t -m list --format sha256sum"), "a: is 15 TiB")
	p.runShell("truncate -s 20M t/a; (cd t; sha256sum a b) > list")
	p.run(0, "verify", "t", "-m", "list", "--format", "sha256sum")
	p.runShell("echo >> t/a")
	require.Equal(t, "modified a", p.run(1, "verify", "t", "-m", "list", "--format", "sha256sum"))

	const verify = " | snapfreeze verify t -m /dev/stdin"
	require.Contains(t, p.requireRefusalInOneGiB(3, "yes ''"+verify), "4,000,000 lines")
	require.Contains(t, p.requireRefusalInOneGiB(3, "(echo snapfreeze-manifest 1 blake3; seq -f 'dir %09.0f' 9999999)"+verify), "2,000,000 entries")
	deep := strings.Repeat("0", 64) + "  %09.0f" + strings.Repeat("/d", 250)
	require.Contains(t, p.requireRefusalInOneGiB(3, "seq -f '"+deep+"' 9999999"+verify+" --format b3sum"), "too many entries")
}

func TestSharedSymlinkChainResourceLimits(t *testing.T) {
	testkit.RequireSlowTests(t)
	p := newFixture(t)
	p.createTree("t", "d/", "c38->d")
	for n := range 38 {
		p.createTree("t", fmt.Sprint("c", n, "->", strings.Repeat("d/../", 815), "c", n+1))
	}
	for n := range 9900 {
		require.NoError(t, os.Symlink("c0", p.getPath(fmt.Sprint("t/l", n))))
	}
	require.Contains(t, p.runWithLimits(0, "snapfreeze audit t --preset repo"), "0 errors, 0 warnings")
}

func TestSecondSignalTerminatesProcess(t *testing.T) {
	p := newFixture(t)
	// The first signal cannot terminate the command: the fake git's child process outlives its parent and keeps stdout open.
	p.createTree("bin", "git*=#!/bin/sh\n(echo started >&3; cat <&4)\nexit\n")
	started, startedWriter, err := os.Pipe()
	require.NoError(t, err)
	blocker, unblock, err := os.Pipe()
	require.NoError(t, err)
	defer started.Close()
	defer unblock.Close()
	command := exec.CommandContext(t.Context(), "snapfreeze", "audit", "--rev", "HEAD")
	command.Dir, command.ExtraFiles = p.dir, []*os.File{startedWriter, blocker}
	command.Env = append(os.Environ(), "PATH="+p.getPath("bin")+":"+os.Getenv("PATH"))
	require.NoError(t, command.Start())
	require.NoError(t, startedWriter.Close())
	require.NoError(t, blocker.Close())
	_, err = io.ReadFull(started, make([]byte, 1))
	require.NoError(t, err)
	go func() {
		for command.Process.Signal(syscall.SIGTERM) == nil {
			time.Sleep(50 * time.Millisecond)
		}
	}()
	require.Error(t, command.Wait())
	require.Equal(t, 130, command.ProcessState.ExitCode())
}
