package capture

import (
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/git/checkout"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// Tree is a listed input and the reader of its files. As an Input, it may be captured concurrently.
type Tree struct {
	// Root must not be modified.
	Root *model.Entry
	// CommitID, if set, becomes the label "commit".
	CommitID string
	// Ignored has the same meaning as Result.Ignored.
	Ignored []string
	// UnmatchedExcludes lists the patterns of Policy.Exclude that matched nothing, if SkipPatternCheck was set.
	UnmatchedExcludes []string

	// name identifies the input in errors.
	name string
	// listing contains the data, other than entries, that the source reported. Its Root is not used.
	listing model.Tree
	// readErr names the entries that could not be listed.
	readErr error
	files   source.Files
	// listNames also lists the entries that were not selected.
	listNames relpath.Lister
	// changes is set for a changes layer.
	changes *layerChanges

	// Each of the remaining fields may be nil.

	// blobs caches the hashes of previously read files.
	blobs *checkout.Cache
	// absolutePaths are the absolute forms of the input's path, which its files should not contain.
	absolutePaths []string
	// beforeWrite receives the tree whose files are about to be read for the last time.
	beforeWrite func(stored *model.Entry)
	// verifyUnchanged fails if the input has changed since it was listed.
	verifyUnchanged func(ctx context.Context) error
	wrapError       func(ctx context.Context, err error, findings *rules.Findings) error
	release         func()
}

// layerChanges contains the data of a changes layer other than its entries.
type layerChanges struct {
	author  taskfile.Author
	removed []string
	// before is the tree that the changes apply to. It is nil if the policy was already applied to them.
	before *model.Entry
}

// WithRoot returns a tree with a subset of t's entries, at the same paths. It is valid until t is closed.
func (t *Tree) WithRoot(root *model.Entry) *Tree {
	subset := *t
	subset.Root, subset.release = root, nil
	return &subset
}

// Close releases the input.
func (t *Tree) Close() {
	if t.release != nil {
		t.release()
	}
}

func (t *Tree) list(_ context.Context, j *job) (*Tree, error) {
	// Reading a file sets its hash, so each capture needs its own entries.
	return t.WithRoot(filterTree(t.Root, j.selection.skipAndRecord).Clone()), nil
}

// filterTree returns a tree like root without the entries that skip selects. It shares the files with root.
func filterTree(root *model.Entry, skip relpath.Filter) *model.Entry {
	var filterDir func(path string, dir *model.Entry) *model.Entry
	filterDir = func(path string, dir *model.Entry) *model.Entry {
		children := make([]*model.Entry, 0, len(dir.Children()))
		for _, child := range dir.Children() {
			if skip(path, child.Name, child.IsDir()) {
				continue
			} else if child.IsDir() {
				child = filterDir(relpath.Join(path, child.Name), child)
			}
			children = append(children, child)
		}
		return dir.WithChildren(children)
	}
	return filterDir("", root)
}

// removeEmptyDirs returns a copy of dir, which is at path, without its recursively empty directories,
// except the directories for which isRetained returns true.
func removeEmptyDirs(path string, dir *model.Entry, isRetained func(path string) bool) *model.Entry {
	var children []*model.Entry
	for _, child := range dir.Children() {
		if childPath := relpath.Join(path, child.Name); child.IsDir() && !child.Incomplete {
			if child = removeEmptyDirs(childPath, child, isRetained); len(child.Children()) == 0 && !isRetained(childPath) {
				continue
			}
		}
		children = append(children, child)
	}
	return dir.WithChildren(children)
}

// HashTree returns a copy of tree.Root in which every file has its hash.
func (*Session) HashTree(ctx context.Context, tree *Tree, algorithm model.Algorithm) (*model.Entry, error) {
	root := tree.Root.Clone()
	return root, tree.hashFiles(ctx, root, tree.files, algorithm, 0)
}

// hashFiles reads each file below root whose hash is not known.
func (t *Tree) hashFiles(ctx context.Context, root *model.Entry, files source.Files, algorithm model.Algorithm, jobs int) error {
	defer t.prefetchBlobs(root)()
	transfer := content.Transfer{Job: content.NewJob(ctx, algorithm)}
	return source.ForEachFile(ctx, jobs, files, root, nil,
		func(w *pool.Worker, reader source.Reader, dir string, file *model.Entry) error {
			return t.readOnce(algorithm, file, func() error {
				if file.Hashed {
					return nil
				}
				return source.Read(w, reader, dir, file, transfer)
			})
		})
}

// prefetchBlobs starts to read the files below root, if they come from git. The caller must call release.
func (t *Tree) prefetchBlobs(root *model.Entry) (release func()) {
	if t.blobs == nil {
		return func() {}
	}
	return t.blobs.Prefetch(root)
}

// readOnce calls read after setting file's hash to the value that an earlier or concurrent read of the same content computed.
func (t *Tree) readOnce(algorithm model.Algorithm, file *model.Entry, read func() error) error {
	if t.blobs == nil {
		return read()
	}
	return t.blobs.ReadOnce(algorithm, file, read)
}
