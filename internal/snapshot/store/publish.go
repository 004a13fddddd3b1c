package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// maxPublishAttempts bounds the retries while other processes publish and remove the same snapshot.
const maxPublishAttempts = 100

var errConcurrentChange = errors.New("another process changed the snapshot concurrently")

// Published describes a snapshot in the store. No prune deletes it until the Store is closed.
type Published struct {
	Path   string
	Digest manifest.Digest
	// Reused is set if the store already had the snapshot.
	Reused bool
	// Findings contains the warnings about damage that was found or repaired.
	Findings rules.Findings
}

// publisher is the state of one Publish or Reuse.
type publisher struct {
	store    *Store
	manifest *manifest.Manifest
	digest   manifest.Digest
	options  Options
	findings rules.Findings
}

func (p *publisher) newResult(reused bool) Published {
	return Published{Path: p.store.GetSnapshotPath(p.digest), Digest: p.digest, Reused: reused, Findings: p.findings}
}

// Publish renames the tree to its digest. If the store already has that snapshot intact, Publish discards the tree instead.
// It first repairs the damaged objects whose content the tree has.
func (p *PendingTree) Publish(ctx context.Context) (Published, error) {
	defer p.Discard(ctx)
	publisher := &publisher{store: p.store, manifest: p.Manifest, digest: p.Digest(), options: p.options}
	err := p.repairObjects(ctx, &publisher.findings)
	if err == nil && os.Geteuid() == 0 {
		err = p.repairOtherUsersObjects(ctx, &publisher.findings)
	}
	if err != nil {
		return Published{Findings: publisher.findings}, err
	}
	for range maxPublishAttempts {
		var reused bool
		if reused, err = publisher.tryPublish(ctx, p); err == nil {
			return publisher.newResult(reused), nil
		} else if !errors.Is(err, errConcurrentChange) {
			return Published{Findings: publisher.findings}, err
		}
	}
	return Published{Findings: publisher.findings},
		p.store.Root.WrapError("publish", p.digest.Hex(), fmt.Errorf("%w: %w", model.ErrChanged, err))
}

func (p *publisher) tryPublish(ctx context.Context, pending *PendingTree) (reused bool, err error) {
	existing, err := p.inspectExistingSnapshot(ctx)
	if err == nil && existing.isIntact && p.options.WorldReadable && !existing.isWorldReadable() {
		if err = p.makeWorldReadable(ctx, pending); err == nil {
			existing, err = p.inspectExistingSnapshot(ctx)
		}
	}
	if err != nil {
		return false, err
	} else if existing.isIntact {
		return true, p.reuseSnapshot(ctx, existing)
	}
	if err := pending.freezeDirs(ctx); err != nil {
		return false, err
	}
	if p.options.Durable {
		if err := pending.Dir.SyncTree(ctx); err != nil {
			return false, err
		}
	}
	err = p.lockIfUnchanged(ctx, existing, func(store *disk.Dir) error { return p.renamePendingTree(ctx, store, pending.Dir, existing) })
	if filepath.Base(pending.Dir.Path) == p.digest.Hex() {
		p.store.untrackTempDir(pending.Dir)
		p.store.keepSnapshotLocked(ctx, pending.Dir)
		p.store.unpublishedCount.Add(-1)
	}
	return false, err
}

// freezeDirs makes the directories read-only, and checks that each lists exactly the names that were created in it.
func (p *PendingTree) freezeDirs(ctx context.Context) error {
	if err := p.Dir.LockShared(ctx); err != nil {
		return err
	}
	return p.Dir.Visit(ctx, p.Manifest.Root,
		disk.Pass{IgnoreStamps: true, ChildrenFirst: true, Enter: func(w *pool.Worker, d *disk.Dir) error {
			if err := d.CheckListing(w, nil); errors.Is(err, model.ErrChanged) {
				return fmt.Errorf("the store's filesystem changed or merged file names in %s; "+
					"it may ignore case, so use another filesystem",
					text.QuoteName(path.Clean(d.Path)))
			} else if err != nil {
				return err
			}
			return copier.SetModeAndOwner(d, snapshot.GetFrozenMode(d.Entry, p.options.WorldReadable), nil)
		}})
}

// lockIfUnchanged calls change under the store's lock, if the snapshot's name is still in the state existing.
func (p *publisher) lockIfUnchanged(ctx context.Context, existing existingSnapshot, change func(store *disk.Dir) error) error {
	err := p.store.Root.WithLock(ctx, func(store *disk.Dir) error {
		stat, err := store.FD.StatAt(p.digest.Hex())
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return store.WrapError("stat", p.digest.Hex(), err)
		case (err == nil) != existing.isPresent, !stat.IsSameInode(existing.stat),
			stat.Ctime != existing.stat.Ctime, stat.Mode != existing.stat.Mode:
			return errConcurrentChange
		}
		return change(store)
	})
	if err == nil && p.options.Durable {
		err = disk.SyncDirs(p.store.Root, p.store.createdDirs)
	}
	return err
}

// renamePendingTree writes the manifest first, so that no snapshot exists without a manifest. store must be locked.
func (p *publisher) renamePendingTree(ctx context.Context, store *disk.Dir, pending *disk.Root, existing existingSnapshot) error {
	name, tempName := p.digest.Hex(), filepath.Base(pending.Path)
	if !strings.HasSuffix(tempName, name) {
		// If this process is killed before the last rename, the suffix identifies the orphaned manifest.
		if err := store.RenameFrozen(tempName, tempName+"@"+name); err != nil {
			return store.WrapError("rename", tempName, err)
		}
		tempName += "@" + name
		pending.Path = p.store.Root.Abs(tempName)
	}
	err := p.writeManifest(ctx, p.options.WorldReadable)
	if err == nil {
		err = p.store.writeBaseLink(ctx, name, pending)
	}
	if err == nil && existing.isPresent {
		err = backUpSnapshot(ctx, store, name, &p.findings)
	}
	if err == nil {
		err = store.WrapError("publish", name, store.RenameFrozen(tempName, name))
	}
	switch {
	case err == nil:
		pending.Path = p.store.Root.Abs(name)
	case errors.Is(err, fs.ErrExist): // A process in another lock scope published it first.
		return errConcurrentChange
	default:
		_ = removeOrphanManifest(store, name)
	}
	return err
}

// writeManifest skips an existing correct manifest, unless the snapshot is durable: a new mtime restarts its grace period.
func (p *publisher) writeManifest(ctx context.Context, worldReadable bool) error {
	path, mode := snapshot.GetManifestPath(p.store.GetSnapshotPath(p.digest)), snapshot.GetManifestMode(worldReadable)
	if stat, err := sys.WorkingDir.StatAt(path); err == nil && stat.Type == sys.TypeFile && stat.Mode == mode && !p.options.Durable {
		if _, actual, err := manifest.Load(ctx, path); err == nil && actual == p.digest {
			return nil
		}
	}
	file, err := disk.CreateNamedPendingFile(ctx, path, p.store.newTempName(pendingFilePrefix), mode)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := file.Chmod(fs.FileMode(mode)); err != nil { // Override the umask.
		return err
	}
	if _, err := p.manifest.Write(file); err != nil {
		return err
	}
	if p.options.Durable {
		return file.Publish()
	}
	return file.PublishUnsynced() // snapshot.Load rebuilds a manifest that does not match the snapshot's name.
}

// wrapConcurrentChange converts err to errConcurrentChange if the snapshot was concurrently renamed or deleted.
func wrapConcurrentChange(err error) error {
	if errors.Is(err, model.ErrChanged) || errors.Is(err, fs.ErrNotExist) {
		return errConcurrentChange
	}
	return err
}
