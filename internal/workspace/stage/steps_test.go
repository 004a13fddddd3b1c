package stage

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
)

// buildTree returns the tree of paths; a path that ends in a slash is a directory.
func buildTree(paths ...string) *model.Entry {
	tree := &model.Entry{Kind: model.Dir}
	for _, path := range paths {
		entry := &model.Entry{Kind: model.File}
		if name, isDir := strings.CutSuffix(path, "/"); isDir {
			path, entry.Kind = name, model.Dir
		}
		tree = tree.WithEntry(path, entry)
	}
	return tree
}

func describeSteps(dir string, steps []step) (lines []string) {
	for _, s := range steps {
		path := relpath.Join(dir, s.name)
		lines = append(lines, []string{"keep", "delete", "copy", "descend", "recreate"}[s.action]+" "+path)
		lines = append(lines, describeSteps(path, s.children)...)
	}
	return lines
}

func TestResetRecreatesTheParentsOfAReusedDependency(t *testing.T) {
	actual, expected := buildTree("a", "junk/x", "pkg/deps/x", "pkg/own"), buildTree("a", "new", "pkg/deps/x", "pkg/own")
	planner := &stepPlanner{canReplace: true, reusable: relpath.NewSet("pkg/deps")}
	steps := planner.planDir("", actual, expected)
	require.Equal(t, []string{"copy a", "delete junk", "copy new", "recreate pkg", "keep pkg/deps", "copy pkg/own"}, describeSteps("", steps))
	require.Empty(t, planner.refusals)
	require.Equal(t, []string{"own"}, selectEntriesToCopy(expected, steps).ListNames("pkg"))
	require.Len(t, listObsoleteEntries("", steps), 3)
}

func TestResetDescendsToABoundDependency(t *testing.T) {
	tree := buildTree("pkg/deps/", "pkg/own")
	planner := &stepPlanner{canReplace: true, retained: relpath.NewSet("pkg/deps"), mounts: []string{"pkg/deps"}}
	require.Equal(t, []string{"descend pkg", "keep pkg/deps", "copy pkg/own"}, describeSteps("", planner.planDir("", tree, tree)))
	require.Empty(t, planner.refusals)
}

func TestRefusedSteps(t *testing.T) {
	expected := buildTree("app/pkg/x")
	shared := findSharedDirs(expected, relpath.NewSet("app/pkg"))
	for name, c := range map[string]struct {
		planner stepPlanner
		actual  *model.Entry
		rule    rules.Rule
		path    string
	}{
		"a root differs":         {stepPlanner{sharedDirs: shared}, buildTree("app/pkg/y"), rules.TargetExists, "app/pkg"},
		"a removed root exists":  {stepPlanner{sharedDirs: shared}, buildTree("old"), rules.TargetExists, "old"},
		"a parent is a file":     {stepPlanner{sharedDirs: shared, canReplace: true}, buildTree("app"), rules.TargetType, "app"},
		"deletion crosses mount": {stepPlanner{canReplace: true, mounts: []string{"junk/m"}}, buildTree("junk/m/"), rules.MountPoint, "junk/m"},
	} {
		c.planner.planDir("", c.actual, expected)
		require.Len(t, c.planner.refusals, 1, name)
		require.Equal(t, c.rule, c.planner.refusals[0].Rule, name)
		require.Equal(t, c.path, c.planner.refusals[0].Path, name)
	}
}
