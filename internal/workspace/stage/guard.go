package stage

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/store"
)

// refuseMountsIn adds a violation for each mount point below dest, whose content is to be deleted.
func refuseMountsIn(dest string, findings *rules.Findings) error {
	stat, _ := sys.WorkingDir.StatAt(dest)
	mounts, _ := (&disk.Root{Path: dest, Stat: stat}).ListMounts() // Without the mount table, deletion still stops at a mount.
	*findings = append(*findings, findMountsBelow("", mounts)...)
	return findings.Err()
}

func findMountsBelow(path string, mounts []string) (findings rules.Findings) {
	for _, mount := range mounts {
		if relpath.IsWithin(mount, path) {
			findings.Add(rules.MountPoint, rules.Error, mount, "is a mount point, and deletion does not cross mount points",
				"unmount it")
		}
	}
	return findings
}

func refuseStore(path string, findings *rules.Findings) error {
	return findings.AddViolation(rules.PathsOverlap, "", "staging here would change the store "+text.QuoteName(path),
		"name a destination outside the store")
}

func refuseNonWorkspace(hint string, findings *rules.Findings) error {
	return findings.AddViolation(rules.NotAWorkspace, "",
		"is not a directory that stage created or found empty, so nothing in it is deleted", "check the path; "+hint)
}

// checkSnapshotOverlap adds a violation if DEST overlaps the snapshot at root, or if its reset would delete manifestPath.
func (p *Plan) checkSnapshotOverlap(root *disk.Root, manifestPath string, roots relpath.Set) error {
	dest, err := sys.WorkingDir.StatAt(p.Dest)
	exists := err == nil
	if disk.ContainsPath(root.Stat, p.Dest) || exists && disk.ContainsPath(dest, root.Path) {
		return p.refuseOverlap()
	}
	if !exists || p.Mode == ModeAdd {
		return nil
	}
	named, _ := disk.ResolvePath(manifestPath)
	resolved, _ := filepath.EvalSymlinks(named)
	for _, path := range []string{named, resolved} {
		if inDest := strings.TrimPrefix(path, p.Dest+"/"); disk.ContainsPath(dest, path) && p.overwritesPath(inDest, roots) {
			return p.findings.AddViolation(rules.PathsOverlap, inDest,
				"is the manifest that this stage reads, and would be deleted", "keep it outside the workspace")
		}
	}
	return nil
}

func (p *Plan) overwritesPath(path string, roots relpath.Set) bool {
	return p.Mode >= ModeExact || roots.Covers(path)
}

func (p *Plan) refuseOverlap() error {
	return p.findings.AddViolation(rules.PathsOverlap, "", "the workspace "+text.QuoteName(p.Dest)+" overlaps the snapshot",
		"stage into a directory outside the snapshot")
}

// checkNonWorkspace prevents unsafe deletions in a non-empty DEST that is not a workspace. Nothing inside a
// workspace is protected, since a run could block the reset with a fake snapshot.
func (p *Plan) checkNonWorkspace(ctx context.Context, roots relpath.Set) error {
	root := p.dest.root
	switch {
	case p.Mode >= ModeExact && !p.Force:
		return refuseNonWorkspace("to make it a workspace and delete its content, add --force", p.findings)
	case store.IsStoreDir(ctx, root.Path, p.dest.names):
		return refuseStore(root.Path, p.findings)
	case p.Mode == ModeAdd:
		return nil
	}
	var mutex sync.Mutex
	// A directory that cannot be listed is not this user's snapshot, and the reset reports it if it cannot be deleted.
	_, _ = root.Scan(ctx, disk.Scan{File: disk.SkipStat, Listed: func(d *disk.Dir) error {
		for _, child := range d.Entry.Children() {
			if !child.IsDir() {
				continue
			}
			path := relpath.Join(d.Path, child.Name)
			child.Incomplete = child.Incomplete || !p.overwritesPath(path, roots) && !roots.HasDescendant(path)
			if d.Entry.FindChild(snapshot.GetManifestPath(child.Name)) != nil && !child.Incomplete &&
				snapshot.ClassifyPath(ctx, root.Abs(path)).HasManifest {
				child.Incomplete = true
				mutex.Lock()
				p.findings.Add(rules.PathsOverlap, rules.Error, path, "is a frozen snapshot, which stage never deletes",
					"move it, or delete it with snapfreeze remove")
				mutex.Unlock()
			}
		}
		return nil
	}})
	return cmp.Or(ctx.Err(), p.findings.Err())
}
