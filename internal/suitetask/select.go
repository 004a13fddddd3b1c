package suitetask

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/format/suitefile"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/policy"
)

// Select returns the tasks called names, or all tasks if names is empty, with their git-unstaged findings.
// An untracked directory is not a task, but git-unstaged is reported for it too.
func (s *Suite) Select(ctx context.Context, names []string) (tasks []Task, findings rules.Findings, err error) {
	unstaged, err := s.findUnstagedPaths(ctx)
	if err != nil {
		return nil, nil, err
	}
	isSelected := map[string]bool{}
	for _, name := range names {
		task, found := s.findTask(name)
		if !found {
			task, found = s.findTask(path.Clean(name)) // Shell completion adds a trailing slash.
		}
		if !found && unstaged[path.Clean(name)] == nil {
			return nil, nil, s.newUnknownTaskError(name)
		} else if !found {
			task.Name = path.Clean(name)
		}
		isSelected[lockfile.NormalizeName(task.Name)] = true
	}
	includes := func(name string) bool { return len(names) == 0 || isSelected[lockfile.NormalizeName(name)] }
	hasUnstagedError := map[*suitefile.Table]bool{}
	for name, reporter := range unstaged {
		if includes(name) {
			findings = append(findings, reporter.findings...)
		}
		if reporter.findings.Err() != nil {
			hasUnstagedError[findTable(s.File, name)] = true
		}
	}
	for _, table := range s.File.Tables {
		if len(s.tasksByTable[table]) == 0 && !hasUnstagedError[table] {
			return nil, nil, table.WrapError("path", fmt.Errorf("%q matches no directory%s", table.Path, s.describeSource()))
		}
	}
	for _, task := range s.Tasks {
		if includes(task.Name) {
			tasks = append(tasks, task)
		}
	}
	return tasks, findings, nil
}

func (s *Suite) describeSource() string {
	if s.location.Root != nil {
		return " in git's index, which is read because git tracks the suite file"
	}
	return ""
}

func (s *Suite) newUnknownTaskError(name string) error {
	var known []string
	for _, task := range s.Tasks {
		known = append(known, task.Name)
	}
	if len(known) == 0 {
		return usage.Errorf("unknown task %q; the suite has no tasks", name)
	}
	return usage.NewUnknownError("task", name, known)
}

// findUnstagedPaths returns the git-unstaged findings of each directory that a table's path matches, by its name.
func (s *Suite) findUnstagedPaths(ctx context.Context) (map[string]*reporter, error) {
	if s.location.Root == nil {
		return nil, nil
	}
	paths, err := s.location.Repo.ListUnstagedPaths(ctx, listSearchRoots(s.File, s.location.Prefix))
	if err != nil {
		return nil, err
	}
	reporters := map[string]*reporter{}
	for _, unstaged := range paths {
		table, name, pathInTask := s.findEnclosingTask(unstaged.Path)
		if table == nil {
			continue
		}
		if reporters[name] == nil {
			if reporters[name], err = newReporter(name, buildPolicy(s.File, table, name)); err != nil {
				return nil, err
			}
		}
		reportUnstagedPath(reporters[name], unstaged, pathInTask)
	}
	return reporters, nil
}

func reportUnstagedPath(reporter *reporter, unstaged git.UnstagedPath, pathInTask string) {
	add := "run git add -- " + text.QuoteShell(":(top,literal)"+unstaged.Path)
	if unstaged.IsUntracked {
		reporter.addFinding(policy.GitUnstaged, pathInTask, "is untracked, and tasks are read from git's index",
			add+", or add it to .gitignore")
	} else {
		reporter.addFinding(policy.GitUnstaged, pathInTask, "has unstaged changes, and tasks are read from git's index",
			add+", or discard them with git restore")
	}
}

// findEnclosingTask returns the innermost directory at or above repoPath that a table's path matches.
func (s *Suite) findEnclosingTask(repoPath string) (table *suitefile.Table, name, pathInTask string) {
	repoPath, isDir := strings.CutSuffix(repoPath, "/")
	isDir = isDir || s.location.Root.Lookup(repoPath).IsDir()
	for dir := repoPath; dir != ""; dir, _ = relpath.Split(dir) {
		if absolute := filepath.Join(s.location.Dir, s.location.getRelativePath(dir)); absolute == s.location.StorePath {
			return nil, "", ""
		}
		if candidate := s.location.getRelativePath(dir); table == nil && (isDir || dir != repoPath) && candidate != "." {
			if found := findTable(s.File, candidate); found != nil && found.IsDirectory() {
				table, name, pathInTask = found, candidate, strings.TrimPrefix(repoPath[len(dir):], "/")
			}
		}
	}
	return table, name, pathInTask
}

// getRelativePath converts repoPath, which is relative to the repository's root, to a path relative to the suite file.
func (l Location) getRelativePath(repoPath string) string {
	relative, _ := filepath.Rel("/"+l.Prefix, "/"+repoPath) // It cannot fail for two absolute paths.
	return filepath.ToSlash(relative)
}
