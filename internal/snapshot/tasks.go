package snapshot

import (
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
)

// Tasks contains the task files of a stack, bottom first. Its methods require no manifest.
type Tasks []taskfile.File

// ListTargets returns the sorted dependency targets of all layers.
func (t Tasks) ListTargets() (targets []string) {
	for _, task := range t {
		targets = append(targets, task.ListTargets()...)
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// FindLabel returns the value of key in the topmost layer that has that label.
func (t Tasks) FindLabel(key string) (value string, found bool) {
	for _, task := range slices.Backward(t) {
		if value, found = task.Labels[key]; found {
			break
		}
	}
	return value, found
}

// HasReplacePatterns reports whether a layer was captured with --replace-path.
func (t Tasks) HasReplacePatterns() bool {
	return slices.ContainsFunc(t, func(task taskfile.File) bool { return len(task.Replace) > 0 })
}

// IsGrading reports whether these layers, given as argumentCount SNAPSHOT arguments, are a grading stack.
func (t Tasks) IsGrading(argumentCount int) bool {
	return argumentCount > 1 || slices.ContainsFunc(t, taskfile.File.IsSubmission)
}

// HasCurrentMtimes reports whether staging these layers may assign an entry an mtime that depends on the clock.
func (t Tasks) HasCurrentMtimes(mode MtimeMode, argumentCount int) bool {
	if mode != MtimeAuto {
		return mode == MtimeNow
	}
	preserved := t.findLastPreserved()
	return t.IsGrading(argumentCount) || preserved >= 0 && preserved < len(t)-1
}

// findLastPreserved returns the index of the topmost --preserve-mtime layer, or -1.
func (t Tasks) findLastPreserved() int {
	for index, task := range slices.Backward(t) {
		if task.PreservesMtimes() {
			return index
		}
	}
	return -1
}
