package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/exportfile"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/tree"
)

// ExportOptions are the settings of Export.
type ExportOptions struct {
	Options
	// Names selects snapshots by a name in Locks or by digest. If it is empty, every snapshot pinned in Locks is selected.
	Names []string
	// Exactly one of OutputPath and Output must be set. The file at OutputPath is replaced atomically.
	OutputPath string
	Output     io.Writer
}

// Export writes the selected snapshots and their bases as one .tar.zst that contains each distinct content once.
// It verifies every byte that it writes. After an error, Import rejects the partial data written to Output.
func (s *Store) Export(ctx context.Context, options ExportOptions) (result Transferred, err error) {
	e := &exporter{
		store: snapshot.Store{Path: s.path, Jobs: options.Jobs}, findings: (*rules.Findings)(&result.Findings),
		layers: map[tree.Sum]*Snapshot{}, contents: map[tree.Sum]exportContent{},
	}
	defer snapshot.FinalizeFindings(e.findings, &result.Changes, &err)
	defer e.unlockSnapshots()
	if options.OutputPath == "" && options.Output == nil {
		return result, usage.Errorf("options.OutputPath or options.Output must be set")
	}
	selected, err := selectSnapshots(ctx, options.Locks, options.Names)
	if err != nil {
		return result, err
	}
	if err := snapshot.CheckOutput(ctx, options.OutputPath); err != nil {
		return result, err
	}
	root, err := disk.Open(s.path, options.Jobs)
	if err != nil {
		return result, err
	}
	defer root.Close()
	output, err := root.OpenOutput(ctx, options.OutputPath, options.Output)
	if err != nil {
		return result, err
	}
	defer output.Discard()
	for _, selection := range selected {
		if err := e.addChain(ctx, selection); err != nil {
			return result, err
		}
	}
	if err := cmp.Or(e.findings.Err(), ctx.Err()); err != nil {
		return result, err
	}
	if err := e.writeExport(ctx, root, output); err != nil {
		return result, err
	}
	for _, selection := range selected {
		described := *e.layers[selection.Digest.Sum]
		described.Name = selection.Name
		result.Snapshots = append(result.Snapshots, described)
	}
	return result, output.Publish()
}

// exporter is the state of one Export. It retains no manifest, so its memory use depends on the number of distinct files.
type exporter struct {
	store    snapshot.Store
	findings *rules.Findings
	layers   map[tree.Sum]*Snapshot
	// order lists each layer after its base.
	order      []*Snapshot
	contents   map[tree.Sum]exportContent
	entryCount int64
	locked     []*disk.Root
}

// exportContent identifies the first file with a given content hash.
type exportContent struct {
	layer *Snapshot
	path  string
	size  int64
	mode  uint16
}

func (e *exporter) unlockSnapshots() {
	for _, root := range e.locked {
		root.Close()
	}
}

func (e *exporter) openSnapshot(ctx context.Context, pin tree.Digest) (*snapshot.Snapshot, error) {
	return snapshot.Open(ctx, e.store.GetSnapshotPath(pin), snapshot.Pin{Digest: pin}, e.store.Jobs, e.findings)
}

// addChain locks the snapshot selection and its bases, and adds a finding if any of them is missing.
func (e *exporter) addChain(ctx context.Context, selection Snapshot) error {
	position, current := len(e.order), selection.Digest
	err := e.store.WalkChain(current, func(path string, pin tree.Digest) (base tree.Digest, _ error) {
		if layer := e.layers[pin.Sum]; layer != nil {
			return base, e.findings.RequirePin(pin, layer.Digest, pin.Hex(), "correct the pin's algorithm")
		}
		snap, err := e.openSnapshot(ctx, pin)
		if err != nil {
			return base, err
		}
		// Limit the locks to avoid descriptor exhaustion. A concurrent prune of an unlocked snapshot can fail the export.
		if len(e.locked) < sys.GetOpenFileLimit()/2 {
			e.locked = append(e.locked, snap.Root)
		} else {
			defer snap.Close()
		}
		task, err := taskfile.Read(ctx, snap.Files(), snap.Manifest.Root, snap.Manifest.Algorithm, e.findings)
		if err == nil {
			err = snap.Check(ctx, sys.Stat{})
		}
		if err != nil {
			return base, snap.WrapCorruptionError(ctx, err, e.findings)
		}
		layer := new(newSnapshotDescription(snap.Digest, snap.Manifest, task))
		layer.Path, current = path, task.Base
		e.layers[pin.Sum], e.order = layer, slices.Insert(e.order, position, layer)
		e.addContents(layer, snap.Manifest.Root)
		return task.Base, nil
	})
	if _, statErr := os.Lstat(e.store.GetSnapshotPath(current)); err != nil && errors.Is(statErr, fs.ErrNotExist) && errors.Is(err, fs.ErrNotExist) {
		addMissingFinding(e.findings, selection, current, text.QuoteName(e.store.Path), "capture or import it")
		return nil
	}
	return err
}

func (e *exporter) addContents(layer *Snapshot, root *model.Entry) {
	for cursor := range root.All() {
		e.entryCount++
		if _, found := e.contents[cursor.Sum]; !found && cursor.Kind == model.File && !isTaskFile(cursor) {
			e.contents[cursor.Sum] = exportContent{layer: layer, path: cursor.Path(), size: cursor.Size, mode: cursor.Mode}
		}
	}
}

func isTaskFile(cursor *model.Cursor) bool {
	return len(cursor.Parents) == 1 && cursor.Name == taskfile.Name
}

func (e *exporter) writeExport(ctx context.Context, storeRoot *disk.Root, output io.Writer) error {
	writer, err := exportfile.NewWriter(output, e.entryCount)
	if err != nil {
		return err
	}
	for _, layer := range slices.Backward(e.order) {
		if err := e.writeMetadata(ctx, writer, layer.Digest); err != nil {
			return err
		}
	}
	if err := pool.Run(ctx, 1, func(w *pool.Worker) error { return e.writeContents(ctx, w, storeRoot, writer) }); err != nil {
		return err
	}
	return writer.Close()
}

// byteCounter is an io.Writer that counts its input.
type byteCounter int64

func (c *byteCounter) Write(data []byte) (int, error) {
	*c += byteCounter(len(data))
	return len(data), nil
}

// writeMetadata writes the manifest of the snapshot digest in canonical form, and its task file.
func (e *exporter) writeMetadata(ctx context.Context, writer *exportfile.Writer, digest tree.Digest) error {
	snap, err := e.openSnapshot(ctx, digest)
	if err != nil {
		return err
	}
	defer snap.Close()
	var size byteCounter
	if _, err := snap.Manifest.Write(&size); err != nil {
		return err
	}
	member, err := writer.CreateManifest(digest, int64(size))
	if err == nil {
		_, err = snap.Manifest.Write(member)
	}
	entry := snap.Manifest.Root.FindChild(taskfile.Name)
	if err != nil || entry == nil {
		return err
	}
	data, err := source.ReadAll(ctx, snap.Files(), taskfile.Name, entry, digest.Algorithm)
	if err != nil {
		return snap.WrapCorruptionError(ctx, err, e.findings)
	}
	return writer.WriteTaskFile(digest, data)
}

// writeContents writes the versions of one path consecutively, so that each compresses against the previous version.
func (e *exporter) writeContents(ctx context.Context, w *pool.Worker, storeRoot *disk.Root, writer *exportfile.Writer) error {
	index := exportfile.NewIndex(slices.Collect(maps.Keys(e.contents)))
	sums := slices.Clone(index)
	slices.SortStableFunc(sums, func(a, b tree.Sum) int {
		left, right := e.contents[a], e.contents[b]
		return cmp.Or(strings.Compare(left.path, right.path), cmp.Compare(left.size, right.size))
	})
	reader := disk.Source{Root: storeRoot}.NewReader()
	defer reader.Close()
	for _, sum := range sums {
		file := e.contents[sum]
		member, err := writer.CreateContent(index, sum, file.size)
		if err != nil {
			return err
		}
		dir, name := relpath.Split(file.layer.Digest.Hex() + "/" + file.path)
		entry := &model.Entry{Name: name, Size: file.size, Mode: file.mode, Sum: sum, Hashed: true}
		transfer := content.Transfer{Job: &content.Job{Algorithm: file.layer.Digest.Algorithm}, Tee: member}
		if err := source.Read(w, reader, dir, entry, transfer); err != nil {
			return e.wrapReadError(ctx, file.layer, err)
		}
	}
	return nil
}

// wrapReadError returns an error that lists the corrupt entries of layer, if corruption caused readErr.
func (e *exporter) wrapReadError(ctx context.Context, layer *Snapshot, readErr error) error {
	snap, err := e.openSnapshot(ctx, layer.Digest)
	if err != nil {
		return readErr
	}
	defer snap.Close()
	return snap.WrapCorruptionError(ctx, readErr, e.findings)
}
