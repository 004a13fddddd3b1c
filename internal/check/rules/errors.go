package rules

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// AddErrorFindings adds a finding for each entry at or below root that *err reports as missing or unreadable. A harness
// uses these findings to distinguish errors that a run caused from infrastructure failures, such as a full disk.
func (f *Findings) AddErrorFindings(root string, err *error) {
	if joined, ok := (*err).(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			f.AddErrorFindings(root, &part)
		}
		return
	}
	failure, ok := errors.AsType[*fs.PathError](*err)
	if !ok || !relpath.IsWithin(failure.Path, root) {
		return
	}
	path := strings.TrimPrefix(failure.Path[len(root):], "/")
	switch {
	case errors.Is(failure, model.ErrChanged):
		f.Add(Unreadable, Error, path, "changed while it was being read",
			"stop the process that writes to the tree, and try again")
	case errors.Is(failure, fs.ErrNotExist):
		f.Add(PathMissing, Error, path, "does not exist", "check the path, and that the step that creates it succeeded")
	case errors.Is(failure, fs.ErrPermission) && failure.Op != "chmod" && failure.Op != "chattr":
		f.Add(Unreadable, Error, path, "is not readable by this user", "restore its read permission, or exclude it")
	}
}
