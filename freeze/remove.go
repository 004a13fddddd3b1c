package freeze

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/store"
)

// RemoveOptions are the settings of Remove. The zero value uses DIR.manifest.
type RemoveOptions struct {
	// ManifestPath is the manifest's path, if that is not DIR.manifest.
	ManifestPath string
	// Force deletes edited and added files too, and accepts a thawed tree whose manifest is DIR.manifest.
	// It never deletes a workspace, or a snapshot that is in use.
	Force bool
	// Jobs is the number of workers; 0 selects a default.
	Jobs int
}

// Remove deletes a snapshot, then its manifest. Before any change it refuses a tree that has no
// valid manifest, whose root is writable, or that has an added path or an edited file.
// In a store it refuses a base of another snapshot and a snapshot that a workspace has mounted,
// and it frees the files that no other snapshot shares.
// The tree is first renamed to a temporary name, so a second call resumes the removal of a killed process.
func Remove(ctx context.Context, dir string, options RemoveOptions) (result Result, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer snapshot.FinalizeFindings(findings, &result.Changes, &err)
	if err := disk.CheckChangeable(dir); err != nil {
		return result, err
	}
	path, err := disk.ResolvePath(dir)
	if err != nil {
		return result, err
	}
	parent, err := disk.Open(filepath.Dir(path), options.Jobs)
	if err != nil {
		return result, err
	}
	defer parent.Close()
	r := &remover{
		parent: parent, name: filepath.Base(path), tempName: disk.FormatTempName(filepath.Base(path), "removing"),
		manifestPath: cmp.Or(options.ManifestPath, snapshot.GetManifestPath(path)),
		force:        options.Force, result: &result, findings: findings,
	}
	if !snapshot.ParseDirName(path).IsZero() {
		if r.store, err = store.Open(parent.Path, options.Jobs); err != nil {
			return result, err
		}
		defer r.store.Close(ctx)
	}
	if err = r.startOrResumeRemoval(ctx, dir); err == nil && r.store != nil {
		err = r.store.FreeObjects(ctx)
	}
	return result, err
}

type remover struct {
	parent         *disk.Root
	name, tempName string
	manifestPath   string
	force          bool
	// store is nil unless the tree is named by a digest.
	store    *store.Store
	result   *Result
	findings *rules.Findings
}

func (r *remover) startOrResumeRemoval(ctx context.Context, dir string) error {
	root, err := disk.Open(dir, r.parent.Jobs)
	if errors.Is(err, fs.ErrNotExist) {
		if leftover, tempErr := disk.Open(r.parent.Abs(r.tempName), r.parent.Jobs); tempErr == nil {
			defer leftover.Close()
			return r.resumeRemoval(ctx, leftover)
		} else if !errors.Is(tempErr, fs.ErrNotExist) {
			return tempErr
		}
	}
	if err != nil {
		return err
	}
	defer root.Close()
	return r.removeTree(ctx, root)
}

func (r *remover) removeTree(ctx context.Context, root *disk.Root) error {
	if err := root.LockExclusive(ctx); err != nil {
		return err
	}
	if err := root.Lock(ctx); err != nil {
		return err
	}
	actual, err := r.checkTree(ctx, root)
	if err != nil {
		return err
	}
	if r.store != nil {
		if err := r.store.PrepareRemoval(ctx, r.result.Digest, r.findings); err != nil {
			return err
		}
	}
	if r.hasInPlaceMarker(root) {
		return r.removeInPlace(ctx, root, actual)
	}
	if err := r.renameToTemp(ctx, root); errors.Is(err, syscall.EXDEV) || errors.Is(err, syscall.EACCES) {
		return r.removeInPlace(ctx, root, actual)
	} else if err != nil {
		return err
	}
	root.Path = r.parent.Abs(r.tempName)
	return r.deleteRenamedTree(ctx, root, actual)
}

// getMarkerPath returns the path, relative to the parent, whose existence indicates that the removal of this inode has begun.
func (r *remover) getMarkerPath(root *disk.Root) string {
	return relpath.Join(r.tempName, fmt.Sprint("in-place-", root.Stat.Inode))
}

func (r *remover) hasInPlaceMarker(root *disk.Root) bool {
	_, err := r.parent.StatPath(r.getMarkerPath(root))
	return err == nil
}

// removeInPlace deletes root without renaming it: overlayfs cannot rename a directory of a lower layer, and macOS cannot
// rename a frozen directory. root is made writable first, so a partly deleted tree is not treated as frozen, and the marker
// lets a second call resume.
func (r *remover) removeInPlace(ctx context.Context, root *disk.Root, actual *model.Entry) error {
	if err := os.MkdirAll(r.parent.Abs(r.getMarkerPath(root)), 0o700); err != nil {
		return err
	}
	if err := root.Dir().MakeWritable(); err != nil {
		return err
	}
	if err := root.DeleteListedEntries(ctx, actual); err != nil {
		return err
	}
	if err := r.parent.FD.Rmdir(r.name); err != nil {
		return root.WrapError("delete", "", err)
	}
	leftover, err := r.parent.OpenSubRoot(r.tempName)
	if err != nil {
		return err
	}
	defer leftover.Close()
	return r.resumeRemoval(ctx, leftover)
}

// checkTree lists root, and checks that it is the snapshot that the manifest describes.
func (r *remover) checkTree(ctx context.Context, root *disk.Root) (*model.Entry, error) {
	expected, digest, err := manifest.Load(ctx, r.manifestPath)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("remove %s: the tree has no manifest, so it is not a snapshot; specify a manifest with --manifest (%w)",
			root.Path, err)
	}
	if err != nil {
		return nil, err
	}
	const hint = "the manifest does not match the name of this stored snapshot; specify the matching manifest with --manifest"
	if err := r.findings.RequirePin(snapshot.ParseDirName(root.Path), digest, "", hint); err != nil {
		return nil, err
	}
	r.result.Digest = digest
	if r.shouldRemoveManifest(ctx) {
		if err := disk.CheckWritable(r.manifestPath); err != nil {
			return nil, err
		}
	}
	actual, err := r.listTree(ctx, root)
	if actual == nil {
		return nil, err
	}
	if err := cmp.Or(err, r.findings.Err()); err != nil {
		return nil, err
	}
	if r.force && snapshot.IsWorkspace(root.Path) {
		return nil, r.findings.AddViolation(rules.SnapshotInUse, "", "is a workspace, not a snapshot", "delete it with unstage")
	}
	if !r.force {
		if r.result.Changes, err = snapshot.FindEdits(ctx, root, expected, nil); err != nil {
			return nil, err
		}
	}
	// A manifest at a non-default path does not prove that a writable tree was a snapshot.
	mayBeThawed := r.force && r.manifestPath == snapshot.GetManifestPath(root.Path) || r.hasInPlaceMarker(root)
	if !root.IsFrozen() && !mayBeThawed {
		r.result.Changes = slices.Insert(r.result.Changes, 0, compare.Change{Kind: compare.Thawed, Path: "."})
	}
	return actual, r.result.Changes.Err()
}

// listTree scans the tree, and reports the entries that would make the deletion fail, before anything is deleted.
func (r *remover) listTree(ctx context.Context, root *disk.Root) (*model.Entry, error) {
	// Unlinking does not affect a file's other hard links, so only a mount point could extend the deletion outside the tree.
	checker, err := rules.Compile(rules.Policy{Rules: map[rules.Rule]rules.Severity{rules.HardlinkEscapes: rules.Off}},
		rules.ForThaw)
	if err != nil {
		return nil, err
	}
	return scan.Run(ctx, disk.Source{Root: root, Listed: func(d *disk.Dir) error {
		if os.Geteuid() != 0 && os.Geteuid() != int(d.Stat.UID) {
			return d.WrapError("delete", "", syscall.EPERM)
		}
		return nil
	}}, scan.Job{Checker: checker}, r.findings)
}

func (r *remover) renameToTemp(ctx context.Context, root *disk.Root) error {
	// A killed removal of an earlier snapshot with this name may have left its temporary directory.
	if err := r.parent.Dir().RemoveStaleTemp(ctx, r.tempName, true); err != nil {
		return err
	}
	return r.parent.WithLock(ctx, func(d *disk.Dir) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := root.CheckNotMoved(); err != nil {
			return err
		}
		err := d.FD.RenameNew(r.name, d.FD, r.tempName)
		if errors.Is(err, syscall.EPERM) {
			if wasCleared, _ := root.FD.SetImmutable(false); wasCleared {
				err = d.FD.RenameNew(r.name, d.FD, r.tempName)
				if err != nil {
					_, _ = root.FD.SetImmutable(true)
				}
			}
		}
		return d.WrapError("rename", r.name, err)
	})
}

// resumeRemoval finishes a removal that had already passed its checks and renamed the tree.
func (r *remover) resumeRemoval(ctx context.Context, leftover *disk.Root) error {
	if err := leftover.Lock(ctx); err != nil {
		return err
	}
	if err := leftover.CheckNotMoved(); errors.Is(err, model.ErrChanged) {
		return nil // The process that had the lock has finished the removal.
	} else if err != nil {
		return err
	}
	actual, err := r.listTree(ctx, leftover)
	if err != nil {
		return err
	}
	if err := r.findings.Err(); err != nil {
		return err
	}
	return r.deleteRenamedTree(ctx, leftover, actual)
}

// deleteRenamedTree deletes the renamed root last, because its existence lets a second call resume.
func (r *remover) deleteRenamedTree(ctx context.Context, renamed *disk.Root, actual *model.Entry) error {
	if err := renamed.DeleteListedEntries(ctx, actual); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	return r.parent.WithLock(ctx, func(d *disk.Dir) error {
		// A concurrent capture may have republished the snapshot; the manifest then belongs to the new copy.
		_, err := d.FD.StatAt(r.name)
		if errors.Is(err, fs.ErrNotExist) {
			err = r.removeManifest(ctx)
		}
		if err != nil {
			return fmt.Errorf("the tree was deleted, but deleting its manifest %s failed: %w", r.manifestPath, err)
		}
		return d.WrapError("delete", r.tempName, d.FD.Rmdir(r.tempName))
	})
}
