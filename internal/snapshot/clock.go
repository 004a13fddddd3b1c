package snapshot

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// maxSecondWaits bounds the wait in StartOutside, since a run can set file mtimes to each upcoming second.
const maxSecondWaits = 3

// setStartTime sets the earliest current time to start, unless a recorded mtime is later.
func (m *Mtimes) setStartTime(start time.Time) {
	m.start = start.Round(0)
	if earliest := m.latestRecorded.Add(currentStep); earliest.After(start) {
		m.start = earliest
	}
}

// getLatestMtime returns the latest current time.
func (m *Mtimes) getLatestMtime() time.Time {
	return m.start.Add(currentStep * time.Duration(len(m.stack.Layers)+1))
}

// SetStartTimeExcluding fixes the current times, after waiting until they fall in none of the given Unix seconds.
// In these seconds, a cache keyed by file size and mtime second, such as Python's bytecode cache, would be stale.
func (m *Mtimes) SetStartTimeExcluding(ctx context.Context, seconds []int64) (warnings rules.Findings, err error) {
	if !m.HasCurrent() {
		return nil, nil
	}
	cached, err := m.listBytecodeSeconds(ctx)
	if err != nil {
		return nil, err
	}
	seconds = slices.Concat(seconds, cached, m.listShadowedSeconds())
	for waitCount := 0; ; waitCount++ {
		m.setStartTime(time.Now())
		switch {
		case time.Until(m.latestRecorded) > 0:
			warnings.Add(rules.MetadataNotApplied, rules.Warn, "",
				"a recorded mtime, "+m.latestRecorded.UTC().Format(time.RFC3339)+", is in the future, so the current times are too",
				"check this machine's clock, and that of the machine that captured the task")
			m.start = m.start.Add(time.Second)
			return warnings, nil
		case !slices.Contains(seconds, m.start.Unix()) && !slices.Contains(seconds, m.getLatestMtime().Unix()):
			return nil, nil
		case waitCount == maxSecondWaits:
			warnings.Add(rules.MetadataNotApplied, rules.Warn, "",
				"a changed file keeps its size and the second of its mtime, since each upcoming second is a file's mtime",
				"delete any Python bytecode outside the workspace before grading")
			return warnings, nil
		}
		if err := sleep(ctx, time.Until(time.Unix(m.start.Unix()+1, 0))); err != nil {
			return nil, err
		}
	}
}

// WaitUntilPast returns once a new file would get an mtime later than every current time.
func (m *Mtimes) WaitUntilPast(ctx context.Context) error {
	if !m.HasCurrent() || time.Until(m.getLatestMtime()) > time.Second/2 { // StartOutside warned of a future mtime.
		return nil
	}
	for cmp.Or(sys.ReadFileClock(), time.Now().UnixNano()) <= m.getLatestMtime().UnixNano() {
		if err := sleep(ctx, currentStep/2); err != nil {
			return err
		}
	}
	return nil
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

// listShadowedSeconds returns the recorded mtimes of the files that a later layer replaces with other content of equal size.
func (m *Mtimes) listShadowedSeconds() (seconds []int64) {
	thisSecond := time.Now().Truncate(time.Second).UnixNano()
	for index, recorded := range m.recorded {
		for path, mtime := range recorded {
			if mtime < thisSecond {
				continue
			}
			before, after := m.stack.Layers[index].Merged.Lookup(path), m.stack.Tree.Lookup(path)
			if after != nil && before.Size == after.Size && before.Sum != after.Sum {
				seconds = append(seconds, time.Unix(0, mtime).Unix())
			}
		}
	}
	return seconds
}

// listBytecodeSeconds returns the source mtimes in the headers of a submission's .pyc files. The run may have
// edited a source again within that second, and the .pyc must not become valid for the new content.
func (m *Mtimes) listBytecodeSeconds(ctx context.Context) (seconds []int64, err error) {
	const mtimeOffset, headerSize = 8, 16
	var mutex sync.Mutex
	job := &content.Job{Algorithm: m.stack.Algorithm()}
	isBytecode := func(entry *model.Entry) bool {
		return strings.HasSuffix(entry.Name, ".pyc") && entry.Size >= headerSize && entry.Size <= pool.BufferSize
	}
	for index, layer := range m.stack.Layers {
		if m.classes[index] == nil || !layer.Layout.Tree.ContainsMatch(isBytecode) {
			continue
		}
		err = source.ForEachFile(ctx, layer.Jobs, m.stack.Files(), layer.Layout.Tree, isBytecode,
			func(w *pool.Worker, reader source.Reader, dir string, entry *model.Entry) error {
				return source.Read(w, reader, dir, entry, content.Transfer{Job: job, OnSmallFile: func(data []byte) {
					mutex.Lock()
					defer mutex.Unlock()
					seconds = append(seconds, int64(binary.LittleEndian.Uint32(data[mtimeOffset:])))
				}})
			})
		if err != nil {
			return nil, err
		}
	}
	return seconds, nil
}
