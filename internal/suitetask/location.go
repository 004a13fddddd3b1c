package suitetask

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/suitefile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/capture"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/policy"
)

// Location is the source of a suite's directory tasks: a git tree if Root is set, and otherwise the disk.
type Location struct {
	// Dir is the resolved path of the suite file's directory. An audit, which reads only git, leaves it empty.
	Dir string
	// StorePath is a resolved path on disk that is never a task.
	StorePath string
	// Root lists the index or a commit of Repo, in which Prefix is the path of the suite file's directory.
	Root   *model.Entry
	Repo   git.Repo
	Prefix string
}

// LocateSuite returns the location of the tasks of the suite file at suitePath: repo's index if git tracks that file.
// A failure of git is an error, because reading the disk instead could produce other digests.
func LocateSuite(ctx context.Context, file *suitefile.File, suitePath string, repo git.Repo) (location Location, err error) {
	if location.Dir, err = disk.ResolvePath(filepath.Dir(suitePath) + "/."); err != nil {
		return location, err
	}
	if len(listSearchRoots(file, "")) == 0 || !mayBeInWorkTree(location.Dir) {
		return location, nil
	}
	repo.Dir = location.Dir
	prefix, err := repo.FindPrefix(ctx)
	if err != nil {
		return location, fmt.Errorf("check whether git tracks %s: %w", suitePath, err)
	}
	trackedPath := relpath.Join(prefix, filepath.Base(suitePath))
	index, err := repo.ReadIndexPath(ctx, trackedPath)
	if err != nil || index.Root.Lookup(trackedPath) == nil {
		return location, err
	}
	if index, err = repo.ReadIndex(ctx); err != nil {
		return location, err
	}
	location.Root, location.Repo, location.Prefix = index.Root, repo, prefix
	return location, nil
}

// mayBeInWorkTree reports whether dir or one of its parents has a .git, so that a plain directory needs no git.
func mayBeInWorkTree(dir string) bool {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); !errors.Is(err, fs.ErrNotExist) {
			return true
		}
		if dir == filepath.Dir(dir) {
			return false
		}
	}
}

// listSearchRoots returns the literal part of each table's path, joined to prefix.
func listSearchRoots(file *suitefile.File, prefix string) (dirs []string) {
	isListed := map[string]bool{}
	for _, table := range file.Tables {
		literal, _ := doublestar.SplitPattern(table.Path)
		if dir := joinCleanPath(prefix, literal); table.IsDirectory() && !isListed[dir] {
			dirs, isListed[dir] = append(dirs, dir), true
		}
	}
	return dirs
}

// joinCleanPath joins paths as path.Join does, but returns "" for the root.
func joinCleanPath(elements ...string) string {
	if joined := path.Join(elements...); joined != "." {
		return joined
	}
	return ""
}

// getInput returns the capture input of the directory task called name.
func (l Location) getInput(name string) capture.Input {
	if l.Root != nil {
		return capture.GitTree{Repo: l.Repo, Root: l.Root, Prefix: joinCleanPath(l.Prefix, name)}
	}
	return capture.Directory{Path: filepath.Join(l.Dir, name)}
}

// listChildren lists the directory dir, which is relative to the suite file. On disk it sets only each entry's name and kind.
func (l Location) listChildren(dir string) (children []*model.Entry, err error) {
	if l.Root != nil {
		entry := l.Root
		for name := range strings.SplitSeq(joinCleanPath(l.Prefix, dir), "/") {
			if name != "" {
				entry = entry.FindChild(name)
			}
			if entry.IsDir() && entry.Incomplete {
				return nil, fmt.Errorf("%q is in a submodule, which git's index does not list; put the suite file in that submodule", dir)
			}
		}
		return entry.Children(), nil
	}
	entries, err := os.ReadDir(filepath.Join(l.Dir, dir))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	for _, entry := range entries {
		switch {
		case entry.Name() == ".git" || filepath.Join(l.Dir, dir, entry.Name()) == l.StorePath:
		case entry.IsDir():
			children = append(children, &model.Entry{Name: entry.Name(), Kind: model.Dir})
		case entry.Type() == fs.ModeSymlink:
			children = append(children, &model.Entry{Name: entry.Name(), Kind: model.Link})
		}
	}
	return children, err
}

// findDirectories returns the paths, relative to the suite file, of the directories that match table.Path.
func (l Location) findDirectories(table *suitefile.Table, warnings *rules.Findings) (names []string, err error) {
	literal, _ := doublestar.SplitPattern(table.Path)
	if l.Root != nil && relpath.IsWithin(joinCleanPath(l.Prefix, literal), "..") {
		return nil, table.WrapError("path", fmt.Errorf("%q is outside the repository that tracks the suite file", table.Path))
	}
	var search func(dir string) error
	search = func(dir string) error {
		children, err := l.listChildren(dir)
		for _, child := range children {
			name := relpath.Join(dir, child.Name)
			switch matches := relpath.MatchGlob(table.Path, name); {
			case matches && child.Kind == model.Link:
				warnings.Add(policy.InputSuspicious, policy.Warn, name, "matches path but is a symlink, so it is not a task",
					"replace it with a directory, or narrow path")
			case matches && child.IsDir() && l.containsSuiteFile(name):
				return fmt.Errorf("%q contains the suite file, so it cannot be a task", name)
			case matches && child.IsDir():
				names = append(names, name)
			}
			if err == nil && child.IsDir() && len(names) <= suitefile.MaxTasks && mayMatchBelow(table.Path, name) {
				err = search(name)
			}
		}
		return err
	}
	err = search(joinCleanPath(literal))
	if _, isIOError := errors.AsType[*fs.PathError](err); isIOError {
		return nil, err
	}
	return names, table.WrapError("path", err)
}

func (l Location) containsSuiteFile(name string) bool {
	if l.Root != nil {
		return relpath.IsWithin(l.Prefix, joinCleanPath(l.Prefix, name))
	}
	return relpath.IsWithin(l.Dir, filepath.Join(l.Dir, name))
}

// mayMatchBelow reports whether pattern could match a path below dir.
func mayMatchBelow(pattern, dir string) bool {
	if strings.HasSuffix(pattern, "**") {
		pattern += "/"
	}
	for index := range len(pattern) {
		// A prefix is invalid if it ends inside braces.
		if prefix := pattern[:index]; pattern[index] == '/' && (!doublestar.ValidatePattern(prefix) || relpath.MatchGlob(prefix, dir)) {
			return true
		}
	}
	return false
}

// checkStoreOutsideTasks rejects a store in a task's directory, since every stored solution would become part of that task.
func (s *Suite) checkStoreOutsideTasks() (findings rules.Findings) {
	storePath := s.location.StorePath
	for _, task := range s.Tasks {
		if storePath != "" && task.Table.IsDirectory() && relpath.IsWithin(storePath, filepath.Join(s.location.Dir, task.Name)) {
			findings.Add(policy.PathsOverlap, policy.Error, task.Name, "contains the store "+text.QuoteName(storePath),
				"set --store to a directory outside the tasks")
		}
	}
	return findings
}
