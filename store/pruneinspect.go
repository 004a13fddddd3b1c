package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/tree"
)

var errNoValidManifest = errors.New("no manifest has the snapshot's original digest")

// snapshotInfo contains the metadata of a store entry that is named by a digest.
type snapshotInfo struct {
	// isSnapshot is false for an entry that has a digest as its name but is not a snapshot. Prune never deletes it.
	isSnapshot     bool
	isChangesLayer bool
	base           tree.Digest
	// baseErr is set if the task file could not be read and checked against the manifest. Then base is unverified.
	baseErr error
}

// inspectSnapshot reads the manifest and the task file of the store entry name, and caches the result.
func (p *pruner) inspectSnapshot(ctx context.Context, name string) *snapshotInfo {
	if info := p.snapshots[name]; info != nil {
		return info
	}
	location := snapshot.ClassifyPath(ctx, p.store.Root.Abs(name))
	if location.Kind != snapshot.KindStored {
		return &snapshotInfo{}
	}
	info := new(snapshotInfo)
	root, err := p.store.Root.OpenSubRoot(name)
	if err == nil {
		defer root.Close()
		_, task, loadErr := snapshot.LoadWithTask(ctx, root, new(rules.Findings))
		info.base, info.isChangesLayer, err = task.Base, task.Changes != "", loadErr
		if err != nil {
			task, _ = snapshot.ReadUnverifiedTaskFile(ctx, root)
			info.base = task.Base
		}
	}
	if err != nil && (errors.Is(err, fs.ErrNotExist) && root == nil || root != nil && root.CheckNotMoved() != nil) {
		return &snapshotInfo{} // Another process has deleted the entry.
	}
	// A power failure can leave the manifest empty. Without a manifest file, the directory's digest must equal its name.
	info.isSnapshot = err == nil || p.hasEntry(snapshot.GetManifestPath(name))
	if errors.Is(err, fs.ErrPermission) {
		if base, found := p.store.ReadBaseLink(name); found {
			info.base, err = base, nil
		}
	} else if errors.Is(err, rules.ErrViolation) {
		err = errNoValidManifest
	}
	if info.isSnapshot {
		info.baseErr = err
	}
	p.snapshots[name] = info
	return info
}

// isInGracePeriod reports whether name is a changes layer whose manifest was written less than p.Grace ago.
func (p *pruner) isInGracePeriod(ctx context.Context, name string) bool {
	if *p.Grace == 0 {
		return false
	}
	stat, err := p.store.Root.FD.StatAt(snapshot.GetManifestPath(name))
	if err != nil {
		stat, _ = p.store.Root.FD.StatAt(name)
	}
	if time.Since(time.Unix(0, stat.Mtime)) >= *p.Grace {
		return false
	}
	return p.inspectSnapshot(ctx, name).isChangesLayer
}

// checkOwner reports whether this user can delete the entry name, and otherwise adds a warning.
func (p *pruner) checkOwner(name string) bool {
	canDelete := p.store.CanDelete(name)
	if !canDelete && p.hasEntry(name) {
		p.findings.Add(rules.Unreadable, rules.Warn, name, "is retained, because it belongs to another user", "prune as that user")
	}
	return canDelete
}

// checkDeletable reports whether the tree name, which was the snapshot snapshotName, may be deleted, and otherwise
// adds a warning. If snapshotName is "", the manifest is unknown.
func (p *pruner) checkDeletable(ctx context.Context, name, snapshotName string) bool {
	if !p.checkOwner(name) {
		return false
	} else if p.Force {
		return true
	}
	edits, err := p.findEdits(ctx, name, snapshotName)
	const hint = "copy what you need, then delete it with --force"
	switch {
	case !p.hasEntry(name):
	case err != nil:
		p.findings.Add(rules.SnapshotEdited, rules.Warn, name,
			"is retained, because it could not be checked for edited files: "+text.Sanitize(err.Error()), hint)
	case len(edits) > 0:
		p.findings.Add(rules.SnapshotEdited, rules.Warn, name,
			"is retained, because it has "+text.FormatCount(len(edits), "edited or added path", "edited or added paths")+
				", such as "+text.QuoteName(edits[0].Path), hint)
	default:
		return true
	}
	return false
}

// findEdits calls snapshot.FindEdits on the store entry name. It fails unless a manifest, or the tree, has the digest
// snapshotName.
func (p *pruner) findEdits(ctx context.Context, name, snapshotName string) (tree.Changes, error) {
	if snapshotName == "" {
		return nil, errNoValidManifest
	}
	root, err := p.store.Root.OpenSubRoot(name)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	pin := snapshot.Pin{Digest: snapshot.ParseDirName(snapshotName)}
	if name != snapshotName {
		pin.ManifestPath = snapshot.GetManifestPath(p.store.Root.Abs(snapshotName))
	}
	loaded, err := snapshot.Load(ctx, root, pin, new(rules.Findings))
	if errors.Is(err, rules.ErrViolation) {
		return nil, errNoValidManifest
	} else if err != nil || loaded.Rebuilt {
		return nil, err
	}
	return snapshot.FindEdits(ctx, root, loaded.Manifest, &p.hashes)
}

// checkBackupDeletable reports whether name, the backup of a damaged snapshot or file, may be deleted, and otherwise adds a
// warning. name contains the first hex digits of the snapshot's digest or of the file's hash.
func (p *pruner) checkBackupDeletable(ctx context.Context, name string) bool {
	digits, _, isWellFormed := strings.Cut(strings.TrimPrefix(name, disk.BackupPrefix), "-")
	stat, err := p.store.Root.FD.StatAt(name)
	switch {
	case err != nil:
		return false
	case stat.Type == sys.TypeDir && isWellFormed:
		return p.checkDeletable(ctx, name, p.findSnapshotByPrefix(digits))
	case stat.Type == sys.TypeFile && stat.Size > 0 && !p.Force:
		p.findings.Add(rules.SnapshotEdited, rules.Warn, name, "is retained, because it is the saved copy of a file that may have been edited",
			"copy it if you need it, then delete it with --force")
		return false
	}
	return p.checkOwner(name)
}

// findSnapshotByPrefix returns the name of a snapshot that starts with the hex digits and has a manifest, or "".
func (p *pruner) findSnapshotByPrefix(digits string) string {
	paths, _ := fs.Glob(os.DirFS(p.store.Root.Path), snapshot.GetManifestPath(digits+"*"))
	if len(paths) == 0 {
		return ""
	}
	return strings.TrimSuffix(filepath.Base(paths[0]), snapshot.GetManifestPath(""))
}
