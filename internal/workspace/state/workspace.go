package state

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// MountPointMarker is the name of the empty file in the directory beneath an overlay. It is visible only where the
// overlay is not mounted. Unlike the record, it remains in the directory after a copy, a rename or a bind mount.
const MountPointMarker = disk.TempPrefix + "overlay-not-mounted"

// ErrNotMounted is the error for the mount point of an overlay that is not mounted for this process.
var ErrNotMounted = errors.New("the overlay workspace is not mounted here; use its original path in the mount " +
	"namespace that staged it or, if that namespace has ended, mount the run's changes again with " +
	"stage --overlay --resume (a stage without --resume discards the run)")

// Workspace is an open directory that may be a workspace.
type Workspace struct {
	Root *disk.Root
	// Record is nil unless the directory is a workspace of this user. If Record.Overlay is set, that overlay is mounted.
	Record *Metadata
	// RecordDir is the path of the record directory, if Record is set.
	RecordDir string
	// HasForeignRecord is set if the directory has a record that this user may not read or trust.
	HasForeignRecord bool
}

// OpenWorkspace opens the directory at path and reads its record, without a lock. The caller closes Root.
// It fails with ErrNotMounted on the mount point of an overlay that is not mounted.
func OpenWorkspace(path string, jobs int) (*Workspace, error) {
	root, err := disk.Open(path, jobs)
	if err != nil {
		return nil, err
	}
	workspace, err := LoadWorkspace(root)
	if err != nil {
		root.Close()
	}
	return workspace, err
}

// LoadWorkspace is like OpenWorkspace, but takes the open directory root. It never closes root.
func LoadWorkspace(root *disk.Root) (*Workspace, error) {
	record, recordDir, err := findRecord(root.Path)
	switch {
	case errors.Is(err, ErrNotMounted):
		return nil, err
	case record != nil: // A valid record takes precedence over the marker, which a run could create.
		return &Workspace{Root: root, Record: record, RecordDir: recordDir}, nil
	case HasMountPointMarker(root):
		return nil, fmt.Errorf("open %s: %w", root.Path, ErrNotMounted)
	}
	return &Workspace{Root: root, HasForeignRecord: errors.Is(err, fs.ErrPermission)}, nil
}

// HasMountPointMarker reports whether root is the directory beneath an overlay, or a copy of it.
func HasMountPointMarker(root *disk.Root) bool {
	if _, err := root.FD.StatAt(MountPointMarker); err != nil {
		return false
	}
	// A snapshot of a run's changes may contain a file of that name.
	return !root.IsFrozen() || len(root.TryListNames("")) == 1
}

// findRecord returns the record of the directory at the resolved path dest, or nil if it has none that this user
// wrote. The error is ErrNotMounted, fs.ErrPermission for another user's record, or an error opening the record directory.
func findRecord(dest string) (record *Metadata, recordDir string, err error) {
	recordDir = filepath.Join(filepath.Dir(dest), formatRecordDirName(filepath.Base(dest)))
	if _, err := sys.WorkingDir.StatAt(recordDir); err != nil {
		return nil, "", nil // Most directories have no record.
	}
	dir, err := disk.Open(recordDir, 0)
	if err != nil {
		return nil, "", err
	}
	defer dir.Close()
	stored := readMetadata(dir)
	valid, mountedRun := stored.validate(dir.Path)
	// Another mount may hide both the overlay and the identity of dest.
	isCovered := !valid && disk.IsMountPoint(dest)
	switch {
	case (valid || isCovered) && stored.Overlay != nil && stored.Overlay.Run != mountedRun:
		return nil, "", fmt.Errorf("open %s: %w", dest, ErrNotMounted)
	case !valid:
		return nil, "", nil
	case !isPrivate(dir.Stat):
		return nil, "", fs.ErrPermission
	}
	return &stored, dir.Path, nil
}

// FindEnclosingWorkspace returns the workspace that is, or contains, the resolved path, which need not exist.
// A directory whose record belongs to another user counts as a workspace.
func FindEnclosingWorkspace(path string) (workspace string, found bool) {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if stat, err := sys.WorkingDir.StatAt(path); err != nil || stat.Type != sys.TypeDir {
			continue
		}
		record, _, err := findRecord(path)
		_, markerErr := sys.WorkingDir.StatAt(filepath.Join(path, MountPointMarker))
		if record != nil || errors.Is(err, ErrNotMounted) || errors.Is(err, fs.ErrPermission) || markerErr == nil ||
			strings.HasPrefix(sys.ReadOverlaySource(path), recordDirPrefix) {
			return path, true
		}
	}
	return "", false
}

// FormatMountSource returns the source that the mount table shows for the overlay of run in recordDir.
func FormatMountSource(recordDir, run string) string { return filepath.Base(recordDir) + ":" + run }

// validate reports whether m, read from recordDir, describes the directory m.Name next to recordDir.
// If an overlay of that record is mounted there, it also returns the overlay's run.
func (m Metadata) validate(recordDir string) (valid bool, mountedRun string) {
	if formatRecordDirName(string(m.Name)) != filepath.Base(recordDir) {
		return false, ""
	}
	dest := filepath.Join(filepath.Dir(recordDir), string(m.Name))
	if run, found := strings.CutPrefix(sys.ReadOverlaySource(dest), FormatMountSource(recordDir, "")); found {
		return true, run
	}
	identity, err := sys.WorkingDir.IdentifyAt(dest)
	return err == nil && slices.ContainsFunc(m.Identities, identity.Equal), ""
}
