package store

import (
	"context"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// PrepareRemoval adds a violation if the snapshot digest is referenced by a workspace or is the base of another snapshot.
// Otherwise it deletes the layers that were cached from it. The caller holds the snapshot's exclusive lock.
func (s *Store) PrepareRemoval(ctx context.Context, digest manifest.Digest, findings *rules.Findings) error {
	names, err := s.ListNames()
	if err != nil {
		return err
	}
	uses, err := s.ReadWorkspaceUses(names)
	if err != nil {
		return err
	}
	for _, use := range IndexUsedNames(uses)[digest.Hex()] {
		hint := "unstage that workspace first"
		if use.IsMissing {
			hint = "if that workspace no longer exists, release its layers with store prune --force"
		}
		findings.Add(rules.SnapshotInUse, rules.Error, "", "is mounted by "+use.Describe(), hint)
	}
	for _, name := range names {
		if !snapshot.ParseDirName(name).IsZero() && s.readUnverifiedBase(ctx, name).Hex() == digest.Hex() {
			findings.Add(rules.SnapshotInUse, rules.Error, "", "is the base of "+name,
				"remove that snapshot first, or use store prune")
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err := findings.Err(); err != nil {
		return err
	}
	layerNames := slices.DeleteFunc(names, func(name string) bool {
		return !IsCachedLayerName(name) || !slices.Contains(s.ReadLayerSnapshots(name), digest.Hex())
	})
	if len(layerNames) > 0 {
		_, err = s.DeleteCachedLayers(ctx, layerNames)
	}
	return err
}

// readUnverifiedBase returns the zero Digest if the snapshot's task file cannot be read; then it cannot be staged either.
func (s *Store) readUnverifiedBase(ctx context.Context, name string) manifest.Digest {
	root, err := s.Root.OpenSubRoot(name)
	if err != nil {
		base, _ := s.ReadBaseLink(name)
		return base
	}
	defer root.Close()
	task, _ := snapshot.ReadUnverifiedTaskFile(ctx, root)
	return task.Base
}

// Describe returns a noun phrase for the workspace.
func (u WorkspaceUse) Describe() string {
	switch {
	case u.Workspace == "":
		return "a possible overlay of another user, whose cached layer cannot be read"
	case u.IsMissing:
		return "the workspace " + text.QuoteName(u.Workspace) + ", which cannot be found"
	}
	return "the workspace " + text.QuoteName(u.Workspace)
}
