package overlay

import (
	"context"
	"path/filepath"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
)

// pendingRepositoryDir is a directory in the topmost cached layer. It contains the repository that
// was written together with that layer's files, until the repository has moved to its own layer.
const pendingRepositoryDir = "repository"

// copyWithPendingRepository copies entries into tree, and writes the repository in a sibling directory, reading each file once.
func (b *builder) copyWithPendingRepository(ctx context.Context, entries *model.Entry, tree *disk.Root) error {
	layerDir, err := disk.Open(filepath.Dir(tree.Path), tree.Jobs)
	if err != nil {
		return err
	}
	defer layerDir.Close()
	pending, err := createSubRoot(layerDir, pendingRepositoryDir)
	if err != nil {
		return err
	}
	defer pending.Close()
	b.pendingRepository, err = gitinit.CreateWithCopy(ctx, b.stack, b.newCopier(ctx, b.getCachedMtime), pending, entries, tree)
	return err
}

// addRepositoryLayer appends the layer of the repository to b.cached.
func (b *builder) addRepositoryLayer(ctx context.Context) error {
	top := b.cached[len(b.cached)-1]
	if b.pendingRepository != nil {
		// If this fails, the directory uses disk space until the layer is evicted.
		defer func() { _ = top.Dir().RemoveAll(context.WithoutCancel(ctx), pendingRepositoryDir) }()
	}
	return b.addLayer(ctx, b.getRepositorySlot(), func(tree *disk.Root) (layerContent, error) {
		var err error
		repository := b.pendingRepository
		if repository == nil || top.FD.Rename(pendingRepositoryDir+"/"+gitinit.DirName, tree.FD, gitinit.DirName) != nil {
			if repository, err = gitinit.Create(ctx, b.stack, b.newCopier(ctx, b.getCachedMtime), tree); err != nil {
				return layerContent{}, err
			}
		}
		if err := b.writeIndex(ctx, repository, tree, &model.Entry{Kind: model.Dir}); err != nil {
			return layerContent{}, err
		}
		// A pack contains its own checksum, so the manifest omits it and it is not hashed again.
		listed, err := scan.Run(ctx, disk.Source{Root: tree},
			scan.Job{Skip: gitinit.IsPack, Hash: b.stack.Algorithm(), Jobs: tree.Jobs}, new(rules.Findings))
		built := b.describeLayer(len(b.slots)-1, listed)
		built.index.Size, built.index.HasPacks = gitinit.SumPackSizes(tree), true
		return built, err
	})
}

// writeIndex writes parent's git index with the stat data that the mount will show, which are those of the lower files.
// parent is the topmost lower layer, and contains privateEntries.
func (b *builder) writeIndex(ctx context.Context, repository *gitinit.Repository, parent *disk.Root, privateEntries *model.Entry) error {
	isPrivate := map[*model.Entry]bool{}
	for cursor := range privateEntries.All() {
		isPrivate[cursor.Entry] = true
	}
	for index, layer := range b.cached {
		tree, err := layer.OpenSubRoot(treeDir)
		if err != nil {
			return err
		}
		err = repository.ReadStats(ctx, tree, func(entry *model.Entry) bool { return int(entry.Layer) == index && !isPrivate[entry] })
		if tree.Close(); err != nil {
			return err
		}
	}
	if err := repository.ReadStats(ctx, parent, func(entry *model.Entry) bool { return isPrivate[entry] }); err != nil {
		return err
	}
	return repository.OverwriteIndex(parent)
}
