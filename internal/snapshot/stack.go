package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// Layer is a snapshot in a stack.
type Layer struct {
	*Snapshot
	Layout *Layout
	// Merged is the stack's tree up to and including this layer.
	Merged *model.Entry
	// Argument is the index, in the paths argument of OpenStack, of the path that added this layer.
	Argument int
	// Time is the layer's fixed mtime in this stack.
	// StoredTime is its fixed mtime in the stack of only its own bases. The sources of --mounts have this mtime.
	Time, StoredTime time.Time
}

// Stack is a list of snapshots, each applied after its bases and only once. It locks them until it is closed.
type Stack struct {
	// Layers is ordered bottom first. An entry's Layer is an index into it.
	Layers []*Layer
	// Tree is the merged tree, as it appears in a workspace.
	Tree *model.Entry
}

// OpenStack opens the snapshots at paths, and their bases. It reads manifests and task files,
// and for a layer with --replace-path patterns also .gitignore files.
func OpenStack(ctx context.Context, paths []string, pin Pin, jobs int, findings *rules.Findings) (*Stack, error) {
	if len(paths) > 1 && (pin.ManifestPath != "" || !pin.Digest.IsZero()) {
		return nil, usage.Errorf("--manifest and --digest apply to a single snapshot, got %d snapshots", len(paths))
	}
	builder := &stackBuilder{findings: findings}
	for index, path := range paths {
		builder.argument = index
		if err := builder.addArgument(ctx, path, pin, jobs); err != nil {
			return builder.finishStack(err)
		}
	}
	return builder.finishStack(nil)
}

// OpenStack opens the snapshot with this digest, and its bases.
func (s Store) OpenStack(ctx context.Context, digest manifest.Digest, findings *rules.Findings) (*Stack, error) {
	builder := &stackBuilder{findings: findings}
	return builder.finishStack(builder.addChain(ctx, s, digest))
}

type stackBuilder struct {
	Stack
	// pending contains the layers that are open but not yet applied, topmost first.
	pending  []*Layer
	argument int
	findings *rules.Findings
}

func (b *stackBuilder) finishStack(err error) (*Stack, error) {
	if err == nil {
		return &b.Stack, nil
	}
	(&Stack{Layers: slices.Concat(b.Layers, b.pending)}).Close()
	if errors.Is(err, ErrTooManyLayers) {
		err = RefuseTooManyLayers(b.findings)
	}
	return nil, err
}

// RefuseTooManyLayers adds the finding for a stack of more than MaxLayers, and returns rules.ErrViolation.
func RefuseTooManyLayers(findings *rules.Findings) error {
	return findings.AddViolation(rules.TooDeep, "", fmt.Sprintf("would be a stack of over %d layers", MaxLayers),
		"stage it, and capture that workspace as a single snapshot")
}

func (b *stackBuilder) addArgument(ctx context.Context, path string, pin Pin, jobs int) error {
	layer, err := b.openLayer(ctx, path, pin, jobs)
	if err != nil {
		return err
	}
	switch applied := b.findLayer(layer.Digest); {
	case applied == nil:
		return b.addChain(ctx, GetStore(layer.Root), layer.Layout.Task.Base)
	case applied != b.Last():
		return newRepeatedLayerError(path)
	}
	b.pending = nil
	layer.Close()
	return nil
}

func newRepeatedLayerError(path string) error {
	return usage.Errorf("snapshot %s is already applied below an earlier argument, so naming it again has no effect; "+
		"remove the argument, or capture the same files with --replace-path", path)
}

func (b *stackBuilder) openLayer(ctx context.Context, path string, pin Pin, jobs int) (*Layer, error) {
	snap, err := Open(ctx, path, pin, jobs, b.findings)
	if err != nil {
		return nil, err
	}
	layer := &Layer{Snapshot: snap, Argument: b.argument}
	b.pending = append(b.pending, layer)
	task, err := taskfile.Read(ctx, disk.Source{Root: snap.Root}, snap.Manifest.Root, snap.Manifest.Algorithm, b.findings)
	if err == nil {
		layer.Layout, err = NewLayout(snap.Manifest.Root, task, b.findings)
	}
	return layer, snap.WrapCorruptionError(ctx, err, b.findings)
}

// addChain opens the part of first's chain that the stack does not contain, and applies all pending layers.
func (b *stackBuilder) addChain(ctx context.Context, store Store, first manifest.Digest) error {
	err := store.WalkChain(first, func(path string, digest manifest.Digest) (manifest.Digest, error) {
		if b.findLayer(digest) != nil {
			return manifest.Digest{}, nil
		}
		layer, err := b.openLayer(ctx, path, Pin{Digest: digest}, store.Jobs)
		if err != nil {
			return manifest.Digest{}, err
		}
		return layer.Layout.Task.Base, nil
	})
	for last := len(b.pending) - 1; last >= 0 && err == nil; last-- {
		if err = b.pushLayer(ctx, b.pending[last]); err == nil {
			b.pending = b.pending[:last]
		}
	}
	return err
}

func (b *stackBuilder) pushLayer(ctx context.Context, layer *Layer) (err error) {
	task := layer.Layout.Task
	var parentTime, baseTime time.Time
	if base := b.findLayer(task.Base); base != nil {
		baseTime = base.StoredTime
	}
	if len(b.Layers) > 0 {
		parent := b.Last()
		switch {
		case len(b.Layers) == MaxLayers:
			return ErrTooManyLayers
		case layer.Digest.Algorithm != parent.Digest.Algorithm:
			return usage.Errorf("hash algorithm mismatch: layer %s uses %s, parent layer %s uses %s",
				layer.Digest.Hex(), layer.Digest.Algorithm, parent.Digest.Hex(), parent.Digest.Algorithm)
		case task.PreservesMtimes() && task.Changes != "" && task.Base != parent.Digest:
			return usage.Errorf("layer %s has recorded mtimes, so it applies only directly on its base %s, not on %s; specify it as the first layer",
				layer.Digest, task.Base, parent.Digest)
		}
		parentTime = parent.Time
		layer.Layout.Tree.SetLayer(len(b.Layers))
	}
	layer.StoredTime, layer.Time = ComputeFixedTime(baseTime, layer.Digest), ComputeFixedTime(parentTime, layer.Digest)
	merged, warnings, err := b.Apply(ctx, layer.Layout)
	if err != nil {
		return b.WrapCorruptionError(ctx, err, b.findings)
	}
	*b.findings = append(*b.findings, warnings...)
	layer.Merged, b.Tree, b.Layers = merged, merged, append(b.Layers, layer)
	return nil
}

func (s *Stack) findLayer(digest manifest.Digest) *Layer {
	for _, layer := range s.Layers {
		if !digest.IsZero() && digest.Accepts(layer.Digest) {
			return layer
		}
	}
	return nil
}

// Close releases the snapshots.
func (s *Stack) Close() {
	for _, layer := range s.Layers {
		layer.Close()
	}
}

// Last returns the topmost layer.
func (s *Stack) Last() *Layer { return s.Layers[len(s.Layers)-1] }

// GetPrefix returns the stack of the first layerCount layers. It shares them with s, and must not be closed.
func (s *Stack) GetPrefix(layerCount int) *Stack {
	return &Stack{Layers: s.Layers[:layerCount], Tree: s.Layers[layerCount-1].Merged}
}

// Algorithm returns the hash algorithm that all layers use.
func (s *Stack) Algorithm() model.Algorithm { return s.Layers[0].Manifest.Algorithm }

// Digests returns the layers' digests, bottom first.
func (s *Stack) Digests() (digests []manifest.Digest) {
	for _, layer := range s.Layers {
		digests = append(digests, layer.Digest)
	}
	return digests
}

// Tasks returns the layers' task files, bottom first.
func (s *Stack) Tasks() (tasks Tasks) {
	for _, layer := range s.Layers {
		tasks = append(tasks, layer.Layout.Task)
	}
	return tasks
}

// ForEachLayer calls visit for each layer, and stops at the first error.
func (s *Stack) ForEachLayer(visit func(*Layer) error) error {
	for _, layer := range s.Layers {
		if err := visit(layer); err != nil {
			return err
		}
	}
	return nil
}

// WrapCorruptionError applies Snapshot.WrapCorruptionError to err for the damaged layer, if any.
func (s *Stack) WrapCorruptionError(ctx context.Context, err error, findings *rules.Findings) error {
	for _, layer := range s.Layers {
		err = layer.WrapCorruptionError(ctx, err, findings)
	}
	return err
}
