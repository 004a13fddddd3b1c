// Package testkit creates temporary trees for tests, and describes them without the product's code.
package testkit

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TempDir returns an empty directory that any uid can access, and deletes it after the test, even if it is frozen.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "snapfreeze-test-") //nolint:usetesting // t.TempDir is private, and cannot delete a frozen tree.
	require.NoError(t, err)
	t.Cleanup(func() { RemoveTree(t, dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	resolved, err := filepath.EvalSymlinks(dir)
	require.NoError(t, err)
	return resolved
}

// RemoveTree deletes a temporary tree regardless of its modes.
func RemoveTree(t testing.TB, dir string) {
	t.Helper()
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	require.NoError(t, os.RemoveAll(dir))
}

// CreateTree creates entries below dir, with their parents: "a/", "a/file=content",
// "a/run*=content" (executable), "a/link->target".
func CreateTree(t testing.TB, dir string, entries ...string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(dir, 0o755))
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, "->")
		name, content, _ := strings.Cut(name, "=")
		name, executable := strings.CutSuffix(name, "*")
		path := dir + "/" + name
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch {
		case isLink:
			require.NoError(t, os.Symlink(target, path))
		case executable:
			require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
		case !strings.HasSuffix(name, "/"):
			require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return dir
}

// DescribeTree maps the path of each entry of a tree, including the root, to its type, mode, and content or target.
func DescribeTree(t testing.TB, dir string) map[string]string {
	t.Helper()
	return describeEntries(t, dir, func(mode fs.FileMode) string { return mode.String() })
}

// DescribeContent is like DescribeTree, but includes only the mode bits that a manifest records.
func DescribeContent(t testing.TB, dir string) map[string]string {
	t.Helper()
	return describeEntries(t, dir, func(mode fs.FileMode) string {
		return fmt.Sprint(mode.Type(), mode.IsRegular() && mode&0o111 != 0)
	})
}

func describeEntries(t testing.TB, dir string, formatMode func(fs.FileMode) string) map[string]string {
	t.Helper()
	state := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if os.IsPermission(err) {
			return nil
		} else if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		detail, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			content, _ := os.ReadFile(path)
			detail = fmt.Sprintf("%d %x", info.Size(), sha256.Sum256(content))
		}
		state[strings.TrimPrefix(path[len(dir):], "/")] = formatMode(info.Mode()) + " " + detail
		return nil
	}))
	return state
}

// GetRoundCount returns quick, or long if SNAPFREEZE_LONG is set.
func GetRoundCount(quick, long int) int {
	if os.Getenv("SNAPFREEZE_LONG") != "" {
		return long
	}
	return quick
}

// NewRandom returns a deterministic random number generator for round. SNAPFREEZE_SEED overrides the default seed.
func NewRandom(round int) *rand.Rand {
	seed, _ := strconv.ParseUint(os.Getenv("SNAPFREEZE_SEED"), 10, 64)
	return rand.New(rand.NewPCG(seed, uint64(round)))
}

// ChooseElement returns a random element of choices.
func ChooseElement[T any](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

// CreateRandomTree creates about count entries with unusual names, which pass the snapshot preset, and returns their paths.
func CreateRandomTree(t testing.TB, random *rand.Rand, dir string, count int) (paths []string) {
	t.Helper()
	CreateTree(t, dir, "dependencies/")
	dirs := []string{"", "dependencies/"}
	for i := range count {
		parent := ChooseElement(random, dirs...)
		path := parent + ChooseElement(random, "a", "b.txt", "a b", "é", "%41", "\xff", "-", "[x]", "n\nl", `b\s`,
			"#") + strconv.Itoa(i)
		switch kind := random.IntN(10); {
		case kind < 2:
			CreateTree(t, dir, path+"/")
			dirs = append(dirs, path+"/")
		case kind < 4 && strings.HasPrefix(parent, "dependencies/"):
			CreateTree(t, dir, path+"->"+ChooseElement(random, ".", "..", "missing"))
		default:
			content := make([]byte, ChooseElement(random, 0, 1, 100, 100, 100, 1024, 1025, 5000, 20_000))
			for i := range content {
				content[i] = byte(random.Uint32())
			}
			require.NoError(t,
				os.WriteFile(dir+"/"+path, content, ChooseElement[fs.FileMode](random, 0o644, 0o600, 0o755, 0o664)))
		}
		paths = append(paths, path)
	}
	return paths
}

// RequireSlowTests skips the test unless SNAPFREEZE_TEST_SLOW or SNAPFREEZE_LONG is set.
func RequireSlowTests(t testing.TB) {
	t.Helper()
	if os.Getenv("SNAPFREEZE_TEST_SLOW")+os.Getenv("SNAPFREEZE_LONG") == "" {
		t.Skip("skipped: slow; set SNAPFREEZE_TEST_SLOW=1, as .ci/run does")
	}
}
