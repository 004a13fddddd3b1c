package capture

import (
	"cmp"
	"context"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/store"
)

// writtenSnapshot is the result of the write step.
type writtenSnapshot struct {
	manifest *manifest.Manifest
	// pending is nil if nothing was written: there is no store, or reusedPath already has the snapshot.
	pending    *store.PendingTree
	reusedPath string
}

func (w *writtenSnapshot) discard(ctx context.Context) {
	if w.pending != nil {
		w.pending.Discard(ctx)
	}
}

// writeCandidate hashes every file of c, and writes c to a temporary directory in the store if that is necessary.
func (j *job) writeCandidate(ctx context.Context, c *candidate) (*writtenSnapshot, error) {
	if c.input.beforeWrite != nil {
		c.input.beforeWrite(c.stored)
	}
	if !j.session.hasStore() {
		err := c.input.hashFiles(ctx, c.stored, c.openFiles(), j.Hash, j.Jobs)
		return &writtenSnapshot{manifest: c.buildManifest(j.Hash)}, err
	}
	opened, err := j.session.openStore(ctx, &j.Request)
	if err != nil {
		return nil, err
	}
	options := store.Options{WorldReadable: j.WorldReadable, Durable: c.layout.Task.Changes == taskfile.ByRun}
	if c.input.blobs != nil && c.input.blobs.CopyKnownHashes(j.Hash, c.stored) {
		expected := c.buildManifest(j.Hash)
		published, found, err := opened.Reuse(ctx, expected, options)
		if j.findings = append(j.findings, published.Findings...); found || err != nil {
			return &writtenSnapshot{manifest: expected, reusedPath: published.Path}, err
		}
	}
	defer c.input.prefetchBlobs(c.stored)()
	pending, err := opened.WriteTree(ctx, store.Tree{
		Root: c.stored, Algorithm: j.Hash, Files: c.openFiles(), OnSmallFile: j.newEmbeddedPathCheck(c),
		Options: options, Jobs: j.Jobs,
		WrapFile: func(_ *pool.Worker, _ string, file *model.Entry, write func() error) error {
			return c.input.readOnce(j.Hash, file, write)
		},
	})
	if err != nil {
		return nil, err
	}
	if c.taskFile != nil {
		if err := pending.AddFile(ctx, taskfile.Name, c.taskFile); err != nil {
			pending.Discard(ctx)
			return nil, err
		}
	}
	return &writtenSnapshot{manifest: pending.Manifest, pending: pending}, nil
}

// buildManifest requires that every file of c is hashed.
func (c *candidate) buildManifest(algorithm model.Algorithm) *manifest.Manifest {
	root := c.stored
	if c.taskFile != nil {
		entry := &model.Entry{Size: int64(len(c.taskFile)), Sum: content.HashBytes(algorithm, c.taskFile), Hashed: true}
		root = root.WithEntry(taskfile.Name, entry)
	}
	return &manifest.Manifest{Algorithm: algorithm, Root: root}
}

// publishCandidate renames the snapshot to its digest in the store, if the input is unchanged and every pin matches.
func (j *job) publishCandidate(ctx context.Context, c *candidate, written *writtenSnapshot) (*Result, error) {
	result := &Result{Manifest: written.manifest, Ignored: c.input.Ignored}
	if err := j.computeDigests(ctx, c, written, result); err != nil {
		return nil, err
	}
	if err := cmp.Or(j.findings.Err(), j.checkPins(ctx, result)); err != nil {
		return nil, err
	}
	// c.layout contains copies of the moved entries, and the copies have no hash.
	var err error
	if result.Layout, err = j.buildLayout(result.Manifest.Root, c.layout.Task); err != nil || !j.session.hasStore() {
		return result, err
	}
	result.Path, result.Reused = written.reusedPath, true
	if written.pending != nil {
		published, err := written.pending.Publish(ctx)
		if j.findings = append(j.findings, published.Findings...); err != nil {
			return nil, err
		}
		result.Path, result.Reused = published.Path, published.Reused
	}
	if c.input.blobs != nil {
		j.session.hasStoredBlobs.Store(true)
	}
	// The session still has the snapshot locked, so prune cannot delete it before the lock file is updated.
	return result, j.addLockLine(ctx, result)
}

// computeDigests runs concurrently with the verification of the input, which is I/O-bound.
func (j *job) computeDigests(ctx context.Context, c *candidate, written *writtenSnapshot, result *Result) (err error) {
	var hashing sync.WaitGroup
	defer hashing.Wait()
	hashing.Go(func() {
		if c.input.blobs == nil { // No commit was frozen.
			j.restorePinnedExcludes(written.manifest)
		}
		if written.pending != nil {
			result.Digest = written.pending.Digest()
		} else {
			result.Digest = written.manifest.Digest()
		}
		if dependencies := written.manifest.Root.FindChild(taskfile.DependenciesDir); dependencies.IsDir() {
			result.DependenciesDigest = (&manifest.Manifest{Algorithm: j.Hash, Root: dependencies}).Digest()
		}
	})
	if c.input.verifyUnchanged != nil {
		return c.input.verifyUnchanged(ctx)
	}
	return ctx.Err()
}
