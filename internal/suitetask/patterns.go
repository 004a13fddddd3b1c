package suitetask

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/capture"
)

// patternCheck verifies, once for each table, that each of its required patterns matches in one of its tasks.
type patternCheck struct {
	once sync.Once
	err  error

	tests, solution *relpath.Tracker
	// unmatchedExcludes contains the exclude patterns that have matched nothing so far.
	unmatchedExcludes []string
}

// checkPatterns verifies that the table's required patterns match. It runs before any task of the table is captured,
// so that a mistyped pattern cannot cause a solution to be stored.
// trees contains the trees of task; the table's other tasks are listed only while a pattern is unmatched.
func (b *builder) checkPatterns(ctx context.Context, task Task, trees []*capture.Tree) error {
	check := b.patternChecks[task.Table]
	if check == nil {
		return nil
	}
	check.once.Do(func() {
		check.tests = relpath.NewTracker("tests", task.Table.Tests)
		check.solution = relpath.NewTracker("solution", task.Table.Solution)
		check.unmatchedExcludes = slices.Clone(trees[0].UnmatchedExcludes)
		for _, tree := range trees {
			check.recordMatches(tree)
		}
		if check.err = b.searchOtherTasks(ctx, task, check); check.err == nil {
			check.err = check.newUnmatchedError(task, trees[len(trees)-1].Root)
			if check.err != nil && b.reportUnmatched != nil {
				b.reportUnmatched(task.Table, check.err)
				check.err = nil
			}
		}
	})
	return check.err
}

// checkUnselectedTables checks the patterns of the directory tables that have no selected task.
// Other commit tasks are not read, since their repositories need not be present.
func (b *builder) checkUnselectedTables(ctx context.Context) error {
	for _, table := range b.suite.File.Tables {
		tasks := b.suite.tasksByTable[table]
		if b.StorePath == "" || !table.IsDirectory() || len(tasks) == 0 || b.patternChecks[table] != nil {
			continue
		}
		tree, err := b.listTreeForPatterns(ctx, tasks[0])
		if tree != nil {
			b.patternChecks[table] = new(patternCheck)
			err = b.checkPatterns(ctx, tasks[0], []*capture.Tree{tree})
			tree.Close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listTreeForPatterns lists a directory task. The tree is nil if the task has an error-level finding,
// which the task's capture reports.
func (b *builder) listTreeForPatterns(ctx context.Context, task Task) (*capture.Tree, error) {
	tree, _, err := b.Session.List(ctx, b.suite.location.getInput(task.Name), b.newRequest(task))
	if err != nil && !errors.Is(err, rules.ErrViolation) {
		return nil, fmt.Errorf("task %q: %w", task.Name, err)
	}
	return tree, nil
}

func (b *builder) searchOtherTasks(ctx context.Context, listed Task, check *patternCheck) error {
	for _, task := range b.suite.tasksByTable[listed.Table] {
		if check.tests.AllMatched() && check.solution.AllMatched() && len(check.unmatchedExcludes) == 0 {
			break
		}
		if task == listed {
			continue
		}
		if tree, err := b.listTreeForPatterns(ctx, task); err != nil {
			return err
		} else if tree != nil {
			check.recordMatches(tree)
			tree.Close()
		}
	}
	return nil
}

func (c *patternCheck) recordMatches(tree *capture.Tree) {
	c.unmatchedExcludes = slices.DeleteFunc(c.unmatchedExcludes,
		func(pattern string) bool { return !slices.Contains(tree.UnmatchedExcludes, pattern) })
	for cursor := range tree.Root.All() {
		if c.tests.AllMatched() && c.solution.AllMatched() {
			break
		}
		if !cursor.IsDir() { // An empty directory is not part of a task.
			c.tests.RecordPath(cursor.Path(), false)
			c.solution.RecordPath(cursor.Path(), false)
		}
	}
}

// newUnmatchedError returns the error for the first key with an unmatched pattern, or nil. Hints come from root.
func (c *patternCheck) newUnmatchedError(task Task, root *model.Entry) error {
	for _, key := range []struct {
		name, alternative string
		unmatched         []string
	}{
		{"solution", "delete the pattern", c.solution.ListPendingPatterns()},
		{"tests", "use protected for files that need not exist", c.tests.ListPendingPatterns()},
		{"exclude", "use ignore for files that need not exist", c.unmatchedExcludes},
	} {
		var messages []string
		for _, pattern := range key.unmatched[:min(len(key.unmatched), maxListedItems)] {
			messages = append(messages, fmt.Sprintf("the pattern %q matches nothing in any task of this table; %s%s",
				pattern, relpath.SuggestCorrection(pattern, root.ListNames), key.alternative))
		}
		if len(messages) > 0 {
			return task.Table.WrapError(key.name, errors.New(strings.Join(messages, ". Also, ")))
		}
	}
	return nil
}

// maxListedItems bounds the patterns that one error names.
const maxListedItems = 5
