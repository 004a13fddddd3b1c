package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

const (
	// baseLinkPrefix, followed by a snapshot's name, is a symlink to the name of its base, or to noBaseTarget.
	// It lets the store's owner prune a store that contains another user's snapshot, whose task file may be private.
	baseLinkPrefix = disk.TempPrefix + "base-"
	noBaseTarget   = "."
)

// writeBaseLink does nothing if this user owns the store. The store must be locked.
func (s *Store) writeBaseLink(ctx context.Context, name string, pending *disk.Root) error {
	if int(s.Root.Stat.UID) == os.Geteuid() {
		return nil
	}
	task, err := snapshot.ReadUnverifiedTaskFile(ctx, pending)
	if err != nil {
		return ctx.Err() // Without the link, the owner's prune fails and deletes nothing.
	}
	target := noBaseTarget
	if !task.Base.IsZero() {
		target = task.Base.Hex()
	}
	if err := s.Root.FD.Symlink(target, baseLinkPrefix+name); !errors.Is(err, fs.ErrExist) {
		return s.Root.WrapError("create the symlink", baseLinkPrefix+name, err)
	}
	return nil
}

// ReadBaseLink returns the base of the snapshot name, or the zero Digest for no base, if the snapshot has a base link.
func (s *Store) ReadBaseLink(name string) (base manifest.Digest, found bool) {
	target, err := os.Readlink(s.Root.Abs(baseLinkPrefix + name))
	return snapshot.ParseDirName(target), err == nil
}

// RemoveOrphanedBaseLinks deletes the base links of missing snapshots, where permissions allow. The store must be locked.
func (s *Store) RemoveOrphanedBaseLinks() {
	for _, linkName := range s.Root.TryListNames("") {
		if name, isLink := strings.CutPrefix(linkName, baseLinkPrefix); isLink {
			if _, err := s.Root.FD.StatAt(name); errors.Is(err, fs.ErrNotExist) {
				_ = s.Root.FD.Unlink(linkName)
			}
		}
	}
}
