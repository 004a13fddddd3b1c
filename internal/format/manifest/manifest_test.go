package manifest_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
)

const vectorDigest = "blake3:a075a19dc72979216c3e95a839798b9731c9a6ec7101deec62d244e6686a1273"

func readVector(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("../../../testdata/manifests/valid.manifest")
	require.NoError(t, err)
	return string(data)
}

func TestLineEndingsAndBOMKeepTheDigest(t *testing.T) {
	clean := readVector(t)
	utf16 := "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00"
	for _, saved := range []string{
		clean, "\ufeff" + clean, utf16, strings.TrimSpace(clean), "\n" + clean + "\n \n",
		strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", " \t\n\n"),
	} {
		manifest, sum, err := manifest.Read(strings.NewReader(saved), "m")
		require.NoError(t, err)
		require.Equal(t, vectorDigest, sum.String())
		var written bytes.Buffer
		_, err = manifest.Write(&written)
		require.NoError(t, err)
		require.Equal(t, clean, written.String())
	}
}

// Each file name contains the number of the invalid line, and part of the expected error message.
func TestInvalidVectors(t *testing.T) {
	files, err := filepath.Glob("../../../testdata/manifests/invalid/*")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, path := range files {
		line, cause, _ := strings.Cut(strings.TrimSuffix(filepath.Base(path), ".manifest"), "-")
		_, _, err := manifest.Load(t.Context(), path)
		var syntax *manifest.SyntaxError
		require.ErrorAs(t, err, &syntax, path)
		require.ErrorContains(t, err, ": line "+line+": ")
		require.Contains(t, strings.ReplaceAll(syntax.Reason.Error(), "-", " "), strings.ReplaceAll(cause, "-", " "))
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	complete := strings.TrimSpace(readVector(t))
	for size := range len(complete) {
		_, _, err := manifest.Read(strings.NewReader(complete[:size]), "m")
		require.Error(t, err, size)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(readVector(f))
	f.Add("snapfreeze-manifest 1 sha256\nexclude ./a\nexclude b%20\nlink a %FF\nend 1\n")
	f.Fuzz(func(t *testing.T, file string) {
		manifest, sum, err := manifest.Read(strings.NewReader(file), "m")
		if err != nil {
			return
		}
		var written bytes.Buffer
		again, err := manifest.Write(&written)
		require.NoError(t, err)
		require.Equal(t, sum, again) // Equal digests prove that Write reproduced the input lines.
	})
}

func FuzzDigest(f *testing.F) {
	f.Add(vectorDigest)
	f.Add(strings.ToUpper(vectorDigest[7:]))
	f.Fuzz(func(t *testing.T, value string) {
		if parsed, err := manifest.Parse(value); err == nil {
			require.False(t, parsed.IsZero())
			require.Equal(t, strings.ToLower(strings.TrimSpace(value)), parsed.String())
		}
	})
}
