package audit_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/policy"
)

// nestArchive returns a tar that has the content inner under each of the space-separated names.
func nestArchive(t testing.TB, names string, inner []byte) []byte {
	t.Helper()
	var output bytes.Buffer
	writer := tar.NewWriter(&output)
	for name := range strings.FieldsSeq(names) {
		require.NoError(t, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(inner))}))
		_, err := writer.Write(inner)
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	return output.Bytes()
}

func requireFindings(t *testing.T, archive []byte, options audit.Policy, expected ...string) {
	t.Helper()
	report, err := audit.Archive(t.Context(), bytes.NewReader(archive), audit.Options{Policy: options})
	var actual []string
	for _, finding := range report.Findings {
		actual = append(actual, fmt.Sprint(finding.Severity, " ", finding.Rule, " ", finding.Path))
	}
	require.Equal(t, expected, actual)
	if report.Findings.Err() == nil {
		require.NoError(t, err)
	} else {
		require.ErrorIs(t, err, audit.ErrViolation)
	}
}

func TestNestedArchiveIsItsOwnRoot(t *testing.T) {
	escaping := createTar(t, "f", "inside->f", "l->../f")
	escapingZip := createZip(t, []byte("../f"), zip.FileHeader{Name: "l", ExternalAttrs: 0o120777 << 16})
	for name, inner := range map[string][]byte{
		"plain.tar": escaping, "no-extension": compressGzip(escaping), "tar-in.gz": compressGzip(escaping),
		"[a].zst": zstd.EncodeTo(nil, escaping), ".lib.jar": escapingZip, "a.zip.gz": compressGzip(escapingZip),
	} {
		requireFindings(t, nestArchive(t, "d/"+name, inner), audit.Policy{}, "error symlink-escapes d/"+name+"/l")
		requireFindings(t, createZip(t, inner, zip.FileHeader{Name: name, Method: zip.Deflate}), audit.Policy{},
			"error symlink-escapes "+name+"/l")
	}
	requireFindings(t, nestArchive(t, "app", slices.Concat([]byte("#!/bin/python\n"), escapingZip)), audit.Policy{},
		"warn input-suspicious app", "error symlink-escapes app/l")
	requireFindings(t, nestArchive(t, "a", createTar(t, "../x")), audit.Policy{}, "error archive-unsafe-path a/../x")

	outer := nestArchive(t, "a.tar", escaping)
	requireFindings(t, outer, audit.Policy{Exclude: []string{"a.tar/l"}})
	requireFindings(t, outer, audit.Policy{Exclude: []string{"a.tar"}})
	requireFindings(t, outer, audit.Policy{Allow: []audit.Waiver{{Rule: policy.SymlinkEscapes, Path: "a.tar/l", Reason: "test"}}},
		"allowed symlink-escapes a.tar/l")
}

func TestHardLinkToNestedArchive(t *testing.T) {
	addLinks := func(archive []byte, links ...string) []byte {
		return slices.Concat(archive[:len(archive)-1024], createTar(t, links...))
	}
	outer := addLinks(nestArchive(t, "x", nestArchive(t, "in", createTar(t, "../bad"))), "y=>x", "z=>y")
	requireFindings(t, outer, audit.Policy{Allow: []audit.Waiver{{Rule: policy.NestedArchive, Path: "z", Reason: "test"}}, Exclude: []string{"x"}},
		"error nested-archive y", "allowed nested-archive z")
	requireFindings(t, outer, audit.Policy{},
		"error archive-unsafe-path x/in/../bad", "error archive-unsafe-path y/in/../bad", "error archive-unsafe-path z/in/../bad")

	outer = addLinks(nestArchive(t, "x", createTar(t, "bad->/etc")), "y=>x")
	requireFindings(t, outer, audit.Policy{Allow: []audit.Waiver{{Rule: policy.SymlinkAbsolute, Path: "x/bad", Reason: "test"}}},
		"allowed symlink-absolute x/bad", "error symlink-absolute y/bad")
	requireFindings(t, outer, audit.Policy{Exclude: []string{"x/bad"}}, "error nested-archive y")
	requireFindings(t, outer, audit.Policy{Exclude: []string{"x", "y"}})
	requireFindings(t, createTar(t, "a", "b.zip=>a"), audit.Policy{}, "error nested-archive b.zip")
	requireFindings(t, createTar(t, "a", "b=>a"), audit.Policy{Exclude: []string{"a"}})
}

func TestNestingDepthLimit(t *testing.T) {
	archive := createTar(t, "l->/etc")
	for range 4 {
		archive = nestArchive(t, "a", compressGzip(archive))
	}
	requireFindings(t, archive, audit.Policy{}, "error symlink-absolute a/a/a/a/l")
	requireFindings(t, nestArchive(t, "a", archive), audit.Policy{}, "error nested-archive a/a/a/a/a")
}

func TestUnreadableNestedArchive(t *testing.T) {
	compressed := compressGzip(createTar(t, "f"))
	for name, inner := range map[string][]byte{
		"truncated": compressed[:len(compressed)-4], "text.zip": []byte("text"), "text.tar.gz": compressGzip([]byte("text")),
		"7z": []byte("7z\xbc\xaf\x27\x1c"), "a.tar.lz4": []byte("\x04\x22\x4d\x18"),
	} {
		outer := nestArchive(t, name, inner)
		requireFindings(t, outer, audit.Policy{}, "error nested-archive "+name)
		requireFindings(t, outer, audit.Policy{Rules: map[policy.Rule]policy.Severity{policy.NestedArchive: policy.Off}})
	}
	// An error in the outer archive must not be reported as a finding about the nested archive.
	requireReadError(t, nestArchive(t, "a", createTar(t, "f", "g"))[:1500], "truncated outer archive")
}

func TestOtherFilesAreNotNestedArchives(t *testing.T) {
	for name, content := range map[string][]byte{
		"ls.1.gz": compressGzip([]byte("text")), "data.csv.lz4": []byte("\x04\x22\x4d\x18"), "empty.zip": nil,
		"._a.zip": []byte("metadata"), "random": []byte("\x1f\x8b\x08random"), "numbers": []byte(strings.Repeat("070701,", 50)),
		"script": []byte("#!/bin/sh\n"), "lib.a": []byte("!<arch>\n"),
	} {
		requireFindings(t, nestArchive(t, name, content), audit.Policy{})
	}
}

func TestNestedArchivesShareTheLimits(t *testing.T) {
	outer := nestArchive(t, "a b", createTar(t, "1", "2", "3"))
	requireFindings(t, outer, audit.Policy{MaxEntries: new(audit.Limit(8)), MaxFiles: new(audit.Limit(8))})
	requireFindings(t, outer, audit.Policy{MaxEntries: new(audit.Limit(6))}, "error too-many-entries .")
	requireFindings(t, outer, audit.Policy{MaxFiles: new(audit.Limit(7))}, "error too-many-files .")
	const totalBytes = 2 * (4096 + 12)
	requireFindings(t, outer, audit.Policy{MaxTotalSize: new(audit.Limit(totalBytes))})
	requireFindings(t, outer, audit.Policy{MaxTotalSize: new(audit.Limit(totalBytes - 1))}, "error tree-too-large .")
}

// The decompression bomb is a few kilobytes long, and expands to 80 GiB, which is under the default max-total-size.
func TestNestedDecompressionBombIsRejected(t *testing.T) {
	testkit.RequireSlowTests(t)
	bomb := zstd.EncodeTo(nil, nestArchive(t, "zeros", make([]byte, 80<<20)))
	for range 3 {
		bomb = zstd.EncodeTo(nil, nestArchive(t, "0 1 2 3 4 5 6 7 8 9", bomb))
	}
	report, err := audit.Archive(t.Context(), bytes.NewReader(bomb), audit.Options{})
	require.ErrorIs(t, err, audit.ErrViolation)
	require.Equal(t, policy.NestedArchive, report.Findings[0].Rule)
	require.Contains(t, report.Findings[0].Message, "nested archives expand to over")
}

func TestGitDirectoryInArchive(t *testing.T) {
	archive := createTar(t, "p/.git/config")
	requireFindings(t, archive, audit.Policy{}, "error git-directory p/.git")
	requireFindings(t, nestArchive(t, "a", archive), audit.Policy{}, "error git-directory a/p/.git")
	requireFindings(t, archive, audit.Policy{Rules: map[policy.Rule]policy.Severity{policy.GitDirectory: policy.Off}})
}

func TestNonFatalFormatDeviationsAreWarnings(t *testing.T) {
	plain := createTar(t, "l->/etc")
	zipped := createZip(t, []byte("/etc"), zip.FileHeader{Name: "l", ExternalAttrs: 0o120777 << 16})
	var withOffsets bytes.Buffer
	withOffsets.WriteString("#!/bin/sh\n")
	writer := zip.NewWriter(&withOffsets)
	writer.SetOffset(int64(withOffsets.Len()))
	member, err := writer.CreateHeader(&zip.FileHeader{Name: "l", ExternalAttrs: 0o120777 << 16})
	require.NoError(t, err)
	_, err = io.WriteString(member, "/etc")
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	for _, archive := range [][]byte{
		plain[:len(plain)-512], compressGzip(plain[:len(plain)-1024]),
		slices.Concat(plain, []byte("signature")), slices.Concat(compressGzip(plain), []byte("\n")),
		slices.Concat(zstd.EncodeTo(nil, plain), []byte("\n")), slices.Concat(zipped, []byte("\n")),
		slices.Concat([]byte("#!/usr/bin/python3\n"), zipped), withOffsets.Bytes(),
	} {
		requireFindings(t, archive, audit.Policy{}, "warn input-suspicious .", "error symlink-absolute l")
	}
	requireFindings(t, createTar(t), audit.Policy{}, "warn input-suspicious .")
	requireFindings(t, createZip(t, nil), audit.Policy{}, "warn input-suspicious .")
	for name, archive := range map[string][]byte{
		"zip after a tar":     slices.Concat(plain, zipped),
		"zip after gzip":      slices.Concat(compressGzip(plain), zipped),
		"gzip after text":     slices.Concat(compressGzip(plain), []byte("\n"), compressGzip(plain)),
		"member in a prefix":  slices.Concat([]byte("#!\n"), zipped[:35], zipped),
		"large trailing data": slices.Concat(plain, bytes.Repeat([]byte("x"), 100<<10)),
	} {
		requireReadError(t, archive, name)
	}
}

func TestZipWithZstdMembers(t *testing.T) {
	var output bytes.Buffer
	writer := zip.NewWriter(&output)
	writer.RegisterCompressor(zstd.ZipMethodWinZip, zstd.ZipCompressor(zstd.WithWindowSize(1<<20)))
	for _, name := range []string{"a", "b"} {
		member, err := writer.CreateHeader(&zip.FileHeader{Name: name, Method: zstd.ZipMethodWinZip})
		require.NoError(t, err)
		_, err = member.Write(zstd.EncodeTo(nil, createTar(t, "l->/etc")))
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	requireFindings(t, output.Bytes(), audit.Policy{}, "error symlink-absolute a/l", "error symlink-absolute b/l")
}
