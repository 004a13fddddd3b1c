package audit

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

// version is the tree of one commit, or of the index.
type version struct {
	tree *model.Tree
	// includedRoot is tree.Root without the paths that the policy excludes.
	includedRoot *model.Entry
}

// versionSet contains the git data for checking a listed tree and each version derived from it by known changes.
type versionSet struct {
	*gitAuditor
	listed         *version
	exclude        relpath.Globs
	versionChecker *rules.VersionChecker
	// destroysSymlink is true for each change that replaces a symlink by a file that contains its target.
	destroysSymlink map[git.Change]bool
}

// loadVersions reads the sizes and symlink targets that the checks need. Each change has the direction in which it was
// committed, whichever of its sides is in listed.
func (a *gitAuditor) loadVersions(ctx context.Context, listed *model.Tree, changes []git.Change) (*versionSet, error) {
	v := &versionSet{gitAuditor: a, exclude: a.checker.ScanLimits().Exclude}
	v.listed = &version{tree: listed, includedRoot: v.removeExcludedEntries("", listed.Root, nil, nil)}
	v.versionChecker = a.checker.NewVersionChecker(v.listed.includedRoot)
	var included []git.Change
	for _, change := range changes {
		v.versionChecker.AddChangedPath(change.Path)
		if !v.exclude.Covers(change.Path, git.IsGitlink(change.Old) || git.IsGitlink(change.New)) {
			included = append(included, change)
		}
	}
	sizeErr := make(chan error, 1)
	newFiles, oldFiles := v.listFilesForSizes(included) // It traverses the tree, so it must not overlap readSymlinks.
	go func() { sizeErr <- v.readSizes(ctx, newFiles, oldFiles) }()
	symlinkErr := v.readSymlinks(ctx, included)
	err := git.MergeErrors(<-sizeErr, symlinkErr)
	if err == nil {
		err = v.findDestroyedSymlinks(ctx, included)
	}
	missingPaths, err := git.LocateMissingBlobs(err, v.listed.includedRoot, included)
	a.addMissingBlobErrors(missingPaths, err)
	return v, err
}

// applyChanges returns the version that results from applying changes to base.
func (v *versionSet) applyChanges(base *version, changes []git.Change) *version {
	tree := git.ApplyChanges(base.tree, changes)
	return &version{tree: tree, includedRoot: v.removeExcludedEntries("", tree.Root, base.tree.Root, base.includedRoot)}
}

// removeExcludedEntries returns dir, at path, without the excluded entries. baseDir is the same directory in another
// version, and baseResult is the result for baseDir; both may be nil. Entries that dir shares with baseDir are not matched
// again.
func (v *versionSet) removeExcludedEntries(path string, dir, baseDir, baseResult *model.Entry) *model.Entry {
	if len(v.exclude) == 0 || len(dir.Children()) == 0 {
		return dir
	}
	children := make([]*model.Entry, 0, len(dir.Children()))
	for entry, baseEntry := range model.PairChildren(dir, baseDir) {
		switch {
		case entry == nil:
		case entry == baseEntry:
			if result := baseResult.FindChild(entry.Name); result != nil {
				children = append(children, result)
			}
		case !v.exclude.Match(path, entry.Name, entry.IsDir()):
			children = append(children,
				v.removeExcludedEntries(relpath.Join(path, entry.Name), entry, baseEntry, baseResult.FindChild(entry.Name)))
		}
	}
	return dir.WithChildren(children)
}

// hasKind reports whether one side of a change exists and has the specified entry kind.
func hasKind(entry *model.Entry, kind model.Kind) bool { return entry != nil && entry.Kind == kind }

// listFilesForSizes returns the files that changes create, and the other files whose sizes can affect a finding.
func (v *versionSet) listFilesForSizes(changes []git.Change) (newFiles, oldFiles []*model.Entry) {
	for _, change := range changes {
		if hasKind(change.New, model.File) {
			newFiles = append(newFiles, change.New)
		}
		for _, entry := range []*model.Entry{change.Old, v.listed.includedRoot.Lookup(change.Path)} {
			if hasKind(entry, model.File) {
				oldFiles = append(oldFiles, entry)
			}
		}
	}
	if v.checker.LimitsTotalSize() {
		oldFiles = append(oldFiles, v.listed.includedRoot.ListByKind(model.File)...)
	}
	return newFiles, oldFiles
}

// readSizes skips oldFiles unless the total size is limited or one of newFiles is too large.
func (v *versionSet) readSizes(ctx context.Context, newFiles, oldFiles []*model.Entry) error {
	if v.checker.LimitsTotalSize() {
		return v.repo.ReadSizes(ctx, slices.Concat(newFiles, oldFiles))
	}
	if err := v.repo.ReadSizes(ctx, newFiles); err != nil {
		return err
	}
	limit := v.checker.GetMinFileSizeLimit()
	if !slices.ContainsFunc(newFiles, func(file *model.Entry) bool { return file.Size > limit }) {
		return nil
	}
	return v.repo.ReadSizes(ctx, oldFiles)
}

// readSymlinks reads the target of every symlink, unless all changes only edit files.
func (v *versionSet) readSymlinks(ctx context.Context, changes []git.Change) error {
	var symlinks []*model.Entry
	var paths []string
	onlyEditsFiles, removesEntry := true, false
	for _, change := range changes {
		for _, entry := range []*model.Entry{change.Old, change.New} {
			if hasKind(entry, model.Link) {
				symlinks, paths = append(symlinks, entry), append(paths, change.Path)
			}
			onlyEditsFiles = onlyEditsFiles && hasKind(entry, model.File)
		}
		removesEntry = removesEntry || change.Old != nil && !hasKind(change.New, change.Old.Kind)
	}
	if onlyEditsFiles {
		return nil
	}
	// Only a change to a symlink can make a symlink escape, and only a removal can break a symlink.
	canCauseError := len(symlinks) > 0 || v.checker.CanBeError(rules.SymlinkDangling) ||
		removesEntry && v.checker.CanBeError(rules.SymlinkBroken)
	for at := range v.listed.includedRoot.All() {
		if at.Kind == model.Link {
			symlinks, paths = append(symlinks, at.Entry), append(paths, at.Path())
		}
	}
	err := v.repo.ReadLinks(ctx, symlinks)
	for index, symlink := range symlinks {
		v.versionChecker.AddSymlink(paths[index], symlink.Target())
	}
	if errors.Is(err, git.ErrNotFetched) && !canCauseError {
		v.findings.Add(rules.Unchecked, rules.Warn, "",
			"some symlinks are missing from this partial clone, so symlink-dangling was not checked",
			"add --fetch to download them")
		return nil
	}
	return err
}

// findDestroyedSymlinks detects symlinks that an editor or a core.symlinks=false checkout replaced with regular files.
func (v *versionSet) findDestroyedSymlinks(ctx context.Context, changes []git.Change) error {
	var files []*model.Entry
	changeByFile := map[*model.Entry]git.Change{}
	for _, change := range changes {
		if hasKind(change.Old, model.Link) && hasKind(change.New, model.File) && change.New.Size <= model.MaxPathBytes {
			file := new(*change.New)
			files, changeByFile[file] = append(files, file), change
		}
	}
	v.destroysSymlink = map[git.Change]bool{}
	return v.repo.ReadBlobs(ctx, files, model.MaxPathBytes, func(file *model.Entry, content []byte) {
		change := changeByFile[file]
		target := change.Old.Target()
		v.destroysSymlink[change] = string(content) == target || string(bytes.TrimRight(content, " \t\r\n")) == target
	})
}
