package relpath_test

import (
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

var samplePaths = []string{
	".git/HEAD", "app/[slug]/page.tsx", "app/tests/helper.py", "bin/run", "build/deep/main.o", "solutions/a.py", "cafe\u0301/menu",
}

func listSampleNames(dir string) (names []string) {
	for _, path := range samplePaths {
		if path != dir && relpath.IsWithin(path, dir) {
			name, _, _ := strings.Cut(strings.TrimPrefix(path[len(dir):], "/"), "/")
			names = append(names, name)
		}
	}
	return slices.Compact(names)
}

// scanSample walks samplePaths as a scan does: it does not enter an excluded directory.
func scanSample(t *testing.T, patterns ...string) *relpath.Tracker {
	globs, err := relpath.ParseGlobs(patterns)
	require.NoError(t, err)
	tracker := relpath.NewTracker("--exclude", globs)
	var walk func(dir string)
	walk = func(dir string) {
		for _, name := range listSampleNames(dir) {
			if path := relpath.Join(dir, name); !tracker.Match(dir, name, len(listSampleNames(path)) > 0) {
				walk(path)
			}
		}
	}
	walk("")
	return tracker
}

func TestUnmatchedPatternHints(t *testing.T) {
	for pattern, expected := range map[string]string{
		"solution/*":   "did you mean './solutions/*'? ",
		"solution":     "did you mean ./solutions? ",
		"./app/test/*": "did you mean './app/tests/*'? ",
		"tests/":       "did you mean ./app/tests? ",
		"bin/run/":     "did you mean ./bin/run? ",
		"app/[slug]":   `to match that name literally, write 'app/\[slug\]'; `,
		"[slug]":       `to match that name literally, write '\[slug\]'; `,
		"caf\u00e9/":   `it differs from "cafe\u0301" only in Unicode normalization`,
		"__pycache__":  "use --ignore ",
		"./docs":       "use --ignore ",
	} {
		unmatched := scanSample(t, pattern, "./bin/r*").FindUnmatched(listSampleNames)
		require.Len(t, unmatched, 1, pattern)

		require.True(t, strings.HasPrefix(unmatched[0].Hint, expected), "%s: %s", pattern, unmatched[0].Hint)
		require.Contains(t, unmatched[0].Hint, "--allow-unmatched")
	}
}

func TestPatternsThatOverlapAllMatch(t *testing.T) {
	require.Empty(t, scanSample(t, "build", "./build", "*.o", "build/deep/").FindUnmatched(listSampleNames))
	require.Len(t, scanSample(t, "build", "build/typo").FindUnmatched(listSampleNames), 1)

	// A source that cannot list an excluded directory accepts a pattern that is anchored below it.
	unmatched := scanSample(t, "build", "build/deep", "*.o").FindUnmatched(func(string) []string { return nil })
	require.Len(t, unmatched, 1)
	require.Equal(t, "--exclude '*.o' matches nothing", unmatched[0].Message)
}

func TestRecordPathIncludesParents(t *testing.T) {
	tracker := relpath.NewTracker("--only", relpath.Globs{"a/", "b", "c/"})
	tracker.RecordPath("a/b/c", false)
	require.Equal(t, relpath.Globs{"c/"}, tracker.ListPendingPatterns())
}

func TestUnsupportedSyntaxIsAcceptedOnlyWhenStored(t *testing.T) {
	for _, pattern := range []string{"!*_test.go", "v[[:digit:]]", "[[=a=]]", "@(a|b)", "src/!(a)", "*(a|b)", "f{1..3}", ":!a", ":(exclude)a"} {
		_, err := relpath.ParseGlobs([]string{pattern})
		require.ErrorIs(t, err, fs.ErrInvalid, pattern)
		_, err = relpath.ParseStoredGlobs([]string{pattern})
		require.NoError(t, err, pattern)

		escaped, err := relpath.ParseGlobs([]string{relpath.EscapeGlob(pattern)})
		require.NoError(t, err, pattern)
		require.True(t, escaped.MatchPath(pattern, false), pattern)
	}
	for _, pattern := range []string{"a!", "[!a]", "*(1).txt", "app/(group)/*", "{a,b}", "@scope"} {
		_, err := relpath.ParseGlobs([]string{pattern})
		require.NoError(t, err, pattern)
	}
	_, err := relpath.ParseStoredGlobs(slices.Repeat([]string{"a"}, relpath.MaxPatterns+1))
	require.NoError(t, err)
}
