// Package suitetask expands a suite file into tasks, captures their snapshots and applies the suite rules.
// The lock command and the audits of git both use it, so they compute the same digests.
package suitetask

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/format/suitefile"
	"github.com/snapfreeze/snapfreeze/policy"
)

// The suffixes of a task's snapshot names.
const (
	testsSuffix    = ":tests"
	solutionSuffix = ":solution"
)

// Task is one task of a suite. A directory task's Name is its path relative to the suite file.
type Task struct {
	Name  string
	Table *suitefile.Table
}

// listSnapshotNames returns the names that the task has in the lock file.
func (t Task) listSnapshotNames() []string {
	names := []string{t.Name}
	if t.Table.HasSolution() {
		names = append(names, t.Name+solutionSuffix)
	}
	if t.Table.HasTests() {
		names = append(names, t.Name+testsSuffix)
	}
	return names
}

// getTaskName returns the name of the task that a lock file's name would belong to.
func getTaskName(snapshotName string) string {
	if name, found := strings.CutSuffix(snapshotName, testsSuffix); found {
		return name
	}
	return strings.TrimSuffix(snapshotName, solutionSuffix)
}

// Suite is a suite file with its tasks.
type Suite struct {
	File *suitefile.File
	// Tasks is in the order of the tables, and then of the paths.
	Tasks []Task
	// Warnings contains the warnings from the search for task directories.
	Warnings rules.Findings

	location Location
	// taskBySnapshot and baseNames are keyed by normalized lock file names.
	taskBySnapshot map[string]Task
	baseNames      map[string]bool
	tasksByTable   map[*suitefile.Table][]Task
}

// ExpandSuite finds the tasks of file, and returns an error for duplicate names or nested task directories.
func ExpandSuite(file *suitefile.File, location Location) (*Suite, error) {
	s := &Suite{
		File: file, location: location,
		taskBySnapshot: map[string]Task{}, baseNames: map[string]bool{}, tasksByTable: map[*suitefile.Table][]Task{},
	}
	for _, table := range file.Tables {
		names := []string{table.Name}
		if table.IsDirectory() {
			var err error
			if names, err = location.findDirectories(table, &s.Warnings); err != nil {
				return nil, err
			}
		}
		for _, name := range names {
			if err := s.addTask(Task{name, table}); err != nil {
				return nil, table.WrapError(getNameKey(table), err)
			}
		}
	}
	for _, table := range file.Tables {
		if table.On == "" {
			continue
		}
		s.baseNames[lockfile.NormalizeName(table.On)] = true
		if task, found := s.findTask(table.On); found {
			return nil, table.WrapError("on", fmt.Errorf(
				"%q belongs to the task %q; a base needs its own name, from capture --lock --name", table.On, task.Name))
		}
	}
	return s, s.checkNotNested()
}

func getNameKey(table *suitefile.Table) string {
	if table.IsDirectory() {
		return "path"
	}
	return "name"
}

func (s *Suite) addTask(task Task) error {
	if len(s.Tasks) == suitefile.MaxTasks {
		return fmt.Errorf("the suite exceeds the limit of %d tasks; split it into several suite files", suitefile.MaxTasks)
	}
	for _, name := range task.listSnapshotNames() {
		if err := lockfile.CheckName(name); err != nil {
			return err
		}
		if _, found := s.findTask(name); found {
			return fmt.Errorf("the name %q is repeated: task and snapshot names must be unique", name)
		}
		s.taskBySnapshot[lockfile.NormalizeName(name)] = task
	}
	s.Tasks, s.tasksByTable[task.Table] = append(s.Tasks, task), append(s.tasksByTable[task.Table], task)
	return nil
}

// findTask returns the task that has a snapshot called name.
func (s *Suite) findTask(name string) (task Task, found bool) {
	task, found = s.taskBySnapshot[lockfile.NormalizeName(name)]
	return task, found
}

// checkNotNested rejects a task directory inside another task, which would expose the inner task's solution to a run.
func (s *Suite) checkNotNested() error {
	for _, inner := range s.Tasks {
		for parent, _ := relpath.Split(inner.Name); parent != "" && inner.Table.IsDirectory(); parent, _ = relpath.Split(parent) {
			outer, found := s.findTask(parent)
			if !found || !outer.Table.IsDirectory() {
				continue
			}
			excluded, _ := relpath.ParseGlobs(outer.Table.Policy.Exclude) // The suite file's reader validated them.
			if !excluded.Covers(inner.Name[len(parent)+1:], true) {
				return inner.Table.WrapError("path", fmt.Errorf(
					"the task %q is inside the task %q; narrow path, or exclude it from the outer task", inner.Name, outer.Name))
			}
		}
	}
	return nil
}

// findTable returns the table that defines, or would define, the task called name. It is nil if there is none.
func findTable(file *suitefile.File, name string) *suitefile.Table {
	for _, table := range file.Tables {
		if table.IsDirectory() && relpath.MatchGlob(table.Path, name) || !table.IsDirectory() && table.Name == name {
			return table
		}
	}
	return nil
}

// buildPolicy returns the policy of the task called name, with waivers that match NAME/PATH. table may be nil.
func buildPolicy(file *suitefile.File, table *suitefile.Table, name string) (result policy.Policy) {
	if table != nil {
		result = table.Policy
	}
	waivers := slices.Concat(file.Allow, result.Allow)
	for _, waiver := range result.Allow {
		// In a table, an anchored path starts at the task's root, as the table's patterns do.
		if strings.Contains(waiver.Path, "/") {
			waiver.Path = path.Join(strings.ReplaceAll(relpath.EscapeGlob(name), "../", "*/"), waiver.Path) // A glob cannot contain "..".
			waivers = append(waivers, waiver)
		}
	}
	result.Allow = waivers
	return result
}

// reporter collects the suite rules' findings for one task.
type reporter struct {
	taskName string
	checker  *rules.Checker
	findings rules.Findings
}

func newReporter(taskName string, taskPolicy policy.Policy) (*reporter, error) {
	checker, err := rules.Compile(taskPolicy, rules.ForCapture)
	if err != nil {
		return nil, err
	}
	addPrefix := func(path string) string { return relpath.Join(taskName, path) }
	return &reporter{taskName: taskName, checker: checker.WithDisplayPaths(addPrefix)}, nil
}

// addFinding adds a finding for a path in the task. The empty path is the task itself.
func (r *reporter) addFinding(rule policy.Rule, path, message, hint string) {
	r.findings.Add(rule, r.checker.GetLevel(rule, path), relpath.Join(r.taskName, path), message, hint)
}
