package model_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func addLink(t *testing.T, builder *model.Builder, path, target string) {
	t.Helper()
	link, _, err := builder.Add(path, model.Link)
	require.NoError(t, err)
	link.SetTarget(target)
}

func TestResolveCachePreservesResults(t *testing.T) {
	outcomes, savedSteps := map[model.Outcome]bool{}, 0
	for round := range 300 {
		random, builder := testkit.NewRandom(round), model.NewBuilder()
		_, _, err := builder.Add("d/d/file", model.File)
		require.NoError(t, err)
		for _, path := range []string{"a", "b", "c", "d/a", "d/b", "d/d/a", "d/d/c"} {
			var target string
			for range 1 + random.IntN(4) {
				target += strings.Repeat("./", random.IntN(20)) + testkit.ChooseElement(random, "a", "b", "c", "d", "d", "..", "file", "missing", "d/..") + "/"
			}
			addLink(t, builder, path, target+testkit.ChooseElement(random, ".", "a", "b", "fence"))
		}
		uncached := model.Resolver{IsForbidden: func(_, name string) bool { return name == "fence" }}
		cached := model.Resolver{IsForbidden: uncached.IsForbidden, Cache: new(model.ResolveCache)}
		for cursor := range builder.Finish().All() {
			expected, _ := uncached.Resolve(cursor.Parents, cursor.Name)
			actual, _ := cached.Resolve(cursor.Parents, cursor.Name)
			outcomes[expected.Outcome], savedSteps = true, savedSteps+expected.Steps-actual.Steps
			actual.Steps = expected.Steps
			require.Equal(t, expected, actual, "round %d: %s", round, cursor.Path())
		}
	}
	require.Len(t, outcomes, 6)
	require.Positive(t, savedSteps)
}

func TestSharedSymlinkChainIsResolvedOnce(t *testing.T) {
	for name, end := range map[string]string{"found": ".", "loop": "c0", "escape": "..", "dangling": "missing"} {
		builder := model.NewBuilder()
		_, _, err := builder.Add("d", model.Dir)
		require.NoError(t, err)
		for n := range 38 {
			addLink(t, builder, fmt.Sprint("c", n), fmt.Sprint(strings.Repeat("d/../", 800), "c", n+1))
		}
		addLink(t, builder, "c38", end)
		addLink(t, builder, "link", "c0")
		root, resolver := []*model.Entry{builder.Finish()}, model.Resolver{Cache: new(model.ResolveCache)}
		first, _ := resolver.Resolve(root, "link")
		second, _ := resolver.Resolve(root, "link")
		require.Less(t, 50*second.Steps, first.Steps, name)
	}
}
