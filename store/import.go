package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	engine "github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/tree"
)

// ImportOptions are the settings of Import.
type ImportOptions struct {
	Options
	// Names selects snapshots by a name in Locks or by digest. If it is empty, every snapshot pinned in Locks is selected.
	Names []string
	// Exactly one of From and Input must be set. From is the path of an export, or of a store, which may be read-only.
	// Input is a stream that contains an export.
	From  string
	Input io.Reader
	// WorldReadable lets all users read the imported snapshots.
	WorldReadable bool
}

// Import copies the selected snapshots and their bases into the store at path, which it creates if necessary.
// It publishes only content that matches a pin, applies no policy, and skips snapshots that are already stored and intact.
// A selected snapshot that is missing from the source is a violation; the others are still imported.
func Import(ctx context.Context, path string, options ImportOptions) (result Transferred, err error) {
	i := &importer{options: options, findings: (*rules.Findings)(&result.Findings), layers: map[tree.Sum]*importLayer{}}
	defer snapshot.FinalizeFindings(i.findings, &result.Changes, &err)
	if options.From != "" && options.Input != nil {
		return result, usage.Errorf("options.From and options.Input are mutually exclusive")
	} else if options.From == "" && options.Input == nil {
		return result, usage.Errorf("options.From or options.Input must be set")
	}
	selected, err := selectSnapshots(ctx, options.Locks, options.Names)
	if err != nil {
		return result, err
	}
	from, err := i.openSource(ctx)
	if err != nil {
		return result, err
	}
	defer from.close()
	if path, err = resolveImportDestination(ctx, path, i.findings); err != nil {
		return result, err
	}
	if i.store, err = engine.Create(ctx, path, options.Jobs, options.WorldReadable); err != nil {
		return result, err
	}
	defer i.store.Close(ctx)
	for _, selection := range selected {
		if err := i.requireSnapshot(ctx, selection.Digest); err != nil {
			return result, err
		}
	}
	if err := from.resolveLayers(ctx); err != nil {
		return result, err
	}
	for _, selection := range selected {
		if described, err := i.publishChain(ctx, from, selection); err != nil {
			return result, err
		} else if described != nil {
			result.Snapshots = append(result.Snapshots, *described)
		}
	}
	return result, nil
}

// resolveImportDestination returns the real path of a store to write, which must be outside snapshots and workspaces.
func resolveImportDestination(ctx context.Context, path string, findings *rules.Findings) (string, error) {
	path, err := disk.ResolvePath(path)
	if err != nil {
		return "", err
	}
	if workspace, found := state.FindEnclosingWorkspace(path); found {
		return "", findings.AddViolation(policy.PathsOverlap, "", "the store "+text.QuoteName(path)+" is inside the workspace "+
			text.QuoteName(workspace)+", so the next reset would delete it", "use a store outside the workspace")
	}
	return path, snapshot.CheckOutside(ctx, path, findings)
}

// importSource is an export or a store.
type importSource interface {
	// resolveLayers calls importer.resolveLayer for each required layer that the source has.
	resolveLayers(ctx context.Context) error
	// publishLayer calls importer.publishTree for a layer that it resolved.
	publishLayer(ctx context.Context, layer *importLayer) error
	close()
}

// importer is the state of one Import. It retains no manifest, so its memory use depends on the number of distinct files.
type importer struct {
	options  ImportOptions
	findings *rules.Findings
	store    *engine.Store
	layers   map[tree.Sum]*importLayer
	// required lists the values of layers in the order of their discovery.
	required []*importLayer
}

// importLayer is a selected snapshot or one of its bases. Until the layer is resolved, only Digest is set.
type importLayer struct {
	Snapshot
	isResolved, isPublished, isChangesLayer bool
}

func (i *importer) openSource(ctx context.Context) (importSource, error) {
	if i.options.Input != nil {
		return &exportSource{importer: i, input: i.options.Input}, nil
	}
	if info, err := os.Stat(i.options.From); err == nil && info.IsDir() {
		from, err := Open(i.options.From)
		if err != nil {
			return nil, err
		}
		return storeSource{importer: i, from: snapshot.Store{Path: from.path, Jobs: i.options.Jobs}}, nil
	}
	file, err := disk.OpenInput(ctx, i.options.From)
	if err != nil {
		return nil, err
	}
	return &exportSource{importer: i, input: file, file: file}, nil
}

// requireSnapshot adds the layer with the digest pin to i.required. If the store contains an intact copy, the layer is
// marked as published.
func (i *importer) requireSnapshot(ctx context.Context, pin tree.Digest) error {
	if pin.IsZero() || i.layers[pin.Sum] != nil {
		return nil
	}
	layer := &importLayer{Snapshot: Snapshot{Digest: pin}}
	i.layers[pin.Sum], i.required = layer, append(i.required, layer)
	// After any error in the stored copy, the snapshot is imported again, which repairs the copy or reports the cause.
	snap, task, err := openSnapshotWithTask(ctx, snapshot.Store{Path: i.store.Root.Path, Jobs: i.options.Jobs}, pin, new(rules.Findings))
	if err != nil {
		return ctx.Err()
	}
	snap.Close()
	published, found, err := i.store.Reuse(ctx, snap.Manifest, i.getStoreOptions(task.Changes != ""))
	if err != nil || !found {
		return err
	}
	*i.findings = append(*i.findings, published.Findings...)
	layer.isPublished = true
	return i.resolveLayer(ctx, layer, snap.Digest, snap.Manifest, task)
}

func openSnapshotWithTask(ctx context.Context, store snapshot.Store, pin tree.Digest, findings *rules.Findings,
) (*snapshot.Snapshot, taskfile.File, error) {
	snap, err := snapshot.Open(ctx, store.GetSnapshotPath(pin), snapshot.Pin{Digest: pin}, store.Jobs, findings)
	if err != nil {
		return nil, taskfile.File{}, err
	}
	task, err := taskfile.Read(ctx, snap.Files(), snap.Manifest.Root, snap.Manifest.Algorithm, findings)
	if err != nil {
		defer snap.Close()
		return nil, task, snap.WrapCorruptionError(ctx, err, findings)
	}
	return snap, task, nil
}

func (i *importer) getStoreOptions(isChangesLayer bool) engine.Options {
	return engine.Options{WorldReadable: i.options.WorldReadable, Durable: isChangesLayer}
}

// resolveLayer records the verified manifest and task file of layer, and requires its base.
func (i *importer) resolveLayer(ctx context.Context, layer *importLayer, digest tree.Digest,
	listed *manifest.Manifest, task taskfile.File,
) error {
	layer.Snapshot = newSnapshotDescription(digest, listed, task)
	layer.Path, layer.isResolved, layer.isChangesLayer = i.store.GetSnapshotPath(digest), true, task.Changes != ""
	return i.requireSnapshot(ctx, task.Base)
}

// publishChain publishes the snapshot selection after its bases. If one of them is missing, it publishes none,
// adds a finding, and returns nil.
func (i *importer) publishChain(ctx context.Context, from importSource, selection Snapshot) (*Snapshot, error) {
	var chain []*importLayer
	for pin := selection.Digest; !pin.IsZero(); pin = chain[len(chain)-1].Base {
		layer := i.layers[pin.Sum]
		if !layer.isResolved || !pin.Accepts(layer.Digest) {
			location := "the export"
			if i.options.From != "" {
				location = text.QuoteName(i.options.From)
			}
			addMissingFinding(i.findings, selection, pin, location, "use a source that was written with the same lock file")
			return nil, nil
		}
		if chain = append(chain, layer); len(chain) > snapshot.MaxLayers {
			return nil, snapshot.ErrTooManyLayers
		}
	}
	for _, layer := range slices.Backward(chain) {
		if !layer.isPublished {
			if err := from.publishLayer(ctx, layer); err != nil {
				return nil, err
			}
			layer.isPublished = true
		}
	}
	described := chain[0].Snapshot
	described.Name = selection.Name
	return &described, nil
}

// publishTree writes layer, whose manifest is listed, into the store.
func (i *importer) publishTree(ctx context.Context, layer *importLayer, listed *manifest.Manifest, files source.Files) error {
	pending, err := i.store.WriteTree(ctx, engine.Tree{
		Options: i.getStoreOptions(layer.isChangesLayer), Root: listed.Root, Algorithm: listed.Algorithm, Files: files,
	})
	if err != nil {
		return err
	}
	defer pending.Discard(ctx)
	pending.Manifest.Exclude = listed.Exclude
	if pending.Digest() != layer.Digest {
		return i.store.Root.WrapError("import", layer.Digest.Hex(), model.ErrChanged)
	}
	published, err := pending.Publish(ctx)
	*i.findings = append(*i.findings, published.Findings...)
	return err
}

// storeSource imports from another store. It copies the files, because an inode is never shared between stores.
type storeSource struct {
	*importer
	from snapshot.Store
}

func (s storeSource) resolveLayers(ctx context.Context) error {
	for index := 0; index < len(s.required); index++ { //nolint:intrange // resolveLayer appends the bases.
		layer := s.required[index]
		if layer.isResolved || errors.Is(s.from.CheckPresent(layer.Digest), fs.ErrNotExist) {
			continue
		}
		snap, task, err := openSnapshotWithTask(ctx, s.from, layer.Digest, s.findings)
		if err != nil {
			return err
		}
		snap.Close()
		if err := s.resolveLayer(ctx, layer, snap.Digest, snap.Manifest, task); err != nil {
			return err
		}
	}
	return nil
}

func (s storeSource) publishLayer(ctx context.Context, layer *importLayer) error {
	snap, _, err := openSnapshotWithTask(ctx, s.from, layer.Digest, s.findings)
	if err != nil {
		return err
	}
	defer snap.Close()
	return snap.WrapCorruptionError(ctx, s.publishTree(ctx, layer, snap.Manifest, snap.Files()), s.findings)
}

func (storeSource) close() {}
