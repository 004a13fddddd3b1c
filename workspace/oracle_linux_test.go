package workspace_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/workspace"
)

// createSymlinkGraph creates a small tree in which most paths pass through symlinks, and returns the symlinks.
func createSymlinkGraph(t *testing.T, random *rand.Rand, root string) (links []string) {
	t.Helper()
	require.NoError(t, os.Mkdir(root, 0o755))
	for dirs := []string{""}; len(dirs) > 0; dirs = dirs[1:] {
		for _, name := range []string{"a", "b", "c"} {
			switch path, kind := dirs[0]+name, random.IntN(10); {
			case kind < 4 && len(path) < 5:
				testkit.CreateTree(t, root, path+"/")
				dirs = append(dirs, path+"/")
			case kind < 5:
				testkit.CreateTree(t, root, path+"=")
			case random.IntN(30) == 0:
				testkit.CreateTree(t, root, path+"->"+root+"/a")
				links = append(links, path)
			default:
				testkit.CreateTree(t, root, path+"->"+generatePath(random))
				links = append(links, path)
			}
		}
	}
	if random.IntN(20) == 0 { // A chain length near the kernel's limit of 40 hops.
		for n := range 43 {
			testkit.CreateTree(t, root, fmt.Sprint("chain", n+1, "->chain", n))
			links = append(links, fmt.Sprint("chain", n+1))
		}
		testkit.CreateTree(t, root, "chain0/")
	}
	return links
}

func generatePath(random *rand.Rand) string {
	path := testkit.ChooseElement(random, "a", "b", "c", "..", ".")
	for range random.IntN(4) {
		path += "/" + testkit.ChooseElement(random, "a", "b", "c", "a", "b", "c", "..", "..", "..", ".", "", "missing")
	}
	return path
}

// resolveWithKernel returns the path below root that path resolves to, or the kernel's error.
func resolveWithKernel(root *os.File, path string) (string, error) {
	for {
		fd, err := unix.Openat2(int(root.Fd()), path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH})
		if errors.Is(err, unix.EAGAIN) {
			continue
		} else if err != nil {
			return "", err
		}
		resolved, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
		return resolved, errors.Join(err, unix.Close(fd))
	}
}

// The kernel stops at a missing component or a file, where the rules continue, because a build may
// create a directory there. That is the only kind of difference: both the kernel and the rules refuse those paths.
func TestResolutionMatchesOpenat2(t *testing.T) {
	allowed := map[error][]audit.Rule{
		nil:          {""},
		unix.EXDEV:   {audit.SymlinkEscapes, audit.SymlinkAbsolute, audit.PathEscapes},
		unix.ELOOP:   {audit.SymlinkLoop, audit.PathUndecided},
		unix.ENOENT:  {audit.SymlinkDangling, audit.PathMissing, audit.PathUndecided, audit.SymlinkEscapes, audit.PathEscapes, audit.SymlinkLoop},
		unix.ENOTDIR: {audit.SymlinkDangling, audit.PathUndecided, audit.SymlinkEscapes, audit.PathEscapes, audit.SymlinkLoop},
	}
	root, counts, trees := testkit.CreateTree(t, testkit.TempDir(t)+"/1/2/3/4/5/6")+"/root", map[string]int{}, testkit.GetRoundCount(100, 100_000)
	for round := range trees {
		random := testkit.NewRandom(round)
		links := createSymlinkGraph(t, random, root)
		dir, err := os.Open(root)
		require.NoError(t, err)
		if _, err := resolveWithKernel(dir, "."); err != nil {
			t.Skipf("skipped: openat2 is not available: %v", err)
		}
		compare := func(command, path string, rule audit.Rule) string {
			resolved, err := resolveWithKernel(dir, path)
			require.Contains(t, allowed[err], rule, "round %d: %s %s: the kernel says %v", round, command, path, err)
			counts[fmt.Sprint(command, ", kernel ", err, ", ours ", rule)]++
			return resolved
		}
		report, _ := audit.Dir(t.Context(), root, audit.Options{Policy: audit.Policy{Preset: audit.Repo}})
		rules := map[string]audit.Rule{}
		for _, finding := range report.Findings {
			rules[finding.Path] = finding.Rule
		}
		for _, link := range links {
			compare("audit", link, rules[link])
		}
		for range 6 {
			path := generatePath(random)
			result, _ := workspace.Resolve(t.Context(), root, []string{path}, workspace.ResolveOptions{})
			require.Equal(t, compare("resolve", path, append(result.Findings, audit.Finding{})[0].Rule), result.Paths[0], "round %d: %s", round, path)
		}
		require.NoError(t, errors.Join(dir.Close(), os.RemoveAll(root)))
	}
	require.Greater(t, len(counts), 10, "the generated trees cover too few outcomes")
	for kind, count := range counts {
		t.Logf("counts: %d trees: %s: %d", trees, kind, count)
	}
}
