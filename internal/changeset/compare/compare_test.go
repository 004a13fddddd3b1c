package compare_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
)

func TestListChangesReportsEachKind(t *testing.T) {
	file := &model.Entry{Hashed: true, Mode: 0o444}
	newLink := func(target string) *model.Entry {
		entry := &model.Entry{Kind: model.Link}
		entry.SetTarget(target)
		return entry
	}
	for name, c := range map[string]struct {
		before, after *model.Entry
		expected      []compare.ChangeKind
	}{
		"equal":         {file, file, nil},
		"added":         {nil, file, []compare.ChangeKind{compare.Added}},
		"removed":       {file, nil, []compare.ChangeKind{compare.Removed}},
		"retyped":       {file, newLink("a"), []compare.ChangeKind{compare.Retyped}},
		"relinked":      {newLink("a"), newLink("b"), []compare.ChangeKind{compare.Relinked}},
		"other content": {file, &model.Entry{Hashed: true, Sum: model.Sum{1}}, []compare.ChangeKind{compare.Modified}},
		"not hashed":    {file, &model.Entry{}, []compare.ChangeKind{compare.Modified}},
		"mode":          {file, &model.Entry{Hashed: true, Mode: 0o755}, []compare.ChangeKind{compare.Exec, compare.Thawed}},
	} {
		root := (&model.Entry{Kind: model.Dir}).WithEntry("d", &model.Entry{Kind: model.Dir})
		before, after := root.WithEntry("d/x", c.before), root.WithEntry("d/x", c.after)
		var expected compare.Changes
		for _, kind := range c.expected {
			expected = append(expected, compare.Change{Kind: kind, Path: "d/x"})
		}
		require.Equal(t, expected, compare.Comparison{Frozen: true}.ListChanges(before, after), name)
		require.Empty(t, compare.Comparison{Only: relpath.Globs{"other"}}.ListChanges(before, after), name)
	}
}

func TestIncompleteEntryIsNeverEqual(t *testing.T) {
	unread := &model.Entry{Kind: model.Dir, Incomplete: true}
	require.False(t, compare.Equal(unread, unread))
}
