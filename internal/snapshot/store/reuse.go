package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// readerTimeout bounds the wait for a snapshot's readers before its permissions change. This process may be a reader.
const readerTimeout = 2 * time.Second

// existingSnapshot is the state of a snapshot's name in the store.
type existingSnapshot struct {
	isPresent, isIntact bool
	stat                sys.Stat
	warnings            rules.Findings
}

func (e existingSnapshot) isWorldReadable() bool { return e.stat.Mode&0o005 == 0o005 }

// Reuse is like Publish, but takes no tree. It reports false if the store has no intact snapshot with the manifest expected,
// or has a private snapshot that options would make world-readable.
func (s *Store) Reuse(ctx context.Context, expected *manifest.Manifest, options Options) (Published, bool, error) {
	p := &publisher{store: s, manifest: expected, digest: expected.Digest(), options: options}
	existing, err := p.inspectExistingSnapshot(ctx)
	if err == nil && (!existing.isIntact || options.WorldReadable && !existing.isWorldReadable()) {
		return Published{}, false, nil
	}
	if err == nil {
		err = p.reuseSnapshot(ctx, existing)
	}
	if errors.Is(err, errConcurrentChange) {
		return Published{}, false, nil
	} else if err != nil {
		return Published{}, false, err
	}
	return p.newResult(true), true, nil
}

// inspectExistingSnapshot verifies the snapshot that has p.digest's name. That can be slow, so the store is not locked.
// Only a difference counts as damage: a snapshot that could not be read is an error.
func (p *publisher) inspectExistingSnapshot(ctx context.Context) (existing existingSnapshot, err error) {
	store, name := p.store.Root, p.digest.Hex()
	existing.stat, err = store.FD.StatAt(name)
	if errors.Is(err, fs.ErrNotExist) {
		return existingSnapshot{}, nil
	} else if err != nil {
		return existing, store.WrapError("stat", name, err)
	}
	existing.isPresent = true
	if existing.stat.Type != sys.TypeDir {
		return existing, nil
	}
	root, err := store.OpenSubRoot(name)
	if err == nil {
		defer root.Close()
		existing.warnings, err = p.verifyTree(ctx, root)
	}
	switch {
	case errors.Is(err, fs.ErrPermission) && int(existing.stat.UID) != os.Geteuid():
		return existing, fmt.Errorf("the stored snapshot belongs to uid %d; that user must capture it with --world-readable: %w",
			existing.stat.UID, err)
	case errors.Is(err, compare.ErrDiffers), errors.Is(err, rules.ErrViolation), errors.Is(err, syscall.EACCES):
		return existing, nil // EACCES for the owner means that a mode differs.
	case errors.Is(err, model.ErrChanged), errors.Is(err, fs.ErrNotExist):
		return existing, errConcurrentChange
	}
	existing.isIntact = err == nil
	return existing, err
}

// verifyTree repeats a failed verification under the tree's lock, since a freeze or a repair may have been in progress.
func (p *publisher) verifyTree(ctx context.Context, root *disk.Root) (warnings rules.Findings, err error) {
	verify := func(*disk.Dir) error {
		warnings = nil
		_, err := (&snapshot.Snapshot{Root: root, Manifest: p.manifest, Hashes: &p.store.hashes}).Verify(ctx, true, &warnings)
		return err
	}
	if err = verify(nil); err != nil {
		err = root.WithLock(ctx, verify)
	}
	return warnings, err
}

// reuseSnapshot locks the intact snapshot until the store is closed, and ensures that its manifest exists.
func (p *publisher) reuseSnapshot(ctx context.Context, existing existingSnapshot) error {
	root, err := p.store.Root.OpenSubRoot(p.digest.Hex())
	if err != nil {
		return wrapConcurrentChange(err)
	}
	err = wrapConcurrentChange(root.LockShared(ctx))
	if err == nil && p.options.Durable {
		err = root.SyncTree(ctx)
	}
	if err == nil {
		err = p.lockIfUnchanged(ctx, existing, func(*disk.Dir) error { return p.writeManifest(ctx, existing.isWorldReadable()) })
	}
	if err != nil {
		root.Close()
		return err
	}
	p.findings = append(p.findings, existing.warnings...)
	p.store.keepSnapshotLocked(ctx, root)
	return nil
}

// makeWorldReadable changes the intact private snapshot in place, because a sandbox may have it mounted.
// A shared file is replaced with the copy in pending, since a chmod would change other snapshots too.
// The root's mode changes last, so that a later capture finishes after a kill.
func (p *publisher) makeWorldReadable(ctx context.Context, pending *PendingTree) error {
	root, err := p.store.Root.OpenSubRoot(p.digest.Hex())
	if err != nil {
		return wrapConcurrentChange(err)
	}
	defer root.Close()
	waitCtx, cancel := context.WithTimeout(ctx, readerTimeout)
	defer cancel()
	_ = root.LockExclusive(waitCtx) // Without the lock, a reader that observes a directory's temporary write bit fails.
	if err := root.Lock(ctx); err != nil {
		return err
	}
	return wrapConcurrentChange(root.Visit(ctx, p.manifest.Root, disk.Pass{
		IgnoreStamps: true, ChildrenFirst: true,
		Enter: func(_ *pool.Worker, d *disk.Dir) error {
			for _, entry := range d.Entry.Children() {
				if entry.Kind != model.File {
					continue
				}
				if err := makeFileWorldReadable(d, entry, pending); err != nil {
					return err
				}
			}
			return copier.SetModeAndOwner(d, snapshot.GetFrozenMode(d.Entry, true), nil)
		},
	}))
}

func makeFileWorldReadable(d *disk.Dir, entry *model.Entry, pending *PendingTree) error {
	file, err := d.Open(entry.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	stat, err := file.FD.Stat() // file.Stat has no link count.
	switch mode := snapshot.GetFrozenMode(entry, true); {
	case err != nil || stat.Mode == mode:
		return file.WrapError("stat", err)
	case stat.Links == 1:
		return file.WrapError("chmod", file.Chmod(mode))
	}
	path := relpath.Join(d.Path, entry.Name)
	return pending.replaceWithLink(d.Root, path, path)
}
