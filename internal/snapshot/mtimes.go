package snapshot

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
)

const (
	// fixedEpoch is 2000-01-01 UTC, and staleEpoch is 1990-01-01 UTC.
	fixedEpoch = 946684800
	staleEpoch = 631152000
	// currentStep separates the current times of two layers. Tools that store an mtime as a float can resolve this interval.
	currentStep = time.Millisecond
)

// ComputeFixedTime returns the fixed mtime of a snapshot whose parent layer has the mtime parent, or zero without a parent.
// It is derived from the digest so that a cache keyed by path, size and mtime distinguishes two snapshots.
// A later layer is newer, so that a build tool rebuilds the files that the layer changes.
func ComputeFixedTime(parent time.Time, digest manifest.Digest) time.Time {
	start := int64(fixedEpoch)
	if !parent.IsZero() {
		start = parent.Unix() + 1
	}
	return time.Unix(start+int64(digest.Sum[0])<<16+int64(digest.Sum[1])<<8+int64(digest.Sum[2]), 0)
}

// MtimeMode is the value of --mtime.
type MtimeMode string

// The modes.
const (
	MtimeAuto  MtimeMode = ""
	MtimeFixed MtimeMode = "fixed"
	MtimeNow   MtimeMode = "now"
)

// ParseMtimeMode validates name, in any letter case.
func ParseMtimeMode(name string) (MtimeMode, error) {
	mode := MtimeMode(strings.ToLower(name))
	if mode != MtimeAuto && mode != MtimeFixed && mode != MtimeNow {
		return "", usage.NewUnknownError("--mtime value", mode, []MtimeMode{MtimeFixed, MtimeNow})
	}
	return mode, nil
}

// mtimeClass is the row of the manual's table that applies to an entry of a submission.
type mtimeClass uint8

const (
	classModified mtimeClass = iota
	classUntracked
	classAdded
)

// Mtimes assigns each entry of a stack its mtime in a workspace. GetMtime and IsCurrent are safe for concurrent use.
type Mtimes struct {
	stack        *Stack
	mode         MtimeMode
	dependencies relpath.Set
	// firstCurrentLayer is the index from which ordinary entries get a current time.
	firstCurrentLayer int
	allCurrent        bool
	// recorded[i] maps the paths of a --preserve-mtime layer to mtimes. classes[i] maps the paths of a submission to classes.
	recorded []map[string]int64
	classes  []map[string]mtimeClass
	// start is the earliest current time.
	start, latestRecorded time.Time
}

// PlanMtimes computes the mtimes for staging s in mode. If HasCurrent, call
// StartOutside before using them, and WaitUntilPast before the command exits.
func (s *Stack) PlanMtimes(ctx context.Context, mode MtimeMode) (*Mtimes, error) {
	m := &Mtimes{
		stack: s, mode: mode, firstCurrentLayer: len(s.Layers),
		recorded: make([]map[string]int64, len(s.Layers)), classes: make([]map[string]mtimeClass, len(s.Layers)),
	}
	if mode == MtimeFixed {
		return m, nil
	}
	tasks, environment := s.Tasks(), s.BuildEnvironment(ctx)
	m.dependencies = environment.Dependencies
	if mode == MtimeNow {
		m.firstCurrentLayer = 0
	} else if tasks.HasCurrentMtimes(mode, s.Last().Argument+1) {
		m.firstCurrentLayer = tasks.findLastPreserved() + 1
	}
	for index, task := range tasks {
		if task.PreservesMtimes() {
			m.indexRecordedMtimes(index)
		} else if task.IsSubmission() {
			if err := m.classifySubmission(index, environment); err != nil {
				return nil, err
			}
		}
	}
	m.setStartTime(time.Now())
	return m, nil
}

// PlanMtimesBelowPreserved computes the mtimes that the layers of s have once a --preserve-mtime layer is applied on them.
func (s *Stack) PlanMtimesBelowPreserved(ctx context.Context) (*Mtimes, error) {
	m, err := s.PlanMtimes(ctx, MtimeAuto)
	if err == nil {
		m.firstCurrentLayer = len(s.Layers)
	}
	return m, err
}

func (m *Mtimes) indexRecordedMtimes(index int) {
	layout := m.stack.Layers[index].Layout
	byPath := map[string]int64{"": layout.Task.Mtimes[0]}
	for cursor := range layout.Tree.All() {
		byPath[cursor.Path()] = layout.Task.Mtimes[len(byPath)]
	}
	m.recorded[index] = byPath
	if latest := time.Unix(0, slices.Max(layout.Task.Mtimes)); latest.After(m.latestRecorded) {
		m.latestRecorded = latest
	}
}

func (m *Mtimes) classifySubmission(index int, environment *Environment) error {
	m.classes[index] = map[string]mtimeClass{}
	for cursor := range m.stack.Layers[index].Layout.Tree.All() {
		path := cursor.Path()
		switch tracked, err := environment.IsTracked(path, cursor.Entry); {
		case err != nil:
			return err
		case !tracked:
			m.classes[index][path] = classUntracked
		case environment.IsAdded(path, cursor.Entry) || !cursor.IsDir() && m.isPrebuiltArtifact(path, index):
			m.classes[index][path] = classAdded
		}
	}
	return nil
}

// isPrebuiltArtifact reports whether a --preserve-mtime changes layer below layerIndex added path.
// If .gitignore does not cover such a file, a run's version must still be older than the sources.
func (m *Mtimes) isPrebuiltArtifact(path string, layerIndex int) bool {
	for index := 1; index < layerIndex; index++ {
		_, isRecorded := m.recorded[index][path]
		if isRecorded && m.stack.Layers[index].Layout.Task.Changes != "" && m.stack.Layers[index-1].Merged.Lookup(path) == nil {
			return true
		}
	}
	return false
}

// MakeAllCurrent assigns a current time to every entry except a submission's untracked entries.
// Use it for a destination that retains artifacts of an earlier build.
func (m *Mtimes) MakeAllCurrent() { m.allCurrent, m.firstCurrentLayer = true, 0 }

// HasCurrent reports whether an entry may have a current time.
func (m *Mtimes) HasCurrent() bool {
	return m.firstCurrentLayer < len(m.stack.Layers) ||
		slices.ContainsFunc(m.classes, func(classes map[string]mtimeClass) bool { return classes != nil })
}

// GetMtime returns the mtime of the stack's entry at path.
func (m *Mtimes) GetMtime(path string, entry *model.Entry) time.Time {
	mtime, _ := m.lookUpMtime(path, entry)
	return mtime
}

// IsCurrent reports whether the mtime of the stack's entry at path depends on the clock.
func (m *Mtimes) IsCurrent(path string, entry *model.Entry) bool {
	_, isCurrent := m.lookUpMtime(path, entry)
	return isCurrent
}

// MayBeCurrentBelow returns false if neither the stack's entry at path nor any below it has a current time.
func (m *Mtimes) MayBeCurrentBelow(path string, entry *model.Entry) bool {
	return m.IsCurrent(path, entry) || entry.IsDir() && !m.dependencies.Covers(path)
}

// lookUpMtime implements the table of mtimes in docs/harness-commands.md.
func (m *Mtimes) lookUpMtime(path string, entry *model.Entry) (mtime time.Time, isCurrent bool) {
	index := int(entry.Layer)
	step := func(count int) time.Time { return m.start.Add(currentStep * time.Duration(count)) }
	isForcedCurrent := m.mode == MtimeNow && !m.dependencies.Covers(path)
	if recorded, found := m.recorded[index][path]; found && !isForcedCurrent && !m.allCurrent {
		return time.Unix(0, recorded), false
	}
	switch class := m.classes[index][path]; {
	case class == classUntracked && isForcedCurrent:
		return step(0), true // Still older than every source, since the entry may be a stale build artifact.
	case class == classUntracked:
		return time.Unix(staleEpoch, 0), false
	case class == classAdded:
		return step(1), true
	case index < m.firstCurrentLayer || !m.allCurrent && m.dependencies.Covers(path):
		return m.stack.Layers[index].Time, false
	}
	return step(2 + index), true
}
