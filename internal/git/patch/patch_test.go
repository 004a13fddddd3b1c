package patch

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// newPatchWriter compares two directories, and returns the function that writes their patch.
func newPatchWriter(t testing.TB, from, to string, hashed bool) func(context.Context, io.Writer) error {
	before, beforeFiles := gittest.List(t, from, true)
	after, afterFiles := gittest.List(t, to, hashed)
	differences := slices.DeleteFunc(slices.Collect(compare.Comparison{}.IterateDifferences(before, after)),
		func(d compare.Difference) bool { return GetRejectionReason(d) != "" })
	return func(ctx context.Context, w io.Writer) error {
		_, err := Write(ctx, w, Input{Differences: differences, Before: beforeFiles, After: afterFiles, Algorithm: model.BLAKE3})
		return err
	}
}

func formatPatch(t *testing.T, from, to string, hashed bool) string {
	var patch strings.Builder
	require.NoError(t, newPatchWriter(t, from, to, hashed)(t.Context(), &patch))
	return patch.String()
}

func createTree(t testing.TB, entries ...string) string {
	return testkit.CreateTree(t, t.TempDir(), entries...)
}

// requirePatchApplies applies the patch forwards and backwards, with and without the index.
func requirePatchApplies(t *testing.T, from, to string, hashed bool) {
	patch, gitDir := formatPatch(t, from, to, hashed), t.TempDir()
	expectedBefore, expectedAfter := testkit.DescribeContent(t, from), testkit.DescribeContent(t, to)
	git := func(input string, args ...string) string {
		return gittest.Run(t, from, input, append([]string{"--git-dir", gitDir, "--work-tree", "."}, args...)...)
	}
	git("", "init")
	for _, mode := range []string{"--no-index", "--index"} {
		git("", "add", "-A")
		require.NotContains(t, git(patch, "apply", "-v", "--whitespace=nowarn", mode), "offset")
		require.Equal(t, expectedAfter, testkit.DescribeContent(t, from))
		git(patch, "apply", "-R", mode)
		require.Equal(t, expectedBefore, testkit.DescribeContent(t, from))
	}
}

func TestAllTypeTransitions(t *testing.T) {
	kinds := []string{
		"", "=", "*=", "=text\n", "*=text\n", "=text", "=a\r\nb\r\n", "=a\r\nb\r", "=\x00bin", "*=\x00\x01",
		"->text", "->new\nline", "/in=text\n", "/deep/link->x",
	}
	var before, after []string
	for i, from := range kinds {
		for j, to := range kinds {
			if from != "" {
				before = append(before, fmt.Sprint(i, "_", j, from))
			}
			if to != "" {
				after = append(after, fmt.Sprint(i, "_", j, to))
			}
		}
	}
	requirePatchApplies(t, createTree(t, before...), createTree(t, after...), true)
	requirePatchApplies(t, createTree(t, before...), createTree(t, after...), false)
}

func TestSpecialCharactersInNames(t *testing.T) {
	var before, after []string
	for _, name := range []string{" ", "a b", "x b/x", `"`, `\`, "\t", "\n", "\r", "\xff", "é", "-", "dev/null", "t\t2020-01-01", "\x1b["} {
		before = append(before, "edit/"+name+"=1\n", "mode/"+name+"=1", "deleted/"+name+"=", "bin/"+name+"=\x00")
		after = append(after, "edit/"+name+"=2\n", "mode/"+name+"*=1", name+"=new", "bin/"+name+"=\x00\x00")
	}
	requirePatchApplies(t, createTree(t, before...), createTree(t, after...), true)
}

func generateTexts(random *rand.Rand) (from, to string) {
	distinctLineCount := testkit.ChooseElement(random, 2, 10, 10_000)
	specialLines := []string{"\n", "\r\n", "--- a\n", "@@ -1 +1 @@\n", "\\ No newline at end of file\n", "part", "\xff\n"}
	line := func() string {
		if random.IntN(5) == 0 {
			return testkit.ChooseElement(random, specialLines...)
		}
		return fmt.Sprintln(random.IntN(distinctLineCount))
	}
	lines := make([]string, testkit.ChooseElement(random, 0, 1, 3, 10, 40, 1000))
	for i := range lines {
		lines[i] = line()
	}
	from = strings.Join(lines, "")
	for range testkit.ChooseElement(random, 1, 2, 5, 300) {
		index := random.IntN(len(lines) + 1)
		lines = slices.Replace(lines, index, min(index+random.IntN(3), len(lines)), []string{line(), line()}[:random.IntN(3)]...)
	}
	return from, strings.Join(lines, "")
}

func TestRandomEdits(t *testing.T) {
	for round := range testkit.GetRoundCount(1, 30) {
		random := testkit.NewRandom(round)
		var before, after []string
		for i := range 100 {
			from, to := generateTexts(random)
			if i%10 == 0 {
				to += "\x00"
			}
			before, after = append(before, fmt.Sprint(i, "=", from)), append(after, fmt.Sprint(i, "=", to))
		}
		requirePatchApplies(t, createTree(t, before...), createTree(t, after...), round%2 == 0)
	}
}

func TestLargeFiles(t *testing.T) {
	blankLines := strings.Repeat("\n", maxComparedLines)
	var randomBytes strings.Builder
	for random := testkit.NewRandom(0); randomBytes.Len() < 600_000; {
		fmt.Fprint(&randomBytes, random.Uint64(), "\x00")
	}
	requirePatchApplies(t, createTree(t, "text=a\nb"+blankLines+"c\nd\n"), createTree(t, "text=a\nB"+blankLines+"C\nd\n", "bin="+randomBytes.String()), true)
}

func TestScatteredEditsMatchGitDiff(t *testing.T) {
	var before, after strings.Builder
	for i := range 3000 {
		fmt.Fprintln(&before, i)
		if i%9 == 0 {
			after.WriteByte('-')
		}
		fmt.Fprintln(&after, i)
	}
	from, to := createTree(t, "f="+before.String()), createTree(t, "f="+after.String())
	patch := formatPatch(t, from, to, true)
	gittest.Run(t, from, "", "init")
	gittest.Run(t, from, "", "add", "f")
	testkit.CreateTree(t, from, "f="+after.String())
	require.Equal(t, gittest.Run(t, from, "", "diff", "--full-index"), patch)
}

func TestGetRejectionReason(t *testing.T) {
	before, _ := gittest.List(t, createTree(t, "deleted/", "undeletable/empty/", "undeletable/f=", "emptied=", "filled/"), true)
	after, _ := gittest.List(t, createTree(t,
		"new/empty/", "full/f=", "undeletable=", "emptied/", "filled=", ".GIT/f=", ".gitmodules->x", "full/.gitmodules="), true)
	rejected := map[string]bool{}
	for d := range (compare.Comparison{}).IterateDifferences(before, after.WithEntry("pipe", &model.Entry{Kind: model.FIFO})) {
		if GetRejectionReason(d) != "" {
			rejected[d.Path] = true
		}
	}
	require.Equal(t, []string{".GIT", ".GIT/f", ".gitmodules", "deleted", "new", "new/empty", "pipe", "undeletable", "undeletable/empty"},
		slices.Sorted(maps.Keys(rejected)))
}

func TestWriteErrors(t *testing.T) {
	to := createTree(t, "f=new")
	write := newPatchWriter(t, createTree(t, "f=old"), to, true)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, write(cancelled, io.Discard), context.Canceled)
	reader, closed := io.Pipe()
	require.NoError(t, reader.Close())
	require.ErrorIs(t, write(t.Context(), closed), io.ErrClosedPipe)
	require.NoError(t, os.WriteFile(to+"/f", []byte("NEW"), 0o644))
	require.ErrorIs(t, write(t.Context(), io.Discard), model.ErrChanged)
}

func BenchmarkWrite(b *testing.B) {
	code := strings.Repeat("a line of some source file\n", 100)
	periodic := strings.Repeat("a\nb\n", maxComparedLines/5)
	for name, c := range map[string]struct {
		files    int
		from, to string
	}{
		"small":    {10, code + "old\n" + code, code + "new\n" + code},
		"newlines": {1, "a" + strings.Repeat("\n", 50<<20) + "a", "b" + strings.Repeat("\n", 50<<20) + "b"},
		"periodic": {125, "x" + periodic + "x", strings.ReplaceAll(periodic, strings.Repeat("a\nb\n", 50), strings.Repeat("a\nb\n", 49)+"b\na\n")},
	} {
		b.Run(name, func(b *testing.B) {
			from, to := b.TempDir(), b.TempDir()
			for i := range c.files {
				testkit.CreateTree(b, from, fmt.Sprint(i, "=", c.from))
				testkit.CreateTree(b, to, fmt.Sprint(i, "=", c.to))
			}
			write := newPatchWriter(b, from, to, true)
			for b.Loop() {
				require.NoError(b, write(b.Context(), io.Discard))
			}
		})
	}
}
