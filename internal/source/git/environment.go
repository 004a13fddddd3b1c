package git

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// repositoryVariables locate the parts of one repository. Git sets some of them for its hooks.
var repositoryVariables = []string{
	"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH",
	"GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_NAMESPACE",
}

func (r Repo) getDir() string { return cmp.Or(r.Dir, ".") }

// getCleanEnvironment returns the process's environment without the repositoryVariables.
func getCleanEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(repositoryVariables, name)
	})
}

// newBaseCommand returns a git command that runs in the repository. It drops inherited repositoryVariables that
// describe another repository, as in that repository's hook: git would read its index and objects instead.
func (r Repo) newBaseCommand(ctx context.Context, args ...string) *exec.Cmd {
	dir, inherited, clean := r.getDir(), os.Environ(), getCleanEnvironment()
	if r.GitDir != "" {
		return newCommandIn(ctx, r.GitDir, clean, append([]string{"--git-dir=.", "--work-tree=."}, args...)...)
	}
	// The caller named this bare repository, which satisfies the purpose of safe.bareRepository=explicit.
	// --git-dir would also disable safe.directory. A fetch can run configured programs, so a fetch is not exempted.
	if !r.Fetch && IsGitDirectory(dir) {
		args = append([]string{"-c", "safe.bareRepository=all"}, args...)
	}
	switch {
	case len(clean) == len(inherited):
	case r.ignoresInheritedRepository || !isInheritedRepository(ctx, dir):
		return newCommandIn(ctx, dir, clean, args...)
	case os.Getenv("GIT_DIR") != "":
		dir = "." // GIT_DIR may be relative, and makes the working directory the root of the work tree.
	}
	return newCommandIn(ctx, dir, inherited, args...)
}

func newCommandIn(ctx context.Context, dir string, environment []string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "git", append([]string{"-C", dir}, args...)...)
	command.Env = append(slices.Clip(environment), "LC_ALL=C") // Callers parse git's English messages.
	return command
}

// IsGitDirectory reports whether dir is a bare repository or a .git directory.
func IsGitDirectory(dir string) bool {
	head, headErr := os.Lstat(filepath.Join(dir, "HEAD"))
	return headErr == nil && !head.IsDir() && !slices.ContainsFunc([]string{"objects", "refs"}, func(name string) bool {
		info, err := os.Stat(filepath.Join(dir, name))
		return err != nil || !info.IsDir()
	})
}

// isInheritedRepository reports whether the inherited repositoryVariables describe the repository that contains dir.
func isInheritedRepository(ctx context.Context, dir string) bool {
	if os.Getenv("GIT_DIR") != "" && isSameFile(dir, ".") {
		return true
	}
	inheritedDir := findIndexGitDir()
	if inheritedDir == "" {
		inheritedDir = discoverGitDir(ctx, ".", os.Environ())
	}
	if inheritedDir == "" {
		return os.Getenv("GIT_DIR") == "" // dir is outside any repository, so the variables must refer to dir.
	}
	return isSameFile(inheritedDir, filepath.Join(dir, ".git")) ||
		isSameFile(inheritedDir, discoverGitDir(ctx, dir, getCleanEnvironment()))
}

// canDiscoverInheritedRepository reports whether GIT_DIR is set to the directory that git finds from dir without it.
func canDiscoverInheritedRepository(ctx context.Context, dir string) bool {
	gitDir := os.Getenv("GIT_DIR")
	return gitDir != "" && isSameFile(gitDir, discoverGitDir(ctx, dir, getCleanEnvironment()))
}

// findIndexGitDir returns the git directory that contains GIT_INDEX_FILE, or "".
func findIndexGitDir() string {
	index := os.Getenv("GIT_INDEX_FILE")
	if _, err := os.Lstat(filepath.Join(filepath.Dir(index), "HEAD")); index == "" || err != nil {
		return ""
	}
	return filepath.Dir(index)
}

// discoverGitDir returns the git directory that git finds from dir, or "" if it finds none.
func discoverGitDir(ctx context.Context, dir string, environment []string) string {
	output, err := newCommandIn(ctx, dir, environment, "rev-parse", "--absolute-git-dir").Output()
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(string(output), "\n")
}

func isSameFile(firstPath, secondPath string) bool {
	first, firstErr := os.Stat(firstPath)
	second, secondErr := os.Stat(secondPath)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
