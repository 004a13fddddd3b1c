package snapshot

import (
	"context"
	"errors"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// ErrDamaged matches the error of a call whose snapshot no longer matches its manifest.
var ErrDamaged = errors.New("the snapshot is damaged")

// ErrOverlap is the error of Check for a snapshot that contains the destination directory.
var ErrOverlap = errors.New("the destination is a directory of the snapshot")

// multiMatchError wraps the error first, and also matches the error second in errors.Is.
type multiMatchError struct{ first, second error }

func (e multiMatchError) Error() string        { return e.first.Error() }
func (e multiMatchError) Unwrap() error        { return e.first }
func (e multiMatchError) Is(target error) bool { return target == e.second }

// VerifyIntegrity calls Verify, and reports any change as a violation. The error then matches ErrDamaged, and lists the changes.
func (s *Snapshot) VerifyIntegrity(ctx context.Context, frozen bool, findings *rules.Findings) error {
	_, err := s.Verify(ctx, frozen, findings)
	if !errors.Is(err, compare.ErrDiffers) {
		return err
	}
	findings.Add(rules.SnapshotDamaged, rules.Error, "",
		text.QuoteName(s.Path)+" is not frozen, or no longer matches its manifest", "capture its source again")
	return multiMatchError{err, ErrDamaged}
}

// FinalizeFindings calls findings.Finalize after a snapshot was read, and lists damage in changes. A violation that is caused
// by tampering matches [compare.ErrDiffers] too, whether the manifest still names the changes or was rewritten and
// only the pin detects them.
func FinalizeFindings(findings *rules.Findings, changes *compare.Changes, err *error) {
	findings.Finalize(err)
	if damage, ok := errors.AsType[*compare.DiffersError](*err); ok && errors.Is(*err, ErrDamaged) {
		*changes = damage.Changes
	}
	isPinMismatch := func(f rules.Finding) bool { return f.Rule == rules.DigestMismatch && f.Severity == rules.Error }
	if errors.Is(*err, rules.ErrViolation) && (len(*changes) > 0 || slices.ContainsFunc(*findings, isPinMismatch)) {
		*err = multiMatchError{*err, compare.ErrDiffers}
	}
}

// IsSnapshot reports whether the tree at root is to be read as a snapshot. A stored tree always is, and must match its digest.
// Any other tree must be frozen, have a task file and match its sidecar manifest. That requires reading the whole tree,
// because a run can make its own output read-only and add a task file.
func IsSnapshot(ctx context.Context, root *disk.Root) (bool, error) {
	kind := ClassifyPath(ctx, root.Path).Kind
	if kind != KindFrozen {
		return kind == KindStored, nil
	}
	if _, err := root.FD.StatAt(taskfile.Name); err != nil {
		return false, nil //nolint:nilerr // It has no task file.
	}
	snap, err := Load(ctx, root, Pin{}, new(rules.Findings))
	if err == nil {
		_, err = snap.Verify(ctx, false, new(rules.Findings))
	}
	if errors.Is(err, compare.ErrDiffers) {
		return false, nil
	}
	return err == nil, err
}

// Files returns the snapshot's files, each of which is checked against its entry as it is read.
func (s *Snapshot) Files() source.Files { return disk.Source{Root: s.Root, Frozen: !s.isStored()} }

// Check compares every directory and symlink with the manifest. Files are verified when they are read.
// dest is the directory to be written, which a bind mount could have put inside the snapshot.
func (s *Snapshot) Check(ctx context.Context, dest sys.Stat) error {
	return s.Visit(ctx, s.Manifest.Root, disk.Pass{
		Enter: func(w *pool.Worker, d *disk.Dir) error {
			if d.Stat.IsSameInode(dest) {
				return ErrOverlap
			}
			if d.Stat.Mode&0o222 != 0 {
				return d.WrapError("check", "", model.ErrChanged)
			}
			return d.CheckListing(w, s.Manifest.Exclude.Match)
		},
		Only: func(entry *model.Entry) bool { return entry.Kind == model.Link },
		Each: func(w *pool.Worker, d *disk.Dir, entry *model.Entry) error { return d.CheckLink(w, entry) },
	})
}

// CheckFiles reads the files at and below path, for a caller that will not copy them.
func (s *Snapshot) CheckFiles(ctx context.Context, path string) error {
	subtree, job := s.Manifest.Root, content.NewJob(ctx, s.Manifest.Algorithm)
	if path != "" {
		subtree = (&model.Entry{Kind: model.Dir}).WithEntry(path, subtree.Lookup(path))
	}
	return source.ForEachFile(ctx, s.Jobs, s.Files(), subtree, nil,
		func(w *pool.Worker, reader source.Reader, dir string, entry *model.Entry) error {
			return source.Read(w, reader, dir, entry, content.Transfer{Job: job})
		})
}

// WrapCorruptionError replaces model.ErrChanged with the full list of changes, if there are any. Other errors are unchanged.
func (s *Snapshot) WrapCorruptionError(ctx context.Context, err error, findings *rules.Findings) error {
	if !errors.Is(err, model.ErrChanged) || s.CheckNotMoved() != nil {
		return err
	}
	if verifyErr := s.VerifyIntegrity(ctx, true, findings); errors.Is(verifyErr, ErrDamaged) {
		return verifyErr
	}
	return err
}
