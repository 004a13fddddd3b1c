package stage

import (
	"context"
	"sync"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// startCurrentMtimes fixes the current times. It first waits while a file of DEST would change its content but neither
// its size nor the second of its mtime, since Python validates bytecode only by size and second.
func (p *Plan) startCurrentMtimes(ctx context.Context, mtimes *snapshot.Mtimes, expected *model.Entry) error {
	if !mtimes.HasCurrent() {
		return nil
	}
	warnings, err := mtimes.SetStartTimeExcluding(ctx, p.findAmbiguousSeconds(ctx, mtimes, expected))
	*p.findings = append(*p.findings, warnings...)
	return err
}

// findAmbiguousSeconds returns the mtimes, in Unix seconds and not in the past, of the files in DEST that
// have the expected size and other content. Unreadable files are omitted, since the stage replaces them.
func (p *Plan) findAmbiguousSeconds(ctx context.Context, mtimes *snapshot.Mtimes, expected *model.Entry) (seconds []int64) {
	root, err := disk.Open(p.Dest, p.Jobs)
	if err != nil {
		return nil
	}
	defer root.Close()
	var mutex sync.Mutex
	job, now := &content.Job{Algorithm: p.stack.Algorithm()}, time.Now().Unix()
	skip := func(dir, name string, _ bool) bool {
		path := relpath.Join(dir, name)
		entry := expected.Lookup(path)
		return entry == nil || !mtimes.MayBeCurrentBelow(path, entry)
	}
	visitFile := func(w *pool.Worker, d *disk.Dir, actual, reference *model.Entry) error {
		err := d.StatEntry(actual)
		second := time.Unix(0, actual.Stamp.Mtime).Unix()
		if err != nil || second < now || actual.Size != reference.Size || !mtimes.IsCurrent(relpath.Join(d.Path, actual.Name), reference) {
			return err
		}
		if file, err := d.Open(actual.Name); err == nil {
			_ = file.Hash(w, job, actual) // After a failure the sum differs.
			file.Close()
		}
		if actual.Sum != reference.Sum {
			mutex.Lock()
			defer mutex.Unlock()
			seconds = append(seconds, second)
		}
		return nil
	}
	_, _ = root.Scan(ctx, disk.Scan{Reference: expected, Skip: skip, File: visitFile})
	return seconds
}
