package ignore

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// requireAgreement compares git check-ignore with the matcher for every entry of dir, and returns the ignored count.
func requireAgreement(t *testing.T, dir string) (count int) {
	tree, files := gittest.List(t, dir, false)
	var paths strings.Builder
	for cursor := range tree.All() {
		paths.WriteString("./" + cursor.Path() + "\x00")
	}
	gittest.Run(t, dir, "", "init", "--template=")
	output, _ := gittest.NewCommand(dir, paths.String(), "check-ignore", "-z", "--stdin", "-v", "-n").Output() // Exit 1 means no match.
	fields := strings.Split(string(output), "\x00")
	matcher := New(t.Context(), tree, files, model.BLAKE3)
	for cursor := range tree.All() {
		line, path := fields[2], fields[3]
		require.Equal(t, "./"+cursor.Path(), path)
		ignored, err := matcher.IsIgnored(cursor.Path(), cursor.Kind == model.Dir)
		require.NoError(t, err)
		if ignored != (line != "" && line[0] != '!') {
			own, _ := os.ReadFile(dir + "/" + cursor.Parents[1].Name + "/" + FileName)
			require.Failf(t, "result differs from git check-ignore", "%q: ignored is %t, git matched %q, in %q", path, ignored, line, own)
		}
		if ignored {
			count++
		}
		fields = fields[4:]
	}
	return count
}

func generatePatternFile(random *rand.Rand) string {
	parts := []string{
		"a", "a", "b", "ab", "*", "*", "*", "?", "/", "/", "/", "/**/", "/**", ".o", "é", "\xff", " ", `\ `, `\`, `\*`, "#", `\!`, "{a,b}",
		"[ab]", "[!a]", "[^a-c]", "[]a]", "[a-]", "[b-a]", "[", "]", "-", "[[:alpha:]]", "[[:punct:][:space:]]", "[[:no:]]", "[[:a]", "[é]", `[\]]`,
	}
	file := testkit.ChooseElement(random, "", "", "\ufeff")
	for range 1 + random.IntN(5) {
		line := testkit.ChooseElement(random, "", "", "", "!", "/", "**/", "!**/")
		for range 1 + random.IntN(4) {
			line += testkit.ChooseElement(random, parts[:testkit.ChooseElement(random, 13, len(parts))]...)
		}
		// Versions of git differ on whether a "**" after a literal prefix matches across directories.
		if first := strings.IndexAny(line, `*?[\`); first > 0 && strings.HasPrefix(line[first:], "**") && line[first-1] != '/' {
			line = "?" + line
		}
		file += line + testkit.ChooseElement(random, "\n", "\n", "\r\n", "  \n", "\n\n")
	}
	return testkit.ChooseElement(random, file, strings.TrimSuffix(file, "\n"))
}

func TestIsIgnoredMatchesGit(t *testing.T) {
	names := []string{"a", "b", "ab", "aab", "A", "a.o", "é", "\xff", "a ", " ", "#", "!", "]", "[", "-", "{a,b}", `\`, "a\n"}
	for round := range testkit.GetRoundCount(1, 40) {
		random, dir := testkit.NewRandom(round), t.TempDir()
		for i := range 60 {
			testkit.CreateTree(t, dir, fmt.Sprint(i, "/.gitignore=", generatePatternFile(random)), fmt.Sprint(i, "/a/.gitignore=", generatePatternFile(random)))
			for range 12 {
				path := fmt.Sprint(dir, "/", i)
				for range random.IntN(4) {
					path += "/" + testkit.ChooseElement(random, names[:3]...)
				}
				// If the name exists, the existing entry is tested.
				_ = os.MkdirAll(path, 0o755)
				_ = os.WriteFile(path+"/"+testkit.ChooseElement(random, names...), nil, 0o644)
			}
		}
		require.Positive(t, requireAgreement(t, dir))
	}
}

func TestLinksAndIgnoredDirectories(t *testing.T) {
	dir := testkit.CreateTree(t, t.TempDir(), ".gitignore=out/\n!out/keep\n", "out/keep=", "out/.gitignore=!*\n",
		"sub/all=*\n", "sub/.gitignore->all", "sub/out->.", "directory/.gitignore/f=")
	require.Equal(t, 3, requireAgreement(t, dir))
}

func TestMatcherLoadsPatternFilesLazily(t *testing.T) {
	dir := testkit.CreateTree(t, t.TempDir(), ".gitignore=*.o\n", "deleted/.gitignore=x\n", "huge/.gitignore=!*.o\n")
	tree, files := gittest.List(t, dir, false)
	tree.Lookup("huge/.gitignore").Size = maxFileSize + 1
	require.NoError(t, os.Remove(dir+"/deleted/.gitignore"))
	matcher := New(t.Context(), tree, files, model.BLAKE3)
	ignored, err := matcher.IsIgnored("huge/not/in/the/tree.o", false)
	require.NoError(t, err)
	require.True(t, ignored)
	_, err = matcher.IsIgnored("deleted/x", false)
	require.ErrorContains(t, err, "deleted/.gitignore")
}
