package audit

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

const commitHeader = "commit refs/heads/main\ncommitter t <t@example.invalid> 0 +0000\ndata 0\n"

func formatFileCommand(mode, path, content string) string {
	return fmt.Sprintf("M %s inline %s\ndata %d\n%s\n", mode, path, len(content), content)
}

// importHistory returns a repository with the commits of a git fast-import stream.
func importHistory(t *testing.T, stream string) git.Repo {
	t.Helper()
	dir := testkit.TempDir(t)
	gittest.Run(t, dir, "", "init", "-b", "main")
	gittest.Run(t, dir, stream, "fast-import", "--quiet")
	return git.Repo{Dir: dir}
}

// generateHistory returns a fast-import stream. It has few names, so files, symlinks and directories replace each other.
func generateHistory(random *rand.Rand, commitCount int) string {
	name := func() string { return testkit.ChooseElement(random, "a", "A", "b", "c", "skip") }
	var stream strings.Builder
	for range commitCount {
		stream.WriteString(commitHeader)
		for range 1 + random.IntN(3) {
			path := testkit.ChooseElement(random, "", name()+"/", name()+"/"+name()+"/") + name()
			switch random.IntN(4) {
			case 0:
				fmt.Fprintf(&stream, "D %s\n", path)
			case 1, 2:
				stream.WriteString(formatFileCommand("120000", path, testkit.ChooseElement(random,
					"..", "../..", name(), name()+"/"+name(), name()+"/..", name()+"/../..", "../"+name())))
			default:
				stream.WriteString(formatFileCommand("100644", path, strings.Repeat("x", random.IntN(14))))
			}
		}
	}
	return stream.String()
}

func collectErrorKeys(findings []Finding) map[findingKey]bool {
	keys := map[findingKey]bool{}
	for _, finding := range findings {
		if finding.Severity == rules.Error && finding.Rule != rules.SymlinkDestroyed {
			keys[getKey(finding)] = true
		}
	}
	return keys
}

// A check of only the changed paths must equal a check of each commit's complete tree.
func TestSinceMatchesFullTreeChecks(t *testing.T) {
	t.Parallel()
	for round := range testkit.GetRoundCount(2, 40) {
		const commitCount = 30
		repo := importHistory(t, generateHistory(testkit.NewRandom(round), commitCount))
		policy := Policy{MaxFileSize: new(Limit(10)), Exclude: []string{"skip"}}
		if round%2 == 1 {
			policy.MaxFiles, policy.MaxTotalSize = new(Limit(2)), new(Limit(15))
		}
		checker, err := rules.Compile(policy, rules.ForRecords)
		require.NoError(t, err)
		ids := strings.Fields(gittest.Run(t, repo.Dir, "", "rev-list", "--reverse", "main"))
		checkWholeTree := func(id string) *rules.VersionFindings {
			listed, err := (&git.Source{Repo: repo, Revision: id}).List(t.Context(), source.Request{ScanLimits: checker.ScanLimits()})
			require.NoError(t, err)
			findings, err := checker.NewVersionChecker(listed.Root).CheckVersion(t.Context(), &model.Tree{Root: listed.Root}, nil)
			require.NoError(t, err)
			return findings
		}
		auditRange := func(base, tip string) map[findingKey]bool {
			report, err := Since(t.Context(), repo.Dir, base, SinceOptions{Options: Options{Policy: policy}, Revision: tip})
			if err != nil {
				require.ErrorIs(t, err, ErrViolation)
			}
			return collectErrorKeys(report.Findings)
		}
		allExpected, parent := map[findingKey]bool{}, checkWholeTree(ids[0])
		for index, id := range ids[1:] {
			current := checkWholeTree(id)
			inherited, brokenPaths := current.FindInherited(parent), current.FindBrokenLinks(parent)
			var introduced []Finding
			for findingIndex, finding := range current.Findings {
				if _, isInherited := inherited[findingIndex]; !isInherited &&
					(finding.Rule != rules.SymlinkBroken || slices.Contains(brokenPaths, finding.Path)) {
					introduced = append(introduced, finding.Finding)
				}
			}
			expected := collectErrorKeys(introduced)
			require.Equal(t, expected, auditRange(ids[index], id), "round %d, commit %d", round, index+1)
			maps.Copy(allExpected, expected)
			parent = current
		}
		require.Greater(t, len(allExpected), 5)
		require.Subset(t, slices.Collect(maps.Keys(auditRange(ids[0], "main"))), slices.Collect(maps.Keys(allExpected)))
	}
}

// The allocation count is a deterministic measure of the work. Each commit adds a file, a symlink and a finding.
func TestSinceIsLinearInCommits(t *testing.T) {
	countAllocations := func(commitCount int) float64 {
		var stream strings.Builder
		for index := range commitCount + 1 {
			prefix := fmt.Sprintf("d%d/", index%30)
			stream.WriteString(commitHeader + formatFileCommand("100644", fmt.Sprint(prefix, "file", index), "large") +
				formatFileCommand("120000", fmt.Sprint(prefix, "link", index), fmt.Sprint("file", index)))
		}
		repo := importHistory(t, stream.String())
		options := SinceOptions{Options: Options{Policy: Policy{MaxFileSize: new(Limit(1)), MaxFiles: new(Limit(1 << 20))}}}
		return testing.AllocsPerRun(1, func() {
			report, err := Since(t.Context(), repo.Dir, fmt.Sprint("main~", commitCount), options)
			require.ErrorIs(t, err, ErrViolation)
			require.Len(t, report.Findings, commitCount)
		})
	}
	require.Less(t, countAllocations(600), 12*countAllocations(60))
}
