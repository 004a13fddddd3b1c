package store

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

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

// damagedFile is an inode that snapshots share and that no longer matches their manifests.
type damagedFile struct {
	id   ObjectID
	stat sys.Stat
	// path is the path of the replacement file in the pending snapshot.
	path string
}

// repairObjects replaces each damaged object whose content is in the tree, in every snapshot that links to it.
//
// It relinks, and does not overwrite: the damaged inode may be executing, or have a link outside the store, and it serves
// as the backup. The objects are replaced last, so that a later capture finishes the repair after a kill.
func (p *PendingTree) repairObjects(ctx context.Context, findings *rules.Findings) error {
	damaged := map[model.Sum][]damagedFile{}
	for id, path := range p.replacements {
		stat, err := p.objects.root.FD.StatAt(id.path())
		if _, isVerified := p.objects.getVerifiedSize(id); err != nil || isVerified { // Another capture has repaired it.
			continue
		}
		message := "was damaged in the store, and is now repaired in every snapshot that shares it"
		if stat.Size > 0 { // A power failure leaves empty files.
			backupName := newBackupName(hex.EncodeToString(id.Sum[:]))
			if err := p.objects.root.FD.Link(id.path(), p.store.Root.FD, backupName); err != nil {
				return p.store.Root.WrapError("save the damaged file as", backupName, err)
			}
			message += "; the damaged file is saved as " + text.QuoteName(p.store.Root.Abs(backupName))
		}
		findings.Add(rules.SnapshotDamaged, rules.Warn, path, message, "identify the process that modified the store")
		damaged[id.Sum] = append(damaged[id.Sum], damagedFile{id: id, stat: stat, path: path})
	}
	if len(damaged) == 0 {
		return nil
	}
	names, err := p.store.Root.ListNames("")
	if err != nil {
		return err
	}
	for _, name := range names {
		if snapshot.ParseDirName(name).IsZero() {
			continue
		}
		err := p.relinkSnapshot(ctx, name, damaged)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			findings.Add(rules.SnapshotDamaged, rules.Warn, "",
				fmt.Sprintf("the snapshot %s could not be repaired: %s", name, text.Sanitize(err.Error())), "capture its source again")
		}
	}
	for _, files := range damaged {
		for _, file := range files {
			p.objects.replaceObject(file.id, p.Manifest.Root.Lookup(file.path).Size, p.Dir.FD, file.path)
		}
	}
	return nil
}

// relinkSnapshot replaces the damaged files of the snapshot name.
// It skips a concurrently deleted snapshot, and another user's snapshot, which shares no inode with this user's snapshots.
func (p *PendingTree) relinkSnapshot(ctx context.Context, name string, damaged map[model.Sum][]damagedFile) error {
	root, err := p.store.Root.OpenSubRoot(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	expected, _, err := manifest.Load(ctx, snapshot.GetManifestPath(root.Path))
	if err == nil {
		err = root.Lock(ctx)
	}
	if err == nil {
		err = p.relinkFiles(root, expected.Root, damaged)
	}
	if root.CheckNotMoved() != nil {
		return nil // The error came from the deletion.
	}
	return err
}

func (p *PendingTree) relinkFiles(root *disk.Root, expected *model.Entry, damaged map[model.Sum][]damagedFile) (err error) {
	for at := range expected.All() {
		for _, file := range damaged[at.Sum] {
			if stat, statErr := root.StatPath(at.Path()); statErr == nil && stat.IsSameInode(file.stat) {
				err = errors.Join(err, p.replaceWithLink(root, at.Path(), file.path))
			}
		}
	}
	return err
}

// replaceWithLink replaces the file at path in the frozen tree root with a link to the pending snapshot's file at sourcePath.
func (p *PendingTree) replaceWithLink(root *disk.Root, path, sourcePath string) error {
	tempName := disk.TempPrefix + rand.Text()
	if err := p.Dir.FD.Link(sourcePath, p.Dir.FD, tempName); err != nil {
		return p.Dir.WrapError("link", sourcePath, err)
	}
	defer p.Dir.FD.Unlink(tempName) //nolint:errcheck // It exists only if the rename failed.
	return root.WithParent(path, func(parent *disk.Dir, name string) error {
		return parent.ReplaceFrozen(name, p.Dir.FD, tempName)
	})
}

func newBackupName(sumHex string) string {
	return disk.BackupPrefix + sumHex[:16] + "-" + rand.Text()[:8]
}

// backUpSnapshot renames the damaged snapshot name in the locked store.
func backUpSnapshot(ctx context.Context, store *disk.Dir, name string, findings *rules.Findings) error {
	backupName := newBackupName(name)
	err := store.WrapError("rename", name, store.RenameFrozen(name, backupName))
	if errors.Is(err, syscall.EXDEV) {
		err = store.MoveRecursively(ctx, name, store, backupName)
	}
	if err == nil {
		findings.Add(rules.SnapshotDamaged, rules.Warn, "",
			"the store's copy of this snapshot was damaged, and is saved as "+text.QuoteName(store.Root.Abs(backupName)),
			"identify the process that modified the store; store prune deletes the saved copy, with --force if it has edits")
	}
	return err
}

// repairOtherUsersObjects runs repairObjects for the other users of the store, if this user is root. File owners are kept.
func (p *PendingTree) repairOtherUsersObjects(ctx context.Context, findings *rules.Findings) error {
	for _, name := range p.store.listObjectDirNames() {
		root, err := p.store.Root.OpenSubRoot(name)
		if err != nil {
			continue
		}
		objects := &objectDir{root: root, hashes: &p.store.hashes, verified: map[ObjectID]int64{}}
		for _, worldReadable := range []bool{false, true} {
			if err == nil && root.Stat.UID != 0 {
				err = p.repairObjectsIn(ctx, objects, worldReadable, findings)
			}
		}
		root.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// repairObjectsIn repairs objects from a second tree, which has only the affected files and belongs to the owner of objects.
func (p *PendingTree) repairObjectsIn(ctx context.Context, objects *objectDir, worldReadable bool, findings *rules.Findings) error {
	damaged := &model.Entry{Kind: model.Dir}
	err := pool.Run(ctx, 1, func(w *pool.Worker) error {
		for at := range p.Manifest.Root.All() {
			if at.Kind == model.File && objects.verifyObject(w, NewObjectID(p.Manifest.Algorithm, at.Entry, worldReadable)) == objectDamaged {
				damaged = damaged.WithEntry(at.Path(), &model.Entry{Size: at.Size, Sum: at.Sum, Hashed: true, Mode: at.Mode})
			}
		}
		return w.Err()
	})
	if err != nil || len(damaged.Children()) == 0 {
		return err
	}
	copies, err := p.store.newPendingTree(ctx, Tree{
		Options: Options{WorldReadable: worldReadable}, Root: damaged, Algorithm: p.Manifest.Algorithm, Files: disk.Source{Root: p.Dir},
	})
	if err != nil {
		return err
	}
	defer copies.Discard(ctx)
	copies.objects, copies.copier.CreateFile = objects, copies.writeFile
	copies.copier.Owner = &copier.Owner{UID: int(objects.root.Stat.UID), GID: int(objects.root.Stat.GID)}
	if err := copies.copier.Copy(ctx, damaged, copies.Dir); err != nil {
		return err
	}
	return copies.repairObjects(ctx, findings)
}
