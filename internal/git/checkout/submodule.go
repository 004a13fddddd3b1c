package checkout

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

const modulesFileName = ".gitmodules"

// maxSubmodules bounds the git processes that one listing starts.
const maxSubmodules = 1000

// gitlink is a submodule's entry.
type gitlink struct {
	entry *model.Entry
	// repoPath is its path in the repository that records it.
	repoPath string
}

// fillSubmodules populates each of gitlinks with the entries of its commit.
func (l *lister) fillSubmodules(ctx context.Context, at location, gitlinks []gitlink) error {
	if len(gitlinks) == 0 {
		return nil
	}
	layout, err := at.repo.ReadSubmoduleLayout(ctx, at.root.FindChild(modulesFileName))
	if err != nil {
		return err
	}
	for _, link := range gitlinks {
		if l.submoduleCount++; l.submoduleCount > maxSubmodules {
			return fmt.Errorf("the commit exceeds the limit of %d submodules", maxSubmodules)
		}
		if err := l.fillSubmodule(ctx, at, layout, link); err != nil {
			return err
		}
	}
	return nil
}

func (l *lister) fillSubmodule(ctx context.Context, at location, layout git.SubmoduleLayout, link gitlink) error {
	inner := location{commitID: git.FormatID(link.entry), mountPath: relpath.Join(at.mountPath, link.repoPath)}
	path, _ := l.toOutputPath(inner.mountPath)
	link.entry.Incomplete = false
	if !l.ShouldFill(path) {
		l.addMissingContent(path, "is a submodule, and its files were not included", "")
		return nil
	}
	workTree := filepath.Join(layout.WorkTree, link.repoPath)
	repo, found, err := findCommit(ctx, at.repo, workTree, layout.GitDirs[link.repoPath], inner.commitID)
	switch {
	case err != nil:
		return fmt.Errorf("read the submodule %s: %w", text.QuoteName(path), err)
	case !found:
		l.addMissingContent(path, "is a submodule whose commit "+git.AbbreviateID(inner.commitID)+" is not in the repository",
			formatSubmoduleFetch(layout, link.repoPath, inner.commitID))
		return nil
	}
	listed, err := repo.ListTree(ctx, inner.commitID, l.Limits)
	if err != nil {
		return fmt.Errorf("read the submodule %s: %w", text.QuoteName(path), err)
	} else if listed.Limit != nil {
		return listed.Limit
	}
	for _, record := range listed.Unsafe {
		l.Tree.Unsafe = append(l.Tree.Unsafe, model.Unsafe{Name: relpath.Join(path, record.Name), Reason: record.Reason})
	}
	inner.repository, inner.root = l.acquireRepository(repo), listed.Root
	filled, err := l.listRepository(ctx, inner)
	link.entry.SetChildren(filled.Children())
	return err
}

// findCommit returns the first repository that has the commit: the submodule's work tree, one of gitDirs, or parent.
func findCommit(ctx context.Context, parent git.Repo, workTree string, gitDirs []string, commitID string,
) (repo git.Repo, found bool, err error) {
	for _, gitDir := range append([]string{filepath.Join(workTree, ".git")}, gitDirs...) {
		if _, err := os.Stat(gitDir); err != nil {
			continue
		}
		repo = git.Repo{Dir: gitDir, GitDir: gitDir, Fetch: parent.Fetch, Warnings: parent.Warnings}
		if filepath.Base(gitDir) == ".git" {
			repo.Dir, repo.GitDir = workTree, ""
		}
		if found, err = repo.HasCommit(ctx, commitID); found || err != nil {
			return repo, found, err
		}
	}
	found, err = parent.HasCommit(ctx, commitID)
	return parent, found, err
}

func formatSubmoduleFetch(layout git.SubmoduleLayout, repoPath, commitID string) string {
	workTree := filepath.Join(layout.WorkTree, repoPath)
	if _, err := os.Lstat(filepath.Join(workTree, ".git")); err == nil {
		return "git -C " + text.QuoteShell(workTree) + " fetch origin " + commitID
	}
	return "git -C " + text.QuoteShell(layout.WorkTree) + " submodule update --init --recursive -- " + text.QuoteShell(repoPath)
}
