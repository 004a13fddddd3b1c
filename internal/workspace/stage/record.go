package stage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/workspace/overlay"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// saveRecord writes the record after a stage that left only the stack in root, which is DEST or is about to be renamed to it.
func (j *copyJob) saveRecord(ctx context.Context, root *disk.Root) error {
	if err := j.writeIndex(ctx, root); err != nil {
		return err
	}
	record := j.dest.record
	if err := overlay.RegisterMountSources(ctx, record, j.mountSources); err != nil {
		return err
	}
	last, err := setFinalTimes(ctx, root.FD, j.mtimes.GetMtime("", j.expected))
	if errors.Is(err, syscall.EPERM) { // The entries of root are correct, and the next reset reuses none of them.
		j.findings.Add(rules.MetadataNotApplied, rules.Warn, "", "belongs to another user, so its mtime is not set",
			"stage into a directory below it")
	} else if err != nil {
		return root.WrapError("set the mtime of", "", err)
	}
	if record.Valid {
		// On overlayfs, the first change to a lower directory changes its identity.
		record.Unavailable = record.AddIdentity(root)
		record.SetStack(j.listRecordedLayers(), state.Options{GitInit: j.GitInit, Mounts: j.Mounts, Mtime: string(j.Mtime)})
		record.Finished, record.Owner, record.Overlay = last.Ctime, j.Owner, nil
		record.Time, record.Blocks = j.stack.Last().Time.Unix(), last.Blocks
		_ = record.Save() // If the previous record remains, the next reset only reuses fewer entries.
	}
	switch {
	case record.Valid:
	case isDiskFull(record.Unavailable):
		return wrapRecordError(j.Dest, record.Unavailable)
	default:
		j.findings.Add(rules.NotAWorkspace, rules.Warn, "",
			"the workspace record cannot be written, so every reset needs --force and reuses nothing: "+
				text.Sanitize(record.Unavailable.Error()),
			"stage into a directory whose parent you can write to, on a local filesystem")
	}
	return nil
}

// extendRecord updates the record after a stage that left other content in DEST, whose earlier layers and mounts remain in use.
func (j *copyJob) extendRecord(ctx context.Context) error {
	record := j.dest.record
	if j.Mounts {
		if err := overlay.AddMountSources(ctx, record, j.mountSources); err != nil {
			return err
		}
	}
	if len(j.stack.Targets()) > 0 {
		record.Mounts = j.Mounts
	}
	for _, layer := range j.listRecordedLayers() {
		if record.Overlay == nil && !record.HasLayer(layer.Digest) { // An overlay's layers must remain those that are mounted.
			record.Layers = append(record.Layers, layer)
		}
	}
	_ = record.Save() // DEST need not be a workspace.
	return nil
}

func wrapRecordError(dest string, err error) error {
	return fmt.Errorf("write the workspace record of %s: %w", dest, err)
}

// isRecordedStack reports whether DEST was last staged from the same stack.
func (j *copyJob) isRecordedStack() bool {
	return slices.EqualFunc(j.dest.record.Layers, j.Layers,
		func(recorded state.Layer, digest manifest.Digest) bool { return recorded.Digest == digest })
}

func (j *copyJob) listRecordedLayers() (layers []state.Layer) {
	for _, layer := range j.stack.Layers {
		layers = append(layers, state.Layer{Digest: layer.Digest, Path: state.Path(layer.Path)})
	}
	return layers
}

// setFinalTimes sets the times of dir, as the last write of a stage, and returns dir's resulting stat. It waits for the
// next tick of the filesystem's clock, since a change within the same tick would not get a later ctime.
func setFinalTimes(ctx context.Context, dir sys.FD, mtime time.Time) (sys.Stat, error) {
	touch := func() (sys.Stat, error) {
		if err := dir.SetTimes(futureAtime, mtime); err != nil {
			return sys.Stat{}, err
		}
		return dir.Stat()
	}
	last, err := touch()
	if err != nil || !dir.IsCtimeReliable() {
		return last, err
	}
	for ctx.Err() == nil {
		if current, err := touch(); err != nil || current.Ctime != last.Ctime {
			return last, err
		}
		time.Sleep(500 * time.Microsecond)
	}
	return last, ctx.Err()
}
