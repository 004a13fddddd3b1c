//go:build linux || darwin

package archive_test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/source/archive"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

type member struct {
	header  tar.Header
	content string
}

func newFile(name, content string) member {
	return member{tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

func newHardLink(name, target string) member {
	return member{header: tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeLink}}
}

// encodeMembers returns the members without the two blocks that end a tar.
func encodeMembers(t *testing.T, members ...member) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, m := range members {
		require.NoError(t, w.WriteHeader(&m.header))
		_, err := io.WriteString(w, m.content)
		require.NoError(t, err)
	}
	require.NoError(t, w.Flush())
	return out.Bytes()
}

func createTar(t *testing.T, members ...member) io.Reader {
	t.Helper()
	return bytes.NewReader(append(encodeMembers(t, members...), make([]byte, 1024)...))
}

func newRequest(exclude ...string) source.Request {
	return source.Request{ScanLimits: model.ScanLimits{
		Exclude: exclude, MaxEntries: 1000, MaxFiles: 1000, MaxFileSize: 1 << 50, MaxTotalSize: 1 << 50,
	}}
}

func newSpooledSource(t *testing.T, input io.Reader) *archive.Source {
	t.Helper()
	spool, err := os.Create(testkit.TempDir(t) + "/spool")
	require.NoError(t, err)
	t.Cleanup(func() { _ = spool.Close() })
	return &archive.Source{Input: input, Spool: sys.FD(spool.Fd())}
}

func requireContent(t *testing.T, from *archive.Source, root *model.Entry, path, expected string) {
	t.Helper()
	actual, err := source.ReadAll(t.Context(), from, path, root.Lookup(path), model.BLAKE3)
	require.NoError(t, err, path)
	require.Equal(t, sha256.Sum256([]byte(expected)), sha256.Sum256(actual), path)
}

func TestSpoolServesEachFileOnce(t *testing.T) {
	large := strings.Repeat("large", 300_000)
	from := newSpooledSource(t, createTar(t,
		newFile("replaced", "the first content"), newFile("before", "b"), newFile("empty", ""), newFile("large", large),
		newFile("after", "a"), newHardLink("link1", "large"), newHardLink("link2", "link1"), newFile("replaced", "second"),
		newFile("zeros", string(make([]byte, 9000)))))
	listed, err := from.List(t.Context(), newRequest())
	require.NoError(t, err)
	require.EqualValues(t, len("the first content"), listed.Overwritten)
	from.WillCopy(listed.Root)
	for _, expected := range [][2]string{
		{"large", large}, {"link1", large}, {"link2", large}, // Deallocating their range must not affect the adjacent files.
		{"before", "b"}, {"empty", ""}, {"after", "a"}, {"replaced", "second"}, {"zeros", string(make([]byte, 9000))},
	} {
		requireContent(t, from, listed.Root, expected[0], expected[1])
	}
	again := *listed.Root.FindChild("large")
	again.Hashed = false
	_, err = source.ReadAll(t.Context(), from, "large", &again, model.BLAKE3)
	require.ErrorContains(t, err, "more reads than WillCopy declared")
}

func TestHardLinkToAnExcludedFile(t *testing.T) {
	_, err := newSpooledSource(t, createTar(t, newFile("secret", "x"), newHardLink("link1", "secret"))).List(t.Context(), newRequest("secret"))
	require.ErrorContains(t, err, "exclude both or neither")
}

// createSparseTar returns a tar with one sparse file: hole zero bytes, followed by "end".
func createSparseTar(t *testing.T, hole int64) io.Reader {
	t.Helper()
	m := newFile("sparse", "end")
	m.header.PAXRecords = map[string]string{
		"GNU.sparsX.size": fmt.Sprint(hole + 3), "GNU.sparsX.numblocks": "1", "GNU.sparsX.map": fmt.Sprint(hole, ",3"),
	}
	// archive/tar omits these PAX records if they are written with their real keys.
	data := bytes.ReplaceAll(encodeMembers(t, m), []byte("sparsX"), []byte("sparse"))
	return bytes.NewReader(append(data, make([]byte, 1024)...))
}

func TestSparseMember(t *testing.T) {
	from := newSpooledSource(t, createSparseTar(t, 2<<20))
	listed, err := from.List(t.Context(), newRequest())
	require.NoError(t, err)
	requireContent(t, from, listed.Root, "sparse", string(make([]byte, 2<<20))+"end")

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = newSpooledSource(t, createSparseTar(t, 1<<40)).List(ctx, newRequest())
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

// repeatingReader returns its data in an infinite loop.
type repeatingReader struct {
	data   []byte
	offset int
}

func (r *repeatingReader) Read(p []byte) (int, error) {
	n := copy(p, r.data[r.offset:])
	r.offset = (r.offset + n) % len(r.data)
	return n, nil
}

func TestInfiniteHeadersAreRejected(t *testing.T) {
	testkit.RequireSlowTests(t)
	comment := map[string]string{"comment": strings.Repeat("x", 1_000_000)}
	global := member{header: tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: comment}}
	label := member{header: tar.Header{Typeflag: 'V', Name: "label"}}
	hugeDir := member{header: tar.Header{Typeflag: tar.TypeDir, Name: "d/", Size: 1 << 60}}
	dirList := member{tar.Header{Typeflag: 'D', Name: "d/", Size: 1 << 20}, string(make([]byte, 1<<20))}
	extended := encodeMembers(t, member{header: tar.Header{Name: "f", PAXRecords: comment}})
	sparse, err := io.ReadAll(createSparseTar(t, 1<<40))
	require.NoError(t, err)
	const tooLong, tooMany = "16 MiB of headers", "256 MiB of global headers"
	for name, c := range map[string]struct {
		first, repeated []byte
		expected        string
	}{
		"global headers":           {nil, encodeMembers(t, global), tooLong},
		"between members":          {nil, encodeMembers(t, global, newFile("f", "")), tooMany},
		"labels after a hole":      {sparse[:len(sparse)-1024], encodeMembers(t, label), tooMany},
		"directory lists":          {nil, encodeMembers(t, dirList), tooMany},
		"after a directory's size": {encodeMembers(t, hugeDir), extended[:len(extended)-512], tooLong},
	} {
		from := archive.Source{Input: io.MultiReader(bytes.NewReader(c.first), &repeatingReader{data: c.repeated})}
		listed, err := from.List(t.Context(), newRequest())
		if listed.Limit != nil {
			err = listed.Limit
		}
		require.ErrorContains(t, err, c.expected, name)
	}
}

func TestGlobalHeaderIsNotAnEntry(t *testing.T) {
	global := member{header: tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "x"}}}
	exact := newRequest()
	exact.MaxEntries = 1
	listed, err := (&archive.Source{Input: createTar(t, global, newFile("./f", ""))}).List(t.Context(), exact)
	require.NoError(t, err)
	require.NotNil(t, listed.Root.FindChild("f"))
}

func TestUnmatchedExcludes(t *testing.T) {
	from := archive.Source{Input: createTar(t, newFile("implied/a.log", ""), newFile("file", ""))}
	_, err := from.List(t.Context(), newRequest("*.log", "file/", "implied/", "typo"))
	require.NoError(t, err)
	require.EqualValues(t, []string{"file/", "typo"}, from.UnmatchedExcludes)
}

func TestEntriesHaveMemberMtimes(t *testing.T) {
	mtime := time.Unix(1_700_000_000, 123)
	members := []member{newDir("./"), newDir("d/"), newFile("implied/f", "x"), newSymlink("l", "d"), newFile("future", "")}
	for index := range members {
		members[index].header.ModTime, members[index].header.Format = mtime, tar.FormatPAX
	}
	members[4].header.ModTime = time.Unix(1<<40, 0)
	listed, err := newSpooledSource(t, createTar(t, members...)).List(t.Context(), newRequest())
	require.NoError(t, err)
	for _, path := range []string{"", "d", "implied/f", "l"} {
		require.Equal(t, mtime.UnixNano(), listed.Root.Lookup(path).Stamp.Mtime, path)
	}
	require.Zero(t, listed.Root.FindChild("implied").Stamp.Mtime)
	require.Equal(t, 2262, time.Unix(0, listed.Root.FindChild("future").Stamp.Mtime).Year())
}
