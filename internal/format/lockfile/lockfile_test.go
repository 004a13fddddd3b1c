package lockfile_test

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

var firstDigest, secondDigest = "blake3:" + strings.Repeat("ab", 32), "sha256:" + strings.Repeat("cd", 32)

func parseLock(text string) (lockfile.Lock, error) {
	return lockfile.Read(strings.NewReader(text), "suite.lock")
}

func TestReadIgnoresEditorFormatting(t *testing.T) {
	clean, err := parseLock(firstDigest + " a b\n" + secondDigest + " c\n")
	require.NoError(t, err)
	require.Equal(t, firstDigest, clean["a b"].String())
	edited, err := parseLock("\ufeff\r\n" + strings.ToUpper(secondDigest) + "\tc \r\n\r\n  " + firstDigest + "  a b\r\n" + firstDigest + " a b")
	require.NoError(t, err)
	require.Equal(t, clean, edited)
}

func TestSyntaxErrorHasLineNumber(t *testing.T) {
	invalidLines := []string{
		secondDigest + " a", secondDigest, "<<<<<<< HEAD",
		secondDigest + " b\r" + secondDigest + " c", secondDigest + " \x1b[2J", secondDigest[:40] + " b", "# a\r" + secondDigest + " c",
	}
	for _, line := range invalidLines {
		_, err := parseLock(firstDigest + " a\n" + line + "\n")
		var syntax *manifest.SyntaxError
		require.ErrorAs(t, err, &syntax, line)
		require.Equal(t, 2, syntax.Line)
	}
}

func TestUpdatePreservesComments(t *testing.T) {
	path := testkit.TempDir(t) + "/suite.lock"
	original := "# header\n\n# about b\n" + firstDigest + " b\n# about c\n" + firstDigest + " c\n" + firstDigest + " issue #1\n# footer\n"
	require.NoError(t, os.WriteFile(path, []byte(original), 0o600))
	require.NoError(t, lockfile.Update(t.Context(), path, func(lock lockfile.Lock) error {
		require.Equal(t, []string{"b", "c", "issue #1"}, lock.ListNames())
		lock.Set("a", lock["b"])
		delete(lock, "c")
		return nil
	}))
	actual, err := os.ReadFile(path)
	require.NoError(t, err)
	expected := "# header\n\n" + firstDigest + " a\n# about b\n" + firstDigest + " b\n# about c\n" + firstDigest + " issue #1\n# footer\n"
	require.Equal(t, expected, string(actual))
}

func TestNormalizationFormsAreEquivalent(t *testing.T) {
	const composed, decomposed = "caf\u00e9", "cafe\u0301"
	lock, err := parseLock(firstDigest + " " + decomposed + "\n" + secondDigest + " other\n")
	require.NoError(t, err)
	digest, found := lock.Lookup(composed)
	require.True(t, found)
	require.Equal(t, firstDigest, digest.String())
	_, found = lock.Lookup("cafe")
	require.False(t, found)
	lock.Set(composed, lock["other"])
	require.Equal(t, []string{decomposed, "other"}, lock.ListNames())
	require.Equal(t, secondDigest, lock[decomposed].String())

	// Earlier releases could write both spellings. Both digests remain pinned until the name is set again.
	lock, err = parseLock(firstDigest + " " + decomposed + "\n" + secondDigest + " " + composed + "\n")
	require.NoError(t, err)
	require.Len(t, lock, 2)
	digest, _ = lock.Lookup(composed)
	require.Equal(t, secondDigest, digest.String())
	lock.Set(composed, digest)
	require.Equal(t, []string{composed}, lock.ListNames())
}

func FuzzLock(f *testing.F) {
	f.Add(firstDigest + " a b\r\n" + secondDigest + "\tc")
	f.Add(strings.Repeat("ab", 32) + " bare")
	f.Fuzz(func(t *testing.T, text string) {
		lock, err := parseLock(text)
		if err != nil || len(lock) == 0 {
			return
		}
		path := testkit.TempDir(t) + "/suite.lock"
		require.NoError(t, lockfile.Update(t.Context(), path, func(empty lockfile.Lock) error {
			maps.Copy(empty, lock)
			return nil
		}))
		written, err := os.ReadFile(path)
		require.NoError(t, err)
		reparsed, err := parseLock(string(written))
		require.NoError(t, err)
		require.Equal(t, lock, reparsed)
	})
}
