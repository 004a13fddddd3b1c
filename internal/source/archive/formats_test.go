//go:build linux || darwin

package archive_test

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/source/archive"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func listArchive(t *testing.T, data []byte) ([]string, error) {
	t.Helper()
	listed, err := (&archive.Source{Input: bytes.NewReader(data)}).List(t.Context(), newRequest())
	require.Empty(t, listed.Unsafe)
	return listPaths(listed.Root), err
}

func compressWith(t *testing.T, tool string, input io.Reader) []byte {
	t.Helper()
	if _, err := exec.LookPath(tool); err != nil {
		t.Skip("skipped: " + tool + " is not installed")
	}
	command := exec.Command(tool, "-1")
	command.Stdin = input
	out, err := command.Output()
	require.NoError(t, err)
	return out
}

func TestCompressedStreamsAreChecked(t *testing.T) {
	for _, tool := range []string{"gzip", "bzip2", "xz", "zstd"} {
		t.Run(tool, func(t *testing.T) {
			complete := compressWith(t, tool, createTar(t, newFile("f", "content")))
			names, err := listArchive(t, complete)
			require.NoError(t, err)
			require.Equal(t, []string{"f"}, names)
			for size := range complete {
				_, err = listArchive(t, complete[:size])
				require.ErrorContains(t, err, "cannot read the archive", "truncated to %d", size)
			}
			for zeroCount := range 3 {
				if tool == "xz" { // xz requires the padding length to be a multiple of 4.
					zeroCount *= 4
				}
				for _, count := range []int{zeroCount, zeroCount + 4} {
					names, err = listArchive(t, slices.Concat(complete, make([]byte, count)))
					require.NoError(t, err, "%d zeros", count)
					require.Equal(t, []string{"f"}, names)
				}
			}
			flipped := slices.Clone(complete)
			flipped[len(flipped)-3] ^= 1
			for name, bad := range map[string][]byte{
				"checksum": flipped, "second tar": slices.Concat(complete, complete),
				"after zeros": slices.Concat(complete, make([]byte, 64), complete),
			} {
				_, err = listArchive(t, bad)
				require.Error(t, err, name)
			}

			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			defer cancel()
			infinite := &repeatingReader{data: compressWith(t, tool, strings.NewReader(""))}
			start := compressWith(t, tool, bytes.NewReader(encodeMembers(t, newFile("f", ""))))
			_, err = (&archive.Source{Input: io.MultiReader(bytes.NewReader(start), infinite)}).List(ctx, newRequest())
			require.ErrorIs(t, err, context.DeadlineExceeded)
		})
	}
}

// Member content in a regular file is skipped by seeking, which must not hide truncation or a later member.
func TestListSeekableUncompressedTar(t *testing.T) {
	const prefix = "already read"
	complete, err := io.ReadAll(createTar(t, newFile("a", strings.Repeat("a", 300_000)), newFile("b", "b"), newFile("c", strings.Repeat("c", 5000))))
	require.NoError(t, err)
	path := testkit.TempDir(t) + "/x.tar"
	require.NoError(t, os.WriteFile(path, append([]byte(prefix), complete...), 0o600))
	input, err := os.Open(path)
	require.NoError(t, err)
	defer input.Close()
	_, err = input.Seek(int64(len(prefix)), io.SeekStart)
	require.NoError(t, err)
	listed, err := (&archive.Source{Input: input}).List(t.Context(), newRequest())
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b", "c"}, listPaths(listed.Root))
	for size := len(complete) - 1; size > 0; size -= 4093 {
		require.NoError(t, os.Truncate(path, int64(len(prefix)+size)))
		_, err = input.Seek(int64(len(prefix)), io.SeekStart)
		require.NoError(t, err)
		_, err = (&archive.Source{Input: input}).List(t.Context(), newRequest())
		require.ErrorContains(t, err, "truncated", size)
	}
}

func TestZipNames(t *testing.T) {
	const windows, unix, link = 0, 3 << 8, 0o120777 << 16
	for _, c := range []struct {
		creator                 uint16
		name, unicode           string
		attributes              uint32
		expected, expectedError string
	}{
		{creator: windows, name: `d\f`, expected: "d d/f"},
		{creator: windows, name: `d\e\`, expected: "d d/e"},
		{creator: windows, name: `d/é\f`, expected: "d d/é d/é/f"},
		{creator: unix, name: `a\x2db`, expected: `a\x2db`},
		{creator: windows, name: "\x95\x5c\\\x83\x41.txt", unicode: `表\ア.txt`, expected: "表 表/ア.txt"}, // Shift-JIS
		{creator: windows, name: "\xb1a\x83\x41", unicode: "ｱaア", expected: "ｱaア"},                    // with half-width kana
		{creator: windows, name: "\xb3\x5c/\xa4\x40", unicode: "許/一", expected: "許 許/一"},              // Big5
		{creator: windows, name: "caf\x82s", unicode: "cafés", expected: "cafés"},                     // code page 437
		{creator: windows, name: "__.txt", unicode: "日本.txt", expected: "日本.txt"},
		{creator: windows, name: "d/\x95\x5c", expected: "d d/\x95\x5c"},
		{creator: windows, name: "\x95\x5cx", expectedError: "unknown encoding"},
		{creator: windows, name: ".git/x", unicode: "é/x", expectedError: "different Unicode Path"},
		{creator: windows, name: "\x83/x", unicode: "アx", expectedError: "different Unicode Path"},
		{creator: windows, name: `a\b\link`, attributes: link, expectedError: "is a symlink"},
		{creator: unix, name: "é/link", unicode: "è/link", attributes: link, expectedError: "is a symlink"},
	} {
		header := zip.FileHeader{Name: c.name, CreatorVersion: c.creator, ExternalAttrs: c.attributes}
		if c.unicode != "" {
			header.Extra = append([]byte("up"), byte(5+len(c.unicode)), 0, 1)
			header.Extra = binary.LittleEndian.AppendUint32(header.Extra, crc32.ChecksumIEEE([]byte(c.name)))
			header.Extra = append(header.Extra, c.unicode...)
		}
		var out bytes.Buffer
		w := zip.NewWriter(&out)
		_, err := w.CreateHeader(&header)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		names, err := listArchive(t, out.Bytes())
		if c.expectedError != "" {
			require.ErrorContains(t, err, c.expectedError, c.name)
		} else {
			require.NoError(t, err, c.name)
			require.Equal(t, strings.Fields(c.expected), names)
		}
	}
}

func TestLinkMayBeRepeatedButNotChanged(t *testing.T) {
	first := []member{newFile("f", "1"), newHardLink("g", "f"), newSymlink("l", "f"), newFile("other", "2"), newHardLink("link1", "other")}
	from := newSpooledSource(t, createTar(t, append(first,
		newHardLink("f", "f"), newHardLink("g", "f"), newHardLink("f", "./g"), newHardLink("l", "l"), newSymlink("l", "f"))...))
	exact := newRequest()
	exact.MaxTotalSize = 4
	listed, err := from.List(t.Context(), exact)
	require.NoError(t, err)
	require.Empty(t, listed.Unsafe)
	requireContent(t, from, listed.Root, "f", "1")
	for _, change := range []member{newHardLink("g", "other"), newSymlink("l", "other"), newHardLink("new", "new"), newHardLink("l", "f")} {
		listed, err := (&archive.Source{Input: createTar(t, append(first, change)...)}).List(t.Context(), newRequest())
		require.NoError(t, err)
		require.Len(t, listed.Unsafe, 1, change.header.Name)
	}
}

func TestZipMemberWithoutMode(t *testing.T) {
	const unix = 3 << 8
	var output bytes.Buffer
	writer := zip.NewWriter(&output)
	for _, header := range []zip.FileHeader{
		{Name: "dos", ExternalAttrs: 0x20},
		{Name: "unix", CreatorVersion: unix, ExternalAttrs: 0o100644 << 16},
		{Name: "zero", CreatorVersion: unix},
	} {
		_, err := writer.CreateHeader(&header)
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	listed, err := newSpooledSource(t, &output).List(t.Context(), newRequest())
	require.NoError(t, err)
	for name, expected := range map[string]bool{"dos": true, "unix": false, "zero": true} {
		require.Equal(t, expected, archive.IsModeMissing(listed.Root.FindChild(name)), name)
	}
}
