package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/format/exportfile"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	engine "github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/tree"
)

// maxQueuedBytes limits the total size of the contents queued for workers. Each content counts as at least queueEntryBytes.
const maxQueuedBytes, queueEntryBytes = 2 << 20, 4 << 10

// exportSource imports from an export. It verifies the entire stream before any snapshot is published.
// No name from the export becomes a path, and only a manifest that matches its pin is parsed.
type exportSource struct {
	*importer
	input io.Reader
	// file is set if input must be closed.
	file *disk.Input

	reader *exportfile.Reader
	// manifestDir contains the manifests of the resolved layers, named by their digests in hex.
	manifestDir *disk.Root
	spools      map[tree.Algorithm]*engine.Spool
	// missing contains the required contents that have not been read yet.
	missing     map[tree.Sum]requiredContent
	queuedBytes atomic.Int64
}

type requiredContent struct {
	layer *importLayer
	size  int64
	mode  uint16
}

// contentMismatchError reports a member whose content differs from the manifest of layer.
type contentMismatchError struct {
	layer *importLayer
	sum   tree.Sum
}

func (e *contentMismatchError) Error() string {
	return fmt.Sprintf("the export's content for the hash %x does not match the manifest", e.sum)
}

func (s *exportSource) close() {
	if s.file != nil {
		s.file.Close()
	}
}

func (s *exportSource) resolveLayers(ctx context.Context) (err error) {
	if s.reader, err = exportfile.NewReader(ctx, s.input); err != nil {
		return err
	}
	defer s.reader.Close()
	if s.manifestDir, err = s.store.CreateTempDir(ctx); err != nil {
		return err
	}
	s.spools, s.missing = map[tree.Algorithm]*engine.Spool{}, map[tree.Sum]requiredContent{}
	err = pool.Run(ctx, s.options.Jobs, func(w *pool.Worker) error { return s.readMembers(ctx, w) })
	if mismatch, ok := errors.AsType[*contentMismatchError](err); ok {
		return s.findings.AddViolation(policy.DigestMismatch, mismatch.layer.Digest.Hex(), mismatch.Error(), redownloadHint)
	} else if err != nil {
		return err
	}
	for sum, required := range s.missing {
		return fmt.Errorf("the export is missing %d of the required contents, such as %x of the snapshot %s",
			len(s.missing), sum, required.layer.Digest)
	}
	return nil
}

const redownloadHint = "the export was altered; download or export it again"

func (s *exportSource) readMembers(ctx context.Context, w *pool.Worker) error {
	member, err := s.reader.Next()
	for ; err == nil && member.Kind != exportfile.Content; member, err = s.reader.Next() {
		layer := s.layers[member.Digest.Sum]
		if member.Kind == exportfile.Manifest && layer != nil && !layer.isResolved && layer.Digest.Accepts(member.Digest) {
			if err := s.readLayer(ctx, w, layer, member.Digest); err != nil {
				return err
			}
		}
	}
	index := exportfile.NewIndex(slices.Collect(maps.Keys(s.missing)))
	for ; err == nil; member, err = s.reader.Next() {
		if err := w.Err(); err != nil {
			return err
		}
		sum, isIndexed := index.Find(member.Prefix)
		if required, isMissing := s.missing[sum]; isIndexed && isMissing {
			delete(s.missing, sum)
			if err := s.readContent(w, sum, required, member.Size); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// readLayer reads the current member, which is the manifest of layer, and the task file after it.
func (s *exportSource) readLayer(ctx context.Context, w *pool.Worker, layer *importLayer, digest tree.Digest) error {
	listed, err := s.saveManifest(ctx, w, digest)
	if err != nil {
		return err
	}
	if s.spools[digest.Algorithm] == nil {
		if s.spools[digest.Algorithm], err = s.store.NewSpool(ctx, digest.Algorithm, s.options.WorldReadable); err != nil {
			return err
		}
	}
	layer.Digest = digest
	task, err := s.readTaskFile(w, layer, listed.Root.FindChild(taskfile.Name))
	if err != nil {
		return err
	}
	for cursor := range listed.Root.All() {
		if cursor.Kind != model.File || isTaskFile(cursor) {
			continue
		}
		if required, found := s.missing[cursor.Sum]; !found {
			s.missing[cursor.Sum] = requiredContent{layer: layer, size: cursor.Size, mode: cursor.Mode}
		} else if required.size != cursor.Size || required.layer.Digest.Algorithm != digest.Algorithm {
			return &contentMismatchError{layer, cursor.Sum}
		}
	}
	return s.resolveLayer(ctx, layer, digest, listed, task)
}

// saveManifest copies the current member into manifestDir, and parses it if it has the hash digest.
func (s *exportSource) saveManifest(ctx context.Context, w *pool.Worker, digest tree.Digest) (*manifest.Manifest, error) {
	file, err := os.OpenFile(s.manifestDir.Abs(digest.Hex()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	hash := content.NewHash(digest.Algorithm)
	_, err = io.CopyBuffer(io.MultiWriter(hash, file), s.reader, w.Buffer)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	actual := tree.NewDigest(digest.Algorithm, tree.Sum(hash.Sum(nil)))
	if err := s.findings.RequirePin(digest, actual, digest.Hex(), redownloadHint); err != nil {
		return nil, err
	}
	return s.loadManifest(ctx, digest)
}

func (s *exportSource) loadManifest(ctx context.Context, digest tree.Digest) (*manifest.Manifest, error) {
	listed, actual, err := manifest.Load(ctx, s.manifestDir.Abs(digest.Hex()))
	if err != nil {
		return nil, err
	}
	return listed, s.findings.RequirePin(digest, actual, digest.Hex(), redownloadHint)
}

// readTaskFile reads the next member as the task file entry of layer. entry is nil if layer has none.
func (s *exportSource) readTaskFile(w *pool.Worker, layer *importLayer, entry *model.Entry) (task taskfile.File, _ error) {
	if entry == nil {
		return task, nil
	}
	member, err := s.reader.Next()
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return task, err
	case entry.Kind != model.File:
		return task, fmt.Errorf("the task file of the snapshot %s is a %s, expected a file", layer.Digest, entry.Kind)
	case member.Kind != exportfile.TaskFile:
		return task, fmt.Errorf("the task file of the snapshot %s is missing from the export", layer.Digest)
	case member.Size != entry.Size:
		return task, &contentMismatchError{layer, entry.Sum}
	}
	data := make([]byte, entry.Size)
	if _, err := io.ReadFull(s.reader, data); err != nil {
		return task, err
	}
	if err := s.spoolContent(w, layer, entry, bytes.NewReader(data)); err != nil {
		return task, err
	}
	task, findings, err := taskfile.Parse(data)
	*s.findings = append(*s.findings, findings...)
	return task, err
}

// readContent spools the current member, which has size bytes. Other workers hash and write the small members.
func (s *exportSource) readContent(w *pool.Worker, sum tree.Sum, required requiredContent, size int64) error {
	if size != required.size {
		return &contentMismatchError{required.layer, sum}
	}
	entry := &model.Entry{Size: size, Mode: required.mode, Sum: sum, Hashed: true}
	cost := max(size, queueEntryBytes)
	if cost > maxQueuedBytes-s.queuedBytes.Load() {
		return s.spoolContent(w, required.layer, entry, s.reader)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(s.reader, data); err != nil {
		return err
	}
	s.queuedBytes.Add(cost)
	w.Go(func(w *pool.Worker) error {
		defer s.queuedBytes.Add(-cost)
		return s.spoolContent(w, required.layer, entry, bytes.NewReader(data))
	})
	return nil
}

// spoolContent verifies input against the file entry of layer, and adds it to the spool.
func (s *exportSource) spoolContent(w *pool.Worker, layer *importLayer, entry *model.Entry, input io.Reader) error {
	algorithm := layer.Digest.Algorithm
	unread := &io.LimitedReader{R: input, N: entry.Size}
	err := s.spools[algorithm].Add(w, entry, unread)
	if err == nil && unread.N == entry.Size { // Add read nothing, because the store has this hash.
		var actual tree.Sum
		actual, err = content.Transfer{Job: &content.Job{Algorithm: algorithm}, Size: entry.Size, Stream: unread}.Run(w)
		if err == nil && actual != entry.Sum {
			err = model.ErrChanged
		}
	}
	if errors.Is(err, model.ErrChanged) {
		return &contentMismatchError{layer, entry.Sum}
	}
	return err
}

func (s *exportSource) publishLayer(ctx context.Context, layer *importLayer) error {
	listed, err := s.loadManifest(ctx, layer.Digest)
	if err != nil {
		return err
	}
	return s.publishTree(ctx, layer, listed, s.spools[listed.Algorithm])
}
