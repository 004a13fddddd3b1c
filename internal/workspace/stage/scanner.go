package stage

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// destinationScanner reads DEST at the paths of the expected tree, and finds the reusable subtrees.
// It enters no directory that the expected tree does not have, so no limit applies to such directories.
type destinationScanner struct {
	root     *disk.Root
	expected *model.Entry
	job      *content.Job
	skip     disk.Skip
	reuse    reusePolicy
	// readsAll enables reading the entries that cannot be reused, so that their changes can be listed.
	readsAll bool
	// rejected contains the paths of the units in which reuse.accepts rejected an entry.
	rejected sync.Map
}

func (s *destinationScanner) scan(ctx context.Context) (*model.Entry, error) {
	scanned, err := s.root.Scan(ctx,
		disk.Scan{Reference: s.expected, Skip: s.skip, Listed: s.visitDir, File: s.visitFile, UnsharedFDTable: true})
	if err != nil {
		return nil, err
	}
	return scanned.Root, nil
}

// findReusableSubtrees returns the topmost units that equal the expected tree, and whose metadata was accepted.
func (s *destinationScanner) findReusableSubtrees(actual *model.Entry) relpath.Set {
	var paths []string
	for cursor := range actual.All() {
		path := cursor.Path()
		isUnit := s.reuse.units.Has(path)
		if _, isRejected := s.rejected.Load(path); isUnit && !isRejected && areSubtreesEqual(cursor.Entry, s.expected.Lookup(path)) {
			paths = append(paths, path)
		}
		if isUnit || !s.reuse.units.HasDescendant(path) {
			cursor.SkipChildren()
		}
	}
	return relpath.NewSet(paths...)
}

func areSubtreesEqual(actual, expected *model.Entry) bool {
	if actual == nil || expected == nil || actual.Mount || !compare.Equal(actual, expected) {
		return false
	}
	for actualChild, expectedChild := range model.PairChildren(actual, expected) {
		if !areSubtreesEqual(actualChild, expectedChild) {
			return false
		}
	}
	return true
}

// checkMetadata reports whether the entry at path is in a unit and is accepted. Otherwise it rejects that unit.
func (s *destinationScanner) checkMetadata(path string, expected *model.Entry, stat *sys.Stat) bool {
	if !s.reuse.units.Covers(path) {
		return false
	}
	accepted := s.reuse.accepts(path, stat, expected)
	for ; !accepted && path != ""; path, _ = relpath.Split(path) {
		if s.reuse.units.Has(path) {
			s.rejected.Store(path, true)
		}
	}
	return accepted
}

// needsReading reports whether the directory at path is an ancestor of a unit, or is in a unit that may still be reused.
func (s *destinationScanner) needsReading(path string) bool {
	if s.readsAll || s.reuse.units.HasDescendant(path) {
		return true
	}
	for ; path != ""; path, _ = relpath.Split(path) {
		if s.reuse.units.Has(path) {
			_, isRejected := s.rejected.Load(path)
			return !isRejected
		}
	}
	return false
}

func (s *destinationScanner) visitDir(d *disk.Dir) error {
	s.checkMetadata(d.Path, d.Reference, &d.Stat)
	for actual, expected := range model.PairChildren(d.Entry, d.Reference) {
		if actual == nil || actual.Kind == model.File {
			continue
		}
		path := relpath.Join(d.Path, actual.Name)
		if expected == nil || expected.Kind != actual.Kind || !s.needsReading(path) {
			actual.Incomplete = actual.IsDir()
			continue
		}
		stat, err := d.FD.StatAt(actual.Name)
		if err != nil {
			return d.WrapError("stat", actual.Name, err)
		}
		if actual.IsDir() {
			actual.Incomplete = stat.Mode&0o500 != 0o500 && os.Geteuid() != 0
		} else {
			s.checkMetadata(path, expected, &stat)
		}
	}
	return nil
}

// visitFile hashes actual if it could equal expected. An unreadable file is not hashed, and so differs.
func (s *destinationScanner) visitFile(w *pool.Worker, d *disk.Dir, actual, expected *model.Entry) error {
	if expected == nil || expected.Kind != model.File {
		return d.StatEntry(actual)
	}
	file, err := d.Open(actual.Name)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, model.ErrChanged) {
		return d.StatEntry(actual)
	} else if err != nil {
		return err
	}
	defer file.Close()
	disk.CopyStat(actual, file.Stat)
	accepted := s.checkMetadata(relpath.Join(d.Path, actual.Name), expected, &file.Stat)
	if actual.Size != expected.Size || !accepted && !s.readsAll {
		return nil
	}
	return file.Hash(w, s.job, actual)
}
