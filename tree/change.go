package tree

import (
	"errors"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// ChangeKind specifies how an entry changed.
type ChangeKind string

// The kinds of change.
const (
	Added    ChangeKind = "added"
	Removed  ChangeKind = "removed"
	Modified ChangeKind = "modified" // a file's content changed
	Retyped  ChangeKind = "retyped"  // the file type changed
	Relinked ChangeKind = "relinked" // a symlink's target changed
	Exec     ChangeKind = "exec"     // the execute bit changed
	Thawed   ChangeKind = "thawed"   // a frozen entry has a write, setuid or setgid bit
)

// Change is one difference between two trees.
type Change struct {
	Kind ChangeKind
	// Path contains the raw bytes of the path from the root. The root itself is ".".
	Path string
}

// Changes is a list of changes, sorted by path.
type Changes []Change

// Err returns a [*DiffersError] unless c is empty.
func (c Changes) Err() error {
	if len(c) > 0 {
		return &DiffersError{c}
	}
	return nil
}

// Sort orders the changes by path.
func (c Changes) Sort() {
	slices.SortStableFunc(c, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
}

// ErrDiffers matches the error of a call that found changes: a [*DiffersError].
var ErrDiffers = errors.New("the trees differ")

// DiffersError is the [ErrDiffers] that a call returns.
type DiffersError struct{ Changes Changes }

func (e *DiffersError) Error() string {
	if len(e.Changes) == 0 {
		return ErrDiffers.Error()
	}
	message := ErrDiffers.Error() + ": " + string(e.Changes[0].Kind) + " " + text.QuoteName(e.Changes[0].Path)
	if remaining := len(e.Changes) - 1; remaining > 0 {
		message += ", and " + text.FormatCount(remaining, "more change", "more changes")
	}
	return message
}

func (e *DiffersError) Unwrap() error { return ErrDiffers }
