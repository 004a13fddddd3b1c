package audit_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/audit"
)

// createTar returns a tar of members, each of the form "name", "name/", "name->symlink target" or "name=>hard link target".
func createTar(t testing.TB, members ...string) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, member := range members {
		header := tar.Header{Name: member, Mode: 0o644, Size: 4}
		if name, target, ok := strings.Cut(member, "->"); ok {
			header = tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}
		} else if name, target, ok := strings.Cut(member, "=>"); ok {
			header = tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeLink}
		} else if strings.HasSuffix(member, "/") {
			header.Size = 0
		}
		require.NoError(t, w.WriteHeader(&header))
		_, _ = w.Write([]byte("data")[:header.Size])
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

func compressGzip(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func createZip(t testing.TB, content []byte, headers ...zip.FileHeader) []byte {
	t.Helper()
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for i := range headers {
		member, err := w.CreateHeader(&headers[i])
		require.NoError(t, err)
		_, _ = member.Write(content)
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

// patchTarHeader edits a tar's first header, and updates its checksum.
func patchTarHeader(archive []byte, offset int, replacement string) []byte {
	archive = slices.Clone(archive)
	copy(archive[offset:], replacement)
	copy(archive[148:156], "        ")
	sum := 0
	for _, b := range archive[:512] {
		sum += int(b)
	}
	copy(archive[148:], fmt.Sprintf("%06o\x00", sum))
	return archive
}

func auditArchive(t *testing.T, archive []byte, policy audit.Policy) (list []string, err error) {
	report, err := audit.Archive(t.Context(), bytes.NewReader(archive), audit.Options{Policy: policy})
	for _, finding := range report.Findings {
		list = append(list, string(finding.Rule)+" "+finding.Path)
	}
	return list, err
}

func TestUnsafeMembers(t *testing.T) {
	for members, unsafe := range map[string]string{
		"/abs": "/abs", "a/../../b": "a/../../b", "a/../b": "a/../b", ".->x": ".",
		"l->. l/x": "l/x", "d/x d->.": "d", "l->. l": "l", "f f->.": "f", "f f/x": "f/x", "f f/": "f/",
		"h=>../out": "h", "h=>/abs": "h", "h=>later later": "h", "f h=>f h": "h", "f h=>f f": "f", "l->. h=>l/x": "h",
	} {
		list, err := auditArchive(t, createTar(t, strings.Fields(members)...), audit.Policy{})
		require.ErrorIs(t, err, audit.ErrViolation, members)
		require.Equal(t, []string{"archive-unsafe-path " + unsafe}, list, members)
	}
	for _, name := range []string{`..\x`, `C:\x`, `\x`} {
		list, _ := auditArchive(t, createZip(t, nil, zip.FileHeader{Name: name}), audit.Policy{})
		require.Equal(t, []string{"archive-unsafe-path " + name}, list)
	}
	// A hard link to a symlink duplicates the symlink at another path. unzip also creates symlinks if the creator is not Unix.
	list, _ := auditArchive(t, createTar(t, "f", "d/l->../f", "h=>d/l"), audit.Policy{})
	require.Equal(t, []string{"symlink-escapes h"}, list)
	list, _ = auditArchive(t, createZip(t, []byte("../out"), zip.FileHeader{Name: "l", CreatorVersion: 16 << 8, ExternalAttrs: 0o120777 << 16}), audit.Policy{})
	require.Equal(t, []string{"symlink-escapes l"}, list)
}

func TestValidArchivesPass(t *testing.T) {
	plain := createTar(t, "./", "./d/f", "d/", "d/f", "g", "h=>./g", "l->d/f")
	for name, archive := range map[string][]byte{
		"plain":                  plain,
		"gzip in two members":    append(compressGzip(plain[:700]), compressGzip(plain[700:])...),
		"gzip padded with zeros": append(compressGzip(plain), make([]byte, 5000)...),
		"an old-style directory": patchTarHeader(createTar(t, "d/", "d/f"), 156, "0"),
		"a name like a zip":      createTar(t, "BZh91AY"),
	} {
		list, err := auditArchive(t, archive, audit.Policy{})
		require.NoError(t, err, name)
		require.Empty(t, list, name)
	}
}

func requireReadError(t *testing.T, archive []byte, label string) {
	t.Helper()
	_, err := auditArchive(t, archive, audit.Policy{})
	require.True(t, err != nil && !errors.Is(err, audit.ErrViolation), "%s: %v", label, err)
}

func TestEveryTruncationIsAnError(t *testing.T) {
	plain := createTar(t, "a", "d/", strings.Repeat("n", 120))
	inner := createZip(t, []byte("inner"), zip.FileHeader{Name: "in"})
	for format, archive := range map[string][]byte{"tar": plain, "tar.gz": compressGzip(plain), "zip of zips": createZip(t, inner, zip.FileHeader{Name: "a.zip"}, zip.FileHeader{Name: "b.zip"})} {
		for size := 0; size < len(archive); size += 1 + len(archive)/1000*7 {
			if format == "tar" && size == len(archive)-512 {
				continue // One end-of-archive block shows that no member is missing.
			}
			requireReadError(t, archive[:size], fmt.Sprint(format, " truncated to ", size))
		}
	}
}

func TestCorruptOrAmbiguousArchivesAreErrors(t *testing.T) {
	plain, zipped := createTar(t, "a"), createZip(t, []byte("content"), zip.FileHeader{Name: "aa/evil"})
	badChecksum := compressGzip(plain)
	badChecksum[len(badChecksum)-6] ^= 1
	long := strings.Repeat("n", 120)
	var gnuName bytes.Buffer
	require.NoError(t, tar.NewWriter(&gnuName).WriteHeader(&tar.Header{Name: long + "gnu", Format: tar.FormatGNU}))
	for name, archive := range map[string][]byte{
		"gzip checksum":          badChecksum,
		"zip checksum":           bytes.Replace(zipped, []byte("content"), []byte("CONTENT"), 1),
		"another local name":     bytes.Replace(zipped, []byte("aa/evil"), []byte("../evil"), 1),
		"two zips joined":        slices.Concat(zipped, zipped),
		"a Unicode path":         createZip(t, nil, zip.FileHeader{Name: "a", Extra: []byte("up\x09\x00\x01crc.../x")}),
		"two tars joined":        slices.Concat(plain, plain),
		"a symlink with a size":  patchTarHeader(createTar(t, "l->.", "hidden->../x"), 124, "00000001000"),
		"an unknown type":        patchTarHeader(plain, 156, "X"),
		"content in a directory": patchTarHeader(plain, 1, "/"),
		"two long names":         slices.Concat(createTar(t, long+"pax")[:1024], gnuName.Bytes(), make([]byte, 1024)),
	} {
		requireReadError(t, archive, name)
	}
}

func TestLimitsCountExtractedContent(t *testing.T) {
	list, _ := auditArchive(t, createTar(t, "a", "a", "h=>b", "b", "c=>b"), audit.Policy{MaxTotalSize: new(audit.Limit(15))})
	require.Contains(t, list, "tree-too-large .")
	_, err := auditArchive(t, createTar(t, "a", "v/1", "v/2", "v/3"), audit.Policy{Exclude: []string{"v"}, MaxEntries: new(audit.Limit(1)), MaxTotalSize: new(audit.Limit(4))})
	require.NoError(t, err)
	list, _ = auditArchive(t, createTar(t, strings.Repeat("d/", 300)+"f"), audit.Policy{})
	require.Equal(t, []string{"too-deep " + strings.Repeat("d/", 256) + "d"}, list)
}

func FuzzArchive(f *testing.F) {
	plain := createTar(f, "d/f", "l->d", "h=>d/f")
	f.Add(plain)
	f.Add(compressGzip(plain))
	f.Add(nestArchive(f, "inner.zip", createZip(f, compressGzip(plain), zip.FileHeader{Name: "inner.tgz"})))
	f.Add(createZip(f, []byte("x"), zip.FileHeader{Name: "a"}, zip.FileHeader{Name: "l", ExternalAttrs: 0o120777 << 16}))
	f.Fuzz(func(t *testing.T, archive []byte) {
		report, err := audit.Archive(t.Context(), bytes.NewReader(archive), audit.Options{Policy: audit.Policy{MaxEntries: new(audit.Limit(1000))}})
		require.True(t, err != nil || report.Findings.Err() == nil)
	})
}

func TestNameRules(t *testing.T) {
	for names, expected := range map[string]int{
		"a A": 1, "é e\u0301": 1, "É e\u0301": 1, "straße STRASSE": 1, "K \u212a k": 2, "a b \xff\x01 \xfe\x01": 2, "i ı": 0,
		"con CON.d/x": 2, "com1.txt lpt²": 2, "com0 com10 console nullable aux_": 0, "a. a:b a\u202e a\x7f": 4, "日本語 😀 #!$%&'()": 0,
	} {
		list, _ := auditArchive(t, createTar(t, strings.Fields(names)...), audit.Policy{})
		require.Len(t, list, expected, names)
	}
}
