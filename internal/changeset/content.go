package changeset

import (
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/source/archive"
)

// forEachFilePair calls visit for each path below dir that is a regular file in both trees.
func forEachFilePair(dir string, beforeDir, afterDir *model.Entry, visit func(dir string, before, after *model.Entry)) {
	for before, after := range model.PairChildren(beforeDir, afterDir) {
		if before.IsDir() && after.IsDir() {
			forEachFilePair(relpath.Join(dir, after.Name), before, after, visit)
		} else if isFile(before) && isFile(after) {
			visit(dir, before, after)
		}
	}
}

// hashSameSizeFiles hashes each file that has a counterpart of the same size. Any other file differs without being read.
func (c *Changeset) hashSameSizeFiles(ctx context.Context) error {
	var beforeFiles, afterFiles []*model.Entry
	forEachFilePair("", c.Before.Tree, c.After.Tree, func(_ string, before, after *model.Entry) {
		if before.Size == after.Size && !before.Incomplete && !after.Incomplete && (!before.Hashed || !after.Hashed) {
			beforeFiles, afterFiles = append(beforeFiles, before), append(afterFiles, after)
		}
	})
	if err := c.hashFiles(ctx, c.Before, beforeFiles); err != nil {
		return err
	}
	return c.hashFiles(ctx, c.After, afterFiles)
}

// hashFiles hashes each entry in files that has no hash yet. The entries must belong to side.
func (c *Changeset) hashFiles(ctx context.Context, side Side, files []*model.Entry) error {
	unhashed := map[*model.Entry]bool{}
	for _, entry := range files {
		if isFile(entry) && !entry.Hashed {
			unhashed[entry] = true
		}
	}
	if len(unhashed) == 0 {
		return nil
	}
	job := content.NewJob(ctx, c.Algorithm)
	return source.ForEachFile(ctx, c.options.Jobs, side.Files, side.Tree, func(entry *model.Entry) bool { return unhashed[entry] },
		func(w *pool.Worker, reader source.Reader, dir string, entry *model.Entry) error {
			return source.Read(w, reader, dir, entry, content.Transfer{Job: job})
		})
}

// normalizeModes excludes two cases from the mode changes: a mode that a zip does not record,
// and, in a workspace or a patch, an execute bit that is not set for the owner, which git also ignores.
func (b *builder) normalizeModes() {
	if b.before.Archive != nil || b.after.Archive != nil {
		forEachFilePair("", b.Before.Tree, b.After.Tree, func(_ string, before, after *model.Entry) {
			if archive.IsModeMissing(after) && before.IsExecutable() {
				after.Mode |= 0o111
			} else if archive.IsModeMissing(before) && after.IsExecutable() {
				before.Mode |= 0o111
			}
		})
	}
	if b.options.Purpose == ForListing && !b.options.Gitignore && !b.before.isWorkspace() && !b.after.isWorkspace() {
		return
	}
	if b.before.isUnlisted() {
		b.Before.clearNonOwnerExecuteBits()
	}
	if b.after.isUnlisted() {
		b.actualModes = b.After.clearNonOwnerExecuteBits()
	}
}

// clearNonOwnerExecuteBits clears the execute bits of each file that its owner cannot execute, and returns the old modes.
func (s *Side) clearNonOwnerExecuteBits() map[string]uint16 {
	actualModes := map[string]uint16{}
	for cursor := range s.Tree.All() {
		if cursor.IsExecutable() && cursor.Mode&0o100 == 0 {
			actualModes[cursor.Path()] = cursor.Mode
			cursor.Mode &^= 0o011
		}
	}
	if len(actualModes) > 0 {
		s.Files = restoringFiles{s.Files, func(path string, entry *model.Entry) {
			if mode, found := actualModes[path]; found {
				entry.Mode = mode
			}
		}}
	}
	return actualModes
}

// restoringFiles reads files whose entries were modified after their source listed them.
// restore undoes that modification, in a copy of the entry.
type restoringFiles struct {
	files   source.Files
	restore func(path string, entry *model.Entry)
}

func (f restoringFiles) NewReader() source.Reader {
	return &restoringReader{Reader: f.files.NewReader(), restore: f.restore}
}

type restoringReader struct {
	source.Reader
	restore         func(path string, entry *model.Entry)
	entry, restored *model.Entry
}

func (r *restoringReader) Open(w *pool.Worker, dir, name string, entry *model.Entry) (uint16, error) {
	r.entry, r.restored = entry, new(*entry)
	r.restore(relpath.Join(dir, name), r.restored)
	_, err := r.Reader.Open(w, dir, name, r.restored)
	return entry.Mode, err
}

func (r *restoringReader) Read(w *pool.Worker, transfer content.Transfer) error {
	if err := r.Reader.Read(w, transfer); err != nil {
		return err
	}
	return source.SetOrVerifyHash(r.entry, r.restored.Sum)
}
