//go:build linux || darwin

package workspace_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/freeze"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/workspace"
)

func forEachRandomTree(t *testing.T, check func(random *rand.Rand, tempDir, src string, paths []string)) {
	t.Helper()
	base := testkit.TempDir(t)
	for round := range testkit.GetRoundCount(8, 2000) {
		random, tempDir := testkit.NewRandom(round), base+"/round"
		check(random, tempDir, tempDir+"/src", testkit.CreateRandomTree(t, random, tempDir+"/src", 1+random.IntN(40)))
		testkit.RemoveTree(t, tempDir)
	}
}

func TestEveryOperationPreservesDigest(t *testing.T) {
	forEachRandomTree(t, func(random *rand.Rand, tempDir, src string, _ []string) {
		ctx, hash, jobs, content := t.Context(), testkit.ChooseElement(random, digest.BLAKE3, digest.SHA256), random.IntN(5), testkit.DescribeContent(t, src)
		digestOf := func(dir string) digest.Digest {
			result, err := digest.Dir(ctx, dir, digest.Options{Hash: hash, Jobs: jobs})
			require.NoError(t, err)
			require.Equal(t, content, testkit.DescribeContent(t, dir))
			return result.Digest
		}
		expected := digestOf(src)

		frozen, err := freeze.Freeze(ctx, src, freeze.Options{Hash: hash, Jobs: jobs})
		require.NoError(t, err)
		require.Equal(t, []digest.Digest{expected, expected}, []digest.Digest{frozen.Digest, digestOf(src)})
		var packed bytes.Buffer
		_, err = workspace.Pack(ctx, src, workspace.PackOptions{Output: &packed, Jobs: jobs})
		require.NoError(t, err)
		_, err = freeze.Thaw(ctx, src, freeze.ThawOptions{Jobs: jobs})
		require.NoError(t, err)
		require.Equal(t, expected, digestOf(src))

		unpacked, err := workspace.CaptureArchive(ctx, &packed, tempDir+"/remote", workspace.CaptureOptions{Expect: expected, Jobs: jobs})
		require.NoError(t, err)
		captured, err := workspace.Capture(ctx, src, tempDir+"/store", workspace.CaptureOptions{Hash: hash, Jobs: jobs})
		require.NoError(t, err)
		_, err = workspace.Stage(ctx, captured.Path, tempDir+"/ws", workspace.StageOptions{Jobs: jobs})
		require.NoError(t, err)
		for _, dir := range []string{unpacked.Path, captured.Path, tempDir + "/ws"} {
			require.Equal(t, expected, digestOf(dir))
		}
	})
}

// applyRandomChange makes one change at or below path in a writable tree, without following a symlink, and returns it.
func applyRandomChange(t *testing.T, random *rand.Rand, root, path string) (change digest.Change, ok bool) {
	t.Helper()
	full := root + "/" + path
	info, err := os.Lstat(full)
	if parent, _ := filepath.EvalSymlinks(filepath.Dir(full)); err != nil || parent != filepath.Dir(full) {
		return change, false
	}
	change.Path = path
	switch choice := random.IntN(5); {
	case choice == 0:
		change.Kind, err = digest.Removed, os.RemoveAll(full)
	case choice == 1 && info.Mode()&os.ModeNamedPipe == 0:
		require.NoError(t, os.RemoveAll(full))
		change.Kind, err = digest.Retyped, syscall.Mkfifo(full, 0o644)
	case info.IsDir():
		change, err = digest.Change{Kind: digest.Added, Path: path + "/new"}, os.Symlink(root+"/../outside", full+"/new")
	case !info.Mode().IsRegular():
		require.NoError(t, os.Remove(full))
		change.Kind, err = digest.Relinked, os.Symlink(root+"/../outside", full)
	case choice == 2 && info.Mode()&0o111 == 0:
		change.Kind, err = digest.Exec, os.Chmod(full, info.Mode()|0o010)
	default:
		content, _ := os.ReadFile(full)
		content = append(content, 0)[:max(len(content), 1)]
		content[random.IntN(len(content))] ^= 1 << random.IntN(8)
		require.NoError(t, os.WriteFile(full, content, 0))
		change.Kind, err = digest.Modified, os.Chtimes(full, info.ModTime(), info.ModTime())
	}
	return change, err == nil
}

func TestAnySingleChangeIsReported(t *testing.T) {
	forEachRandomTree(t, func(random *rand.Rand, _, src string, paths []string) {
		_, err := freeze.Freeze(t.Context(), src, freeze.Options{})
		require.NoError(t, err)
		_, err = freeze.Thaw(t.Context(), src, freeze.ThawOptions{})
		require.NoError(t, err)
		change, ok := applyRandomChange(t, random, src, testkit.ChooseElement(random, paths...))
		require.True(t, ok)
		result, err := freeze.Verify(t.Context(), src, freeze.VerifyOptions{Writable: true})
		require.ErrorIs(t, err, digest.ErrDiffers)
		require.Equal(t, change, result.Changes[0])
		for _, below := range result.Changes[1:] {
			require.Equal(t, digest.Change{Kind: digest.Removed, Path: change.Path + "/"}, digest.Change{Kind: below.Kind, Path: below.Path[:len(change.Path)+1]})
		}
	})
}

func TestExactRestoresSnapshotFromAnyState(t *testing.T) {
	forEachRandomTree(t, func(random *rand.Rand, tempDir, src string, paths []string) {
		ws, outside := tempDir+"/ws", testkit.CreateTree(t, tempDir+"/outside", "file=1", "new/")
		captured, err := workspace.Capture(t.Context(), src, tempDir+"/store", workspace.CaptureOptions{WorldReadable: random.IntN(2) == 0})
		require.NoError(t, err)
		reset := func() map[string]string {
			_, err := workspace.Stage(t.Context(), captured.Path, ws, workspace.StageOptions{Exact: true})
			require.NoError(t, err)
			return testkit.DescribeTree(t, ws)
		}
		fresh, untouched := reset(), testkit.DescribeTree(t, outside)
		for range random.IntN(15) {
			applyRandomChange(t, random, ws, testkit.ChooseElement(random, paths...))
		}
		testkit.CreateRandomTree(t, random, ws+"/extra", random.IntN(10))
		linked := map[string]bool{}
		for range random.IntN(5) {
			path := ws + "/" + testkit.ChooseElement(random, paths...)
			if resolved, _ := filepath.EvalSymlinks(path); resolved != path || linked[path] {
				continue
			}
			if linked[path] = random.IntN(2) == 0 && os.Remove(path) == nil; linked[path] {
				require.NoError(t, os.Link(outside+"/file", path))
			} else {
				require.NoError(t, os.Chmod(path, os.FileMode(random.IntN(0o1000))))
			}
		}
		require.Equal(t, fresh, reset())
		require.Equal(t, testkit.DescribeContent(t, src), testkit.DescribeContent(t, ws))
		require.Equal(t, untouched, testkit.DescribeTree(t, outside))
	})
}
