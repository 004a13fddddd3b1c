package disk

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// ListMounts lists the mount points below the root, from the mount table.
func (r *Root) ListMounts() ([]string, error) {
	points, err := sys.ListMountPoints()
	if err != nil {
		return nil, fmt.Errorf("list the mount points below %s: %w", r.Path, err)
	}
	var below []string
	for _, point := range points {
		if path, inside := r.findRelativePath(point); inside {
			below = append(below, path)
		}
	}
	return below, nil
}

// findRelativePath converts an absolute path below the root to a relative path. If the filesystem ignores letter case or
// Unicode normalization, the prefix of absolute may differ bytewise from r.Path.
func (r *Root) findRelativePath(absolute string) (path string, inside bool) {
	root := strings.TrimSuffix(r.Path, "/")
	depth := strings.Count(root, "/") + 1
	names := strings.SplitN(absolute, "/", depth+1)
	if len(names) <= depth || names[depth] == "" {
		return "", false
	}
	spelled := strings.Join(names[:depth], "/")
	if spelled == root {
		return names[depth], true
	}
	if !strings.EqualFold(norm.NFC.String(spelled), norm.NFC.String(root)) {
		return "", false
	}
	stat, err := sys.WorkingDir.StatAt(spelled)
	return names[depth], err == nil && stat.IsSameInode(r.Stat)
}

func (r *Root) readMountTable() (map[string]bool, error) {
	mounts, err := r.ListMounts()
	table := map[string]bool{}
	for _, path := range mounts {
		table[path] = true
	}
	return table, err
}

// isMount reports whether the entry name, or d itself if name is empty, is the root of another mount.
func (d *Dir) isMount(name string, stat *sys.Stat) bool {
	if sys.ReportsMounts() {
		return stat.MountRoot && (name != "" || d.Path != "")
	}
	table, _ := d.Root.mountTable() // Scan fails if the table cannot be read.
	return len(table) > 0 && table[relpath.Join(d.Path, name)]
}

// IsMountPoint reports whether the resolved path is a mount point.
func IsMountPoint(path string) bool {
	if sys.ReportsMounts() {
		stat, _ := sys.WorkingDir.StatAt(path)
		return stat.MountRoot
	}
	points, _ := sys.ListMountPoints() // If the mount table is unreadable, a deletion still stops at a mount point.
	return slices.Contains(points, path)
}
