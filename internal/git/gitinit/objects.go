package gitinit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/git/gitobject"
)

// Repository describes a repository that Create wrote, so that its index can be rewritten.
type Repository struct {
	root *node
	// files lists the files and symlinks in the byte order of their paths.
	files []*node
	// blobs lists each distinct content once, since a pack must not contain an object twice.
	blobs []*blob
}

// blob is a distinct content, with the first file or symlink that contains it. id is set when the blob is written.
type blob struct {
	id    gitobject.ID
	dir   string
	entry *model.Entry
	size  int64
	// isCopied is set if a worktreeCopy creates the file while the blob is written.
	isCopied bool
}

// node is an entry of the commit.
type node struct {
	path  string
	entry *model.Entry

	// blob and stat are set for a file or a symlink. stat is zero until ReadStats.
	blob *blob
	stat sys.Stat

	// The remaining fields are set for a directory. children is in git's order, and fileCount is recursive.
	children  []*node
	fileCount int
	treeID    gitobject.ID
}

type planner struct {
	Repository
	algorithm  model.Algorithm
	blobsBySum map[model.Sum]*blob
}

func planRepository(tree *model.Entry, algorithm model.Algorithm) (*Repository, error) {
	p := &planner{Repository: Repository{root: &node{entry: tree}}, algorithm: algorithm, blobsBySum: map[model.Sum]*blob{}}
	return &p.Repository, p.addChildren(p.root)
}

// getSortKey returns the key by which git orders the entries of a tree.
func getSortKey(entry *model.Entry) string {
	if entry.Kind == model.Dir {
		return entry.Name + "/"
	}
	return entry.Name
}

func (p *planner) addChildren(dir *node) error {
	entries := slices.Clone(dir.entry.Children())
	slices.SortFunc(entries, func(a, b *model.Entry) int { return strings.Compare(getSortKey(a), getSortKey(b)) })
	firstFileIndex := len(p.files)
	for _, entry := range entries {
		child := &node{path: relpath.Join(dir.path, entry.Name), entry: entry}
		if reason := gitobject.GetRejectionReason(child.path, entry.Kind); reason != "" {
			return fmt.Errorf("--git-init cannot commit %s: %s", text.QuoteName(child.path), reason)
		}
		if entry.Kind != model.Dir {
			child.blob = p.addBlob(dir.path, entry)
			p.files = append(p.files, child)
		} else if err := p.addChildren(child); err != nil {
			return err
		}
		if child.blob != nil || child.fileCount > 0 {
			dir.children = append(dir.children, child)
		}
	}
	dir.fileCount = len(p.files) - firstFileIndex
	return nil
}

func (p *planner) addBlob(dir string, entry *model.Entry) *blob {
	sum, size := entry.Sum, entry.Size
	if entry.Kind == model.Link {
		sum, size = content.HashBytes(p.algorithm, []byte(entry.Target())), int64(len(entry.Target()))
	}
	if p.blobsBySum[sum] == nil {
		p.blobsBySum[sum] = &blob{dir: dir, entry: entry, size: size}
		p.blobs = append(p.blobs, p.blobsBySum[sum])
	}
	return p.blobsBySum[sum]
}

// addTrees adds the tree objects of the directory n and its descendants to list. The blob ids must already be set.
func (n *node) addTrees(list *objectList) {
	var tree []byte
	for _, child := range n.children {
		id := &child.treeID
		if child.blob != nil {
			id = &child.blob.id
		} else {
			child.addTrees(list)
		}
		tree = append(fmt.Appendf(tree, "%o %s\x00", gitobject.GetMode(child.entry), child.entry.Name), id[:]...)
	}
	n.treeID = list.add(treeType, tree)
}

// object is a tree, a commit or a tag.
type object struct {
	kind objectType
	data []byte
}

// objectList collects distinct objects in insertion order.
type objectList struct {
	objects []object
	ids     map[gitobject.ID]bool
}

func (l *objectList) add(kind objectType, data []byte) gitobject.ID {
	id := gitobject.ComputeID(kind.String(), data)
	if l.ids == nil {
		l.ids = map[gitobject.ID]bool{}
	}
	if !l.ids[id] {
		l.ids[id], l.objects = true, append(l.objects, object{kind, data})
	}
	return id
}
