package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// Chain contains the snapshots of a stack, bottom first, opened and locked but not verified.
// The cost of opening it is independent of snapshot size. The caller must have verified these digests before.
type Chain struct {
	Roots []*disk.Root
	Tasks Tasks
	// ArgumentCount is the number of paths that added a layer.
	ArgumentCount int
}

var errNeedsManifests = errors.New("the stack cannot be opened without reading its manifests")

// OpenChain finds the same layers as OpenStack, but reads only their names and task files.
// It returns nil after any error, or if a snapshot is not in a store; OpenStack then reports the cause.
func OpenChain(ctx context.Context, paths []string, jobs int) *Chain {
	chain := new(Chain)
	for _, path := range paths {
		if err := chain.addArgument(ctx, path, jobs); err != nil {
			chain.Close()
			return nil
		}
	}
	return chain
}

func (c *Chain) addArgument(ctx context.Context, path string, jobs int) error {
	path, err := disk.ResolvePath(path)
	if err != nil {
		return err
	}
	applied, first := c.Names(), ParseDirName(path)
	if index := slices.Index(applied, first.Hex()); first.IsZero() || index >= 0 && index < len(applied)-1 {
		return errNeedsManifests
	} else if index < 0 {
		c.ArgumentCount++
	}
	store := Store{Path: filepath.Dir(path), Jobs: jobs}
	return store.WalkChain(first, func(path string, digest manifest.Digest) (base manifest.Digest, err error) {
		if slices.Contains(applied, digest.Hex()) {
			return base, nil
		}
		root, err := disk.Open(path, jobs)
		if err != nil {
			return base, err
		}
		task, err := ReadUnverifiedTaskFile(ctx, root)
		c.Roots, c.Tasks = slices.Insert(c.Roots, len(applied), root), slices.Insert(c.Tasks, len(applied), task)
		if err != nil || !root.IsFrozen() {
			return base, errNeedsManifests
		}
		return task.Base, root.LockShared(ctx)
	})
}

// Names returns the snapshots' directory names, which are their digests in hex. c may be nil.
func (c *Chain) Names() (names []string) {
	if c == nil {
		return nil
	}
	for _, root := range c.Roots {
		names = append(names, filepath.Base(root.Path))
	}
	return names
}

// Close releases the snapshots. c may be nil.
func (c *Chain) Close() {
	if c == nil {
		return
	}
	for _, root := range c.Roots {
		root.Close()
	}
}

// ReadUnverifiedTaskFile reads a snapshot's task file without checking it against the manifest.
func ReadUnverifiedTaskFile(ctx context.Context, root *disk.Root) (taskfile.File, error) {
	entry, err := root.Dir().LoadEntry(taskfile.Name)
	if entry == nil {
		return taskfile.File{}, err
	}
	stored := (&model.Entry{Kind: model.Dir}).WithChildren([]*model.Entry{entry})
	return taskfile.Read(ctx, disk.Source{Root: root}, stored, manifest.BLAKE3, new(rules.Findings))
}

// VerifyBases verifies each base of s in full. A tree whose task file is invalid has no base.
func (s *Snapshot) VerifyBases(ctx context.Context, findings *rules.Findings) error {
	task, err := taskfile.Read(ctx, disk.Source{Root: s.Root}, s.Manifest.Root, s.Manifest.Algorithm,
		new(rules.Findings))
	if _, isReadError := errors.AsType[*fs.PathError](err); isReadError || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	if task.Base.IsZero() {
		return nil
	}
	bases, err := GetStore(s.Root).OpenStack(ctx, task.Base, findings)
	if err != nil {
		return err
	}
	defer bases.Close()
	return bases.ForEachLayer(func(base *Layer) error { return base.VerifyIntegrity(ctx, true, findings) })
}

// LoadWithTask is like Load, but also reads the task file and checks it against the manifest.
func LoadWithTask(ctx context.Context, root *disk.Root, findings *rules.Findings) (*Snapshot, taskfile.File, error) {
	snap, err := Load(ctx, root, Pin{}, findings)
	if err != nil {
		return nil, taskfile.File{}, err
	}
	task, err := taskfile.Read(ctx, disk.Source{Root: root}, snap.Manifest.Root, snap.Manifest.Algorithm, findings)
	return snap, task, snap.WrapCorruptionError(ctx, err, findings)
}
