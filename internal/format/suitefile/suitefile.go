// Package suitefile parses a suite file. Every error matches fs.ErrInvalid, and names the file, the line and the task.
package suitefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/tomlfile"
	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/git/ignore"
	"github.com/snapfreeze/snapfreeze/policy"
)

// The limits of a suite file.
const (
	MaxBytes = 8 << 20
	MaxTasks = 20_000
)

// The keys of a [[task]] table, excluding the policy keys.
var (
	directoryKeys = []string{"path", "solution"}
	commitKeys    = []string{"name", "repo", "rev", "solution-rev"}
	sharedKeys    = []string{"tests", "protected", "on", "labels", "ignore"}
)

// File is a parsed suite file.
type File struct {
	Tables []*Table
	// Allow contains the top-level waivers, whose paths match NAME/PATH.
	Allow []policy.Waiver
}

// Table is one [[task]] table. It defines directory tasks if Path is set, and otherwise one commit task.
type Table struct {
	// Path is a clean glob of directories, relative to the suite file.
	Path string
	// Name, Repo, Revision and SolutionRevision define a commit task.
	Name, Repo, Revision, SolutionRevision string
	Tests, Solution, Protected             relpath.Globs
	// On is the lock file's name for the base snapshot.
	On     string
	Labels map[string]string
	Ignore []string
	Policy policy.Policy

	source *tomlfile.Table
}

// GetLockPath returns the path of the lock file that belongs to the suite file at suitePath.
func GetLockPath(suitePath string) string { return strings.TrimSuffix(suitePath, ".toml") + ".lock" }

// Read parses a suite file. fileName is its name in errors.
func Read(source io.Reader, fileName string) (*File, error) {
	root, err := tomlfile.Read(source, fileName, MaxBytes)
	if err != nil {
		return nil, err
	}
	if err := root.CheckKeys("task", "allow"); err != nil {
		return nil, err
	}
	file := new(File)
	if file.Allow, err = policy.DecodeWaivers(root); err != nil {
		return nil, err
	}
	sources, err := root.GetTables("task")
	switch {
	case err != nil:
		return nil, err
	case len(sources) == 0:
		return nil, root.WrapError("", errors.New("the suite file has no [[task]] table"))
	case len(sources) > MaxTasks:
		return nil, root.WrapError("task", fmt.Errorf("%d tables exceed the limit of %d tasks", len(sources), MaxTasks))
	}
	for _, source := range sources {
		table := &Table{source: source}
		if err := table.decode(); err != nil {
			return nil, err
		}
		file.Tables = append(file.Tables, table)
	}
	return file, nil
}

// WrapError returns err with the file, the line of key and the table's name, or nil if err is nil.
// It parses the file again, so call it only for an error that will be returned.
func (t *Table) WrapError(key string, err error) error {
	if err == nil {
		return nil
	}
	return TableError{t.source.WrapError(key, err)}
}

// TableError is an error whose message already names its line and its table.
type TableError struct{ error }

func (e TableError) Unwrap() error { return e.error }

// IsDirectory reports whether the table defines directory tasks.
func (t *Table) IsDirectory() bool { return t.Path != "" }

// HasTests reports whether each task has a NAME:tests snapshot.
func (t *Table) HasTests() bool { return len(t.Tests)+len(t.Protected) > 0 }

// HasSolution reports whether each task has a NAME:solution snapshot.
func (t *Table) HasSolution() bool { return len(t.Solution) > 0 || t.SolutionRevision != "" }

// ListReplacePatterns returns the patterns that NAME:tests replaces.
func (t *Table) ListReplacePatterns() relpath.Globs { return slices.Concat(t.Tests, t.Protected) }

func (t *Table) decode() (err error) {
	for _, key := range []string{"name", "path"} {
		if name, _ := t.source.GetString(key); name != "" { // decodeStrings reports a wrong type.
			t.source.Label = fmt.Sprintf("task %.100q", name)
		}
	}
	if t.Policy, err = policy.DecodeTable(t.source, slices.Concat(directoryKeys, commitKeys, sharedKeys)...); err != nil {
		return err
	}
	if t.source.Has("suite") {
		return t.WrapError("suite", errors.New("this key belongs in a repository's policy file, not in a suite file"))
	}
	for _, step := range []func() error{t.decodeStrings, t.decodePatterns, t.decodeLabels} {
		if err := step(); err != nil {
			return err
		}
	}
	if t.IsDirectory() {
		return t.validateDirectoryKeys()
	}
	return t.validateCommitKeys()
}

func (t *Table) decodeStrings() (err error) {
	for _, field := range []struct {
		key   string
		value *string
	}{
		{"path", &t.Path},
		{"name", &t.Name},
		{"repo", &t.Repo},
		{"rev", &t.Revision},
		{"solution-rev", &t.SolutionRevision},
		{"on", &t.On},
	} {
		if *field.value, err = t.source.GetString(field.key); err != nil {
			return err
		}
		if *field.value == "" && t.source.Has(field.key) {
			return t.WrapError(field.key, errors.New("the value must not be empty"))
		}
	}
	return nil
}

func (t *Table) decodePatterns() (err error) {
	for _, field := range []struct {
		key   string
		globs *relpath.Globs
	}{{"tests", &t.Tests}, {"solution", &t.Solution}, {"protected", &t.Protected}} {
		patterns, err := t.source.GetStrings(field.key)
		if err != nil {
			return err
		}
		if *field.globs, err = relpath.ParseGlobs(patterns); err != nil {
			return t.WrapError(field.key, err)
		}
	}
	if t.Ignore, err = t.source.GetStrings("ignore"); err != nil {
		return err
	}
	_, err = ignore.LoadPatterns(context.Background(), t.Ignore, nil) // With no file paths, the call does not block.
	return t.WrapError("ignore", err)
}

func (t *Table) decodeLabels() (err error) {
	if t.Labels, err = t.source.GetStringMap("labels"); err != nil {
		return err
	}
	if _, found := t.Labels[taskfile.CommitLabel]; found {
		return t.WrapError("labels", fmt.Errorf("the label %q is reserved: it is set from rev", taskfile.CommitLabel))
	}
	_, err = taskfile.ValidateTask(taskfile.Task{Labels: t.Labels})
	return t.WrapError("labels", err)
}

func (t *Table) validateDirectoryKeys() error {
	for _, key := range commitKeys {
		if t.source.Has(key) {
			return t.WrapError(key, fmt.Errorf("%s and path are mutually exclusive: %s applies only to a commit task", key, key))
		}
	}
	if err := relpath.CheckGlob(t.Path); err != nil {
		return t.WrapError("path", err)
	}
	if path.IsAbs(t.Path) {
		return t.WrapError("path", fmt.Errorf("%q must be relative to the suite file, since task names are derived from it", t.Path))
	}
	t.Path = path.Clean(t.Path)
	if base := path.Base(t.Path); base == "." || base == ".." {
		return t.WrapError("path", fmt.Errorf("%q contains the suite file, so it cannot be a task", t.Path))
	}
	return nil
}

func (t *Table) validateCommitKeys() error {
	for _, key := range []string{"name", "repo", "rev"} {
		if !t.source.Has(key) {
			return t.WrapError("", fmt.Errorf("the key %s is missing; a table needs either path, or name, repo and rev", key))
		}
	}
	if t.source.Has("solution") {
		return t.WrapError("solution", errors.New("solution requires path; for a commit task, use solution-rev"))
	}
	for _, key := range []string{"tests", "protected"} {
		if t.source.Has(key) && t.SolutionRevision == "" {
			return t.WrapError(key, fmt.Errorf("%s requires solution-rev, the commit that provides these files", key))
		}
	}
	return t.WrapError("name", lockfile.CheckName(t.Name))
}
