package changeset

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/git/ignore"
)

// extendsEnvironment reports whether the new entry at path is in a directory of the environment, or would shadow a
// dependency. A run's .gitignore files do not affect the result.
func (f *ignoreFilter) extendsEnvironment(path string, entry, parent *model.Entry) (bool, error) {
	dir, name := relpath.Split(path)
	if found, err := f.isEnvironment(dir); found || err != nil || f.environment.Dependencies.Covers(path) {
		return true, err
	}
	if f.dependencyNames[name] && entry.Kind != model.File { // A symlink shadows a dependency as a directory does.
		return f.environment.IsIgnoredByTask(path, true)
	}
	if parent.FindChild(ignore.FileName) == nil || dir == "" {
		return false, nil
	}
	// A self-ignoring directory, such as a venv, is not ignored itself, but its .gitignore is.
	if isSelfIgnoring, err := f.isEnvironment(relpath.Join(dir, ignore.FileName)); !isSelfIgnoring {
		return false, err
	}
	return f.environment.IsIgnoredByTask(path, entry.IsDir())
}

// isEnvironment reports whether path is in a dependency, or is an untracked entry of the task.
func (f *ignoreFilter) isEnvironment(path string) (bool, error) {
	if path == "" || f.environment.Dependencies.Covers(path) {
		return path != "", nil
	}
	entry := f.environment.TaskTree.Lookup(path)
	if entry == nil {
		return false, nil
	}
	return f.environment.Contains(path, entry)
}

// omitUntrackedChanges omits the differences to the untracked entries of Before, and returns their paths.
func (f *ignoreFilter) omitUntrackedChanges() (retained []string, err error) {
	if !f.options.Gitignore {
		return nil, nil
	}
	f.omitIf(func(d compare.Difference) bool {
		reason := notOmitted
		if d.Before != nil && err == nil {
			reason, err = f.classifyChange(d)
		}
		if reason != notOmitted {
			retained = append(retained, d.Path)
			f.recordOmission(d.Path, reason)
		}
		return reason != notOmitted
	})
	return retained, err
}

// classifyChange returns the omission for a difference to an entry that exists in Before.
func (f *ignoreFilter) classifyChange(d compare.Difference) (omission, error) {
	if found, err := f.isEnvironment(d.Path); found || err != nil {
		return omitEnvironment, err
	}
	if isInRepository(d.Path) {
		return omitIgnored, nil
	}
	// An untracked entry here is an output of an earlier run, which git treats as an addition.
	if tracked, err := f.environment.IsTracked(d.Path, d.Before); tracked || err != nil {
		return notOmitted, err
	}
	if d.After != nil {
		if ignored, err := f.runMatcher.IsIgnored(d.Path, d.After.IsDir()); !ignored {
			return notOmitted, err
		}
	}
	return omitIgnored, nil
}

// filterReadError returns readErr without the permission errors in the environment, whose changes are always omitted.
func (f *ignoreFilter) filterReadError(readErr error) error {
	if joined, ok := readErr.(interface{ Unwrap() []error }); ok {
		var remaining []error
		for _, part := range joined.Unwrap() {
			remaining = append(remaining, f.filterReadError(part))
		}
		return errors.Join(remaining...)
	}
	failure, ok := errors.AsType[*fs.PathError](readErr)
	if !ok || !f.options.Gitignore || !errors.Is(readErr, fs.ErrPermission) {
		return readErr
	}
	path, isInside := strings.CutPrefix(failure.Path, f.After.Root.Path+"/")
	if found, _ := f.isEnvironment(path); !isInside || !found {
		return readErr
	}
	f.recordOmission(path, omitEnvironment)
	return nil
}
