//go:build linux || darwin

package store_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/store"
	"github.com/snapfreeze/snapfreeze/tree"
	"github.com/snapfreeze/snapfreeze/workspace"
)

const (
	sampleExportPath = "../testdata/exports/sample.tar.zst"
	sampleLockPath   = "../testdata/exports/sample.lock"
)

type exportMember struct {
	header tar.Header
	data   string
}

func newExportMember(name, data string) exportMember {
	return exportMember{tar.Header{Name: name, Typeflag: tar.TypeReg}, data}
}

func decompressExport(t testing.TB, export []byte) []byte {
	t.Helper()
	decoded, err := zstd.DecodeTo(nil, export)
	require.NoError(t, err)
	return decoded
}

func decodeExport(t testing.TB, export []byte) (members []exportMember) {
	t.Helper()
	reader := tar.NewReader(bytes.NewReader(decompressExport(t, export)))
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return members
		}
		require.NoError(t, err)
		data, err := io.ReadAll(reader)
		require.NoError(t, err)
		members = append(members, newExportMember(header.Name, string(data)))
	}
}

func encodeExport(t testing.TB, members ...exportMember) []byte {
	t.Helper()
	var plain bytes.Buffer
	writer := tar.NewWriter(&plain)
	for _, member := range members {
		member.header.Size = int64(len(member.data))
		require.NoError(t, writer.WriteHeader(&member.header))
		_, err := io.WriteString(writer, member.data)
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	return zstd.EncodeTo(nil, plain.Bytes())
}

func readSampleExport(t testing.TB) []byte {
	t.Helper()
	export, err := os.ReadFile(sampleExportPath)
	require.NoError(t, err)
	return export
}

// importSample imports the snapshots pinned in the sample lock file from export into dir/store.
func importSample(t *testing.T, dir string, export []byte) (store.Transferred, error) {
	return store.Import(t.Context(), dir+"/store",
		store.ImportOptions{Options: store.Options{Locks: []string{sampleLockPath}}, Input: bytes.NewReader(export)})
}

func requireIntactStore(t *testing.T, path string, locks ...string) *store.Store {
	t.Helper()
	opened, err := store.Open(path)
	require.NoError(t, err)
	_, err = opened.Verify(t.Context(), store.Options{Locks: locks})
	require.NoError(t, err)
	return opened
}

// The sample is a stored file of format version 1. It must stay importable, and the writer must produce the same members.
func TestSampleExport(t *testing.T) {
	dir, sample := testkit.TempDir(t), readSampleExport(t)
	result, err := importSample(t, dir, sample)
	require.NoError(t, err)
	require.Len(t, result.Snapshots, 2)
	require.Equal(t, result.Snapshots[0].Digest, result.Snapshots[1].Base)
	actual, err := os.ReadFile(result.Snapshots[1].Path + "/src/a.txt")
	require.NoError(t, err)
	require.Equal(t, "version 2\n", string(actual))

	var output bytes.Buffer
	_, err = requireIntactStore(t, dir+"/store", sampleLockPath).Export(t.Context(),
		store.ExportOptions{Options: store.Options{Locks: []string{sampleLockPath}}, Output: &output})
	require.NoError(t, err)
	members := decodeExport(t, output.Bytes())
	require.Equal(t, decodeExport(t, sample), members)
	var contents []string
	for _, member := range members[4:] {
		contents = append(contents, member.data)
	}
	require.ElementsMatch(t, []string{"shared\n", "version 1\n", "version 2\n", ""}, contents)
}

func TestExportImportRoundTripsRandomTrees(t *testing.T) {
	for round := range testkit.GetRoundCount(1, 50) {
		random, dir := testkit.NewRandom(round), testkit.TempDir(t)
		var names, paths []string
		for index := range 3 {
			source := fmt.Sprint(dir, "/source", index)
			testkit.CreateRandomTree(t, random, source, 40)
			testkit.CreateTree(t, source, "large="+strings.Repeat("large", 500_000))
			captured, err := workspace.Capture(t.Context(), source, dir+"/origin",
				workspace.CaptureOptions{Hash: testkit.ChooseElement(random, tree.BLAKE3, tree.SHA256)})
			require.NoError(t, err)
			names, paths = append(names, captured.Digest.Hex()), append(paths, captured.Path)
		}
		_, err := requireIntactStore(t, dir+"/origin").Export(t.Context(), store.ExportOptions{Names: names, OutputPath: dir + "/export"})
		require.NoError(t, err)
		// The second import finds some of its contents in the store.
		for _, count := range []int{1, 3} {
			result, err := store.Import(t.Context(), dir+"/copy",
				store.ImportOptions{Options: store.Options{Jobs: count}, Names: names[:count], From: dir + "/export"})
			require.NoError(t, err)
			require.Len(t, result.Snapshots, count)
			for index, imported := range result.Snapshots {
				require.Equal(t, testkit.DescribeTree(t, paths[index]), testkit.DescribeTree(t, imported.Path))
			}
			stored, err := filepath.Glob(dir + "/copy/*.manifest")
			require.NoError(t, err)
			require.Len(t, stored, count)
		}
	}
}

func TestTruncatedExportPublishesNothing(t *testing.T) {
	dir, sample := testkit.TempDir(t), readSampleExport(t)
	for size := len(sample) - 1; size >= 0; size -= testkit.GetRoundCount(23, 1) {
		_, err := importSample(t, dir, sample[:size])
		require.Error(t, err, size)
		require.NotErrorIs(t, err, policy.ErrViolation, size)
		require.NoDirExists(t, dir+"/store", size)
	}
}

func TestAlteredExportPublishesNothing(t *testing.T) {
	// The members are the header, the layer's manifest and task file, the base's manifest, and the contents.
	members := decodeExport(t, readSampleExport(t))
	last := len(members) - 1
	replace := func(index int, replacement ...exportMember) []byte {
		return encodeExport(t, slices.Replace(slices.Clone(members), index, index+1, replacement...)...)
	}
	edit := func(index int, old, replacement string) []byte {
		return replace(index, newExportMember(members[index].header.Name, strings.Replace(members[index].data, old, replacement, 1)))
	}
	badChecksum := readSampleExport(t)
	badChecksum[len(badChecksum)-1] ^= 1
	largeWindow := append([]byte("\x28\xb5\x2f\xfd\x00\x90"), make([]byte, 20)...)
	symlink := exportMember{header: tar.Header{Name: "ab", Typeflag: tar.TypeSymlink, Linkname: ".."}}
	for name, test := range map[string]struct {
		export   []byte
		expected string
	}{
		"manifest":          {edit(1, "src", "bin"), "digest-mismatch"},
		"manifest padding":  {edit(3, "\n", "\n\n"), "digest-mismatch"},
		"task file":         {edit(2, "base", "case"), "digest-mismatch"},
		"content":           {edit(last, members[last].data[:1], "!"), "digest-mismatch"},
		"content size":      {edit(last, "", "longer"), "digest-mismatch"},
		"no content":        {replace(last), "missing 1 of the required contents"},
		"no task file":      {replace(2), "is missing from the export"},
		"no base":           {replace(3), "path-missing"},
		"no header":         {replace(0), "not an export"},
		"later version":     {edit(0, "1", "2"), "unsupported export version"},
		"late manifest":     {replace(last, members[last], members[1]), "must precede all contents"},
		"escaping name":     {replace(last, members[last], newExportMember("../escape", "x")), "../escape"},
		"symlink":           {replace(last, symlink, members[last]), "expected a regular file"},
		"checksum":          {badChecksum, "read the export"},
		"window of 256 MiB": {largeWindow, "limit of 128 MiB"},
	} {
		dir := testkit.TempDir(t)
		result, err := importSample(t, dir, test.export)
		require.Error(t, err, name)
		require.Contains(t, fmt.Sprint(err, result.Findings), test.expected, name)
		require.NoDirExists(t, dir+"/store", name)
	}
}

// A digest can come from the export's author, so its manifest may declare an incorrect size for stored content.
func TestImportRejectsManifestSizeMismatch(t *testing.T) {
	dir := testkit.TempDir(t)
	_, err := importSample(t, dir, readSampleExport(t))
	require.NoError(t, err)
	sum := content.HashBytes(tree.BLAKE3, []byte("shared\n"))
	manifest := fmt.Sprintf("snapfreeze-manifest 1 blake3\nfile f 1 %x\nend 1\n", sum)
	pin := fmt.Sprintf("%x", content.HashBytes(tree.BLAKE3, []byte(manifest)))
	export := encodeExport(t, newExportMember("snapfreeze-export", "snapfreeze-export 1\n"),
		newExportMember("blake3-"+pin+".manifest", manifest), newExportMember(fmt.Sprintf("%x", sum[:2]), "s"))
	_, err = store.Import(t.Context(), dir+"/store", store.ImportOptions{Names: []string{pin}, Input: bytes.NewReader(export)})
	require.ErrorIs(t, err, policy.ErrViolation)
	require.NoDirExists(t, dir+"/store/"+pin)
}

func TestAlteredContentIsRefusedEvenIfStored(t *testing.T) {
	dir, members := testkit.TempDir(t), decodeExport(t, readSampleExport(t))
	options := store.ImportOptions{Options: store.Options{Locks: []string{sampleLockPath}}, Names: []string{"base"}, From: sampleExportPath}
	_, err := store.Import(t.Context(), dir+"/store", options)
	require.NoError(t, err)
	members[slices.IndexFunc(members, func(member exportMember) bool { return member.data == "shared\n" })].data = "SHARED\n"
	_, err = importSample(t, dir, encodeExport(t, members...))
	require.ErrorIs(t, err, policy.ErrViolation)
}

func TestSkippedDataIsLimited(t *testing.T) {
	testkit.RequireSlowTests(t)
	var start bytes.Buffer
	writer := tar.NewWriter(&start)
	require.NoError(t, writer.WriteHeader(&tar.Header{Name: "snapfreeze-export", Size: 20}))
	_, err := io.WriteString(writer, "snapfreeze-export 1\n")
	require.NoError(t, err)
	require.NoError(t, writer.WriteHeader(&tar.Header{Name: "abcd", Size: 1 << 40, Format: tar.FormatGNU}))
	zeros := zstd.EncodeTo(nil, make([]byte, 64<<20))
	_, err = importSample(t, testkit.TempDir(t), append(zstd.EncodeTo(nil, start.Bytes()), bytes.Repeat(zeros, 100)...))
	require.ErrorContains(t, err, "expands to over 2.0 GiB")
}

// FuzzImport mutates the tar inside the export, since the zstd checksum would reject most other mutations.
func FuzzImport(f *testing.F) {
	f.Add(decompressExport(f, readSampleExport(f)))
	f.Fuzz(func(t *testing.T, plain []byte) {
		dir := testkit.TempDir(t)
		_, err := importSample(t, dir, zstd.EncodeTo(nil, plain))
		names, globErr := filepath.Glob(dir + "/*")
		require.NoError(t, globErr)
		if err == nil {
			requireIntactStore(t, dir+"/store", sampleLockPath)
		} else if len(names) > 0 {
			require.Equal(t, []string{dir + "/store"}, names)
			requireIntactStore(t, dir+"/store")
		}
	})
}
