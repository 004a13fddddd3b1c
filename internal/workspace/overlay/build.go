package overlay

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// mtimeFunc returns the mtime of the entry at path.
type mtimeFunc = func(path string, entry *model.Entry) time.Time

// builder creates the missing lower layers of a stack.
type builder struct {
	*Layers
	stack *snapshot.Stack
	// mtimes provides the workspace's mtimes, and getCachedMtime returns the mtimes in the cached layers.
	mtimes         *snapshot.Mtimes
	getCachedMtime mtimeFunc
	// cachedCount is the number of snapshots, from the bottom, that have a cached layer.
	cachedCount int
	hasBuilt    bool
	// pendingRepository is set if this process wrote pendingRepositoryDir.
	pendingRepository *gitinit.Repository
}

func (l *Layers) newBuilder(ctx context.Context, stack *snapshot.Stack, mtimes *snapshot.Mtimes) (*builder, error) {
	isNamed := func(digest manifest.Digest, name string) bool { return digest.Hex() == name }
	if !slices.EqualFunc(stack.Digests(), l.Chain.Names(), isNamed) {
		return nil, fmt.Errorf("the task files of the stack %w", model.ErrChanged)
	}
	l.digests, l.rootMode, l.rootMtime = stack.Digests(), stack.GetMode(stack.Tree, 0), mtimes.GetMtime("", stack.Tree)
	b := &builder{Layers: l, stack: stack, mtimes: mtimes, cachedCount: len(l.slots)}
	// A cached layer has the mtimes that are independent of higher layers: the recorded mtimes, or else the fixed mtimes.
	recorded := mtimes
	if l.Mtime == snapshot.MtimeNow {
		var err error
		if recorded, err = stack.PlanMtimes(ctx, snapshot.MtimeAuto); err != nil {
			return nil, err
		}
	}
	b.getCachedMtime = func(path string, entry *model.Entry) time.Time {
		if stack.Layers[entry.Layer].Layout.Task.PreservesMtimes() {
			return recorded.GetMtime(path, entry)
		}
		return stack.GetFixedMtime(path, entry)
	}
	if l.hasPrivateLayer {
		b.cachedCount = 0
		for cursor := range stack.Tree.All() {
			index := int(cursor.Layer)
			if index >= b.cachedCount && index < len(l.slots) && !cursor.IsDir() && b.hasCachedMtime(cursor.Path(), cursor.Entry) {
				b.cachedCount = index + 1
			}
		}
	}
	return b, nil
}

func (b *builder) hasCachedMtime(path string, entry *model.Entry) bool {
	return b.mtimes.GetMtime(path, entry).Equal(b.getCachedMtime(path, entry))
}

func (b *builder) newCopier(ctx context.Context, getMtime mtimeFunc) *copier.Copier {
	return &copier.Copier{
		Job: content.NewJob(ctx, b.stack.Algorithm()), From: b.stack.Files(), Mode: b.stack.GetMode, Owner: b.Owner,
		Mtime: getMtime, Atime: b.Atime,
		CreateSpecial: func(d *disk.Dir, entry *model.Entry) error {
			return d.WrapError("create the whiteout", entry.Name, d.FD.MakeWhiteout(entry.Name))
		},
	}
}

// buildCachedLayers fills b.cached.
func (b *builder) buildCachedLayers(ctx context.Context) error {
	b.Close()
	for index, slot := range b.slots[:b.cachedCount] {
		err := b.addLayer(ctx, slot, func(tree *disk.Root) (layerContent, error) { return b.copySnapshot(ctx, index, tree) })
		if err != nil {
			return err
		}
	}
	if !b.hasPrivateLayer {
		if err := os.WriteFile(b.cached[len(b.cached)-1].Abs(b.formatLinksMarker()), nil, 0o600); err != nil {
			return err
		}
	}
	if b.GitInit && !b.hasPrivateLayer {
		if err := b.addRepositoryLayer(ctx); err != nil {
			return err
		}
	}
	if b.hasBuilt {
		evictLayers(ctx, b.cached)
	}
	return nil
}

func (b *builder) addLayer(ctx context.Context, slot cacheSlot, fillTree func(*disk.Root) (layerContent, error)) error {
	layer, err := slot.findOrBuild(ctx, func(tree *disk.Root) (layerContent, error) {
		b.hasBuilt = true
		return fillTree(tree)
	})
	if err == nil {
		b.cached = append(b.cached, layer)
	}
	return err
}

func (b *builder) describeLayer(index int, tree *model.Entry) layerContent {
	prefix := b.stack.GetPrefix(index + 1)
	return layerContent{
		index: layerIndex{
			Layers: prefix.Digests(), Epoch: b.epochs[index],
			RootMode: b.stack.GetMode(prefix.Tree, 0), RootMtime: b.getCachedMtime("", prefix.Tree).UnixNano(),
		},
		manifest: &manifest.Manifest{Algorithm: b.stack.Algorithm(), Root: tree},
	}
}

// getMergedBelow returns the tree of the first layerCount layers, or nil for none.
func (b *builder) getMergedBelow(layerCount int) *model.Entry {
	if layerCount == 0 {
		return nil
	}
	return b.stack.Layers[layerCount-1].Merged
}

func (b *builder) copySnapshot(ctx context.Context, index int, tree *disk.Root) (layerContent, error) {
	layer := b.stack.Layers[index]
	if err := layer.Check(ctx, sys.Stat{}); err != nil {
		return layerContent{}, err
	}
	entries := subtractTree("", b.getMergedBelow(index), layer.Merged, nil)
	built := b.describeLayer(index, entries)
	built.index.HasDependencies = slices.ContainsFunc(b.stack.GetPrefix(index+1).BuildEnvironment(ctx).DependencyPaths,
		func(path string) bool { return entries.Lookup(path) != nil })
	if b.GitInit && !b.hasPrivateLayer && index == b.cachedCount-1 {
		return built, b.copyWithPendingRepository(ctx, entries, tree)
	}
	return built, b.newCopier(ctx, b.getCachedMtime).Copy(ctx, entries, tree)
}

// fillPrivateLayer copies into lower each entry that is missing from the cached layers, or has another mtime there.
func (b *builder) fillPrivateLayer(ctx context.Context, lower *disk.Root) error {
	for _, layer := range b.stack.Layers[b.cachedCount:] {
		if err := layer.Check(ctx, sys.Stat{}); err != nil {
			return err
		}
	}
	entries := subtractTree("", b.getMergedBelow(b.cachedCount), b.stack.Tree, b.hasCachedMtime)
	copying := b.newCopier(ctx, b.mtimes.GetMtime)
	if !b.GitInit {
		return copying.Copy(ctx, entries, lower)
	}
	repository, err := gitinit.CreateWithCopy(ctx, b.stack, copying, lower, entries, lower)
	if err != nil {
		return err
	}
	return b.writeIndex(ctx, repository, lower, entries)
}
