// Package checkout lists and reads the files that a checkout of a commit or of the index would have, with submodules
// and LFS objects, and without writing a work tree. It applies no conversion and runs no filter program.
package checkout

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

// Request selects what Cache.List returns. Its callbacks receive paths relative to Prefix.
type Request struct {
	Repo git.Repo
	// Root is the repository's tree as git lists it, without sizes. It is not modified.
	Root *model.Entry
	// CommitID, if set, is named in fetch commands.
	CommitID string
	// Prefix is the directory of Root to list.
	Prefix string
	// Limits bounds the entries of the submodules. Its Exclude must be empty; use Skip.
	Limits model.ScanLimits
	Skip   relpath.Filter
	// ShouldFill reports whether the submodule or LFS pointer at path is replaced by its content.
	ShouldFill func(path string) bool
	// FindStored, if set, may set the Size and hash of files without git. See Cache.CacheStoredHashes.
	FindStored func(ctx context.Context, files []*model.Entry) error
}

// Missing describes a submodule or an LFS pointer that was not replaced by its content.
type Missing struct {
	Path, Message string
	// FetchCommand is the shell command that downloads the content, or "".
	FetchCommand string
}

// Checkout is a listed tree, with file sizes and symlink targets. The Cache can read its files until Checkout.Close.
type Checkout struct {
	Tree    model.Tree
	Missing []Missing
	// Converted lists the files for which .gitattributes would change the content in a checkout.
	Converted []string

	cache        *Cache
	repositories []*repository
}

// List returns the checkout that request describes. The result must be closed.
func (c *Cache) List(ctx context.Context, request Request) (*Checkout, error) {
	l := &lister{Request: request, Checkout: &Checkout{cache: c}}
	root, err := l.listRepository(ctx,
		location{repository: l.acquireRepository(request.Repo), root: request.Root, commitID: request.CommitID})
	if limit, ok := errors.AsType[*model.LimitError](err); ok {
		l.Tree = *limit.NewTruncatedTree()
		return l.Checkout, nil
	} else if err != nil {
		l.Close()
		return nil, err
	}
	l.Tree.Root = root.Lookup(request.Prefix)
	return l.Checkout, nil
}

// Close allows the Cache to terminate the git processes that served the checkout.
func (c *Checkout) Close() {
	c.cache.releaseRepositories(c.repositories)
	c.repositories = nil
}

type lister struct {
	Request
	*Checkout
	entryCount     int64
	submoduleCount int
}

// location is one commit of the repository, or of one of its submodules.
type location struct {
	*repository
	root     *model.Entry
	commitID string
	// mountPath is the path of root in the outermost repository.
	mountPath string
}

// attributedFile is a file for which .gitattributes selects a filter or a conversion.
type attributedFile struct {
	entry       *model.Entry
	path        string
	conversions conversion
}

// selectedEntries groups the selected entries of one location by the data that must still be read.
type selectedEntries struct {
	files, links, attributeFiles []*model.Entry
	gitlinks                     []gitlink
	lfsFiles, convertedFiles     []attributedFile
}

func (l *lister) acquireRepository(repo git.Repo) *repository {
	acquired := l.cache.acquireRepository(repo)
	l.repositories = append(l.repositories, acquired)
	return acquired
}

func (l *lister) addMissingContent(path, message, fetchCommand string) {
	l.Missing = append(l.Missing, Missing{Path: path, Message: message, FetchCommand: fetchCommand})
}

// toOutputPath makes path, a path in the outermost repository, relative to Prefix. isWithin is false if path is outside Prefix.
func (l *lister) toOutputPath(path string) (outputPath string, isWithin bool) {
	if !relpath.IsWithin(path, l.Prefix) {
		return "", false
	}
	return strings.TrimPrefix(path[len(l.Prefix):], "/"), true
}

// listRepository returns a copy of the selected part of at.root.
func (l *lister) listRepository(ctx context.Context, at location) (*model.Entry, error) {
	var selected selectedEntries
	root := l.copySelectedEntries(at, "", at.root, &selected)
	if l.entryCount > l.Limits.MaxEntries {
		return nil, model.NewEntryLimitError(l.Limits.MaxEntries)
	}
	at.registerBlobs(selected.files)
	attributesErr := make(chan error, 1)
	go func() { attributesErr <- at.loadAttributeFiles(ctx, selected.attributeFiles) }()
	if err := git.MergeErrors(l.readSizesAndLinks(ctx, at, &selected), <-attributesErr); err != nil {
		_, err = git.LocateMissingBlobs(err, root, nil)
		return nil, err
	}
	if slices.ContainsFunc(selected.attributeFiles, func(file *model.Entry) bool { return at.getAttributeFile(file).affectsCheckout }) {
		l.evaluateAttributes(at, "", root, nil, &selected)
	}
	converted, err := at.listConvertedPaths(ctx, selected.convertedFiles)
	l.Converted = append(l.Converted, converted...)
	if err == nil {
		err = l.replacePointers(ctx, at, selected.lfsFiles)
	}
	if err == nil {
		err = l.fillSubmodules(ctx, at, selected.gitlinks)
	}
	return root, err
}

// copySelectedEntries copies the directory at repoPath, without the entries that are skipped or outside Prefix.
func (l *lister) copySelectedEntries(at location, repoPath string, dir *model.Entry, selected *selectedEntries) *model.Entry {
	if file := findAttributeFile(dir); file != nil {
		selected.attributeFiles = append(selected.attributeFiles, new(*file))
	}
	path := joinPaths(at.mountPath, repoPath)
	outputDir, isWithin := l.toOutputPath(path)
	children := make([]*model.Entry, 0, len(dir.Children()))
	for _, child := range dir.Children() {
		if isWithin && l.Skip(outputDir, child.Name, child.IsDir()) ||
			!isWithin && !relpath.IsWithin(l.Prefix, relpath.Join(path, child.Name)) {
			continue
		}
		l.entryCount++
		copied := new(*child)
		switch {
		case git.IsGitlink(child):
			selected.gitlinks = append(selected.gitlinks, gitlink{copied, relpath.Join(repoPath, child.Name)})
		case child.Kind == model.Dir:
			copied = l.copySelectedEntries(at, relpath.Join(repoPath, child.Name), child, selected)
		case child.Kind == model.Link:
			selected.links = append(selected.links, copied)
		default:
			selected.files = append(selected.files, copied)
		}
		children = append(children, copied)
	}
	return dir.WithChildren(children)
}

func joinPaths(dir, path string) string {
	if path == "" {
		return dir
	}
	return relpath.Join(dir, path)
}

func findAttributeFile(dir *model.Entry) *model.Entry {
	if file := dir.FindChild(attributesFileName); file != nil && file.Kind == model.File {
		return file
	}
	return nil
}

func (l *lister) readSizesAndLinks(ctx context.Context, at location, selected *selectedEntries) error {
	unsized := l.cache.copyKnownSizes(selected.files)
	if l.FindStored != nil && len(unsized) > 0 {
		if err := l.FindStored(ctx, unsized); err != nil {
			return err
		}
		unsized = l.cache.copyKnownSizes(unsized)
	}
	repo := at.repo
	repo.MaxEntries = l.Limits.MaxEntries
	sizeErr, linkErr := repo.ReadSizesAndLinks(ctx, unsized, selected.links)
	if err := git.MergeErrors(sizeErr, linkErr); err != nil {
		return err
	}
	for _, file := range unsized {
		l.cache.getBlob(file).size.Store(file.Size)
	}
	return nil
}

// evaluateAttributes finds the files below dir that have a filter or a conversion.
// It reads .gitattributes files from at.root, since they apply even if they are skipped.
func (l *lister) evaluateAttributes(at location, repoPath string, dir *model.Entry, scope *attributeScope,
	selected *selectedEntries,
) {
	if file := findAttributeFile(at.root.Lookup(repoPath)); file != nil {
		scope = scope.addFile(repoPath, at.getAttributeFile(file))
	}
	for _, child := range dir.Children() {
		childPath := relpath.Join(repoPath, child.Name)
		if child.Kind == model.Dir {
			l.evaluateAttributes(at, childPath, child, scope, selected)
		}
		if child.Kind != model.File {
			continue
		}
		values := scope.evaluateAttributes(childPath)
		file := attributedFile{entry: child, conversions: selectConversions(values)}
		file.path, _ = l.toOutputPath(joinPaths(at.mountPath, childPath))
		if values["filter"] == "lfs" {
			selected.lfsFiles = append(selected.lfsFiles, file)
		} else if file.conversions != 0 {
			selected.convertedFiles = append(selected.convertedFiles, file)
		}
	}
}

// ListPathspecs returns the paths that Request.Root must contain for prefix: the directory itself, the .gitattributes files of
// its ancestors, and .gitmodules. For the root it returns no paths, which selects the entire tree.
func ListPathspecs(prefix string) (pathspecs []string) {
	const literal = ":(top,literal)"
	if prefix == "" {
		return nil
	}
	for dir := prefix; dir != ""; {
		dir, _ = relpath.Split(dir)
		pathspecs = append(pathspecs, literal+relpath.Join(dir, attributesFileName))
	}
	return append(pathspecs, literal+modulesFileName, literal+prefix)
}
