package git

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

var errBlobMissing = errors.New("blob not found in the repository")

// missingBlobsError reports missing blobs, after all the other requested blobs were read.
type missingBlobsError struct{ ids map[model.Sum]bool }

func (e *missingBlobsError) Unwrap() error { return errBlobMissing }

func (e *missingBlobsError) Error() string {
	var ids []string
	for sum := range e.ids {
		ids = append(ids, AbbreviateID(FormatID(&model.Entry{Sum: sum})))
	}
	slices.Sort(ids)
	return fmt.Sprintf("%s missing from the repository (%s)", text.FormatCount(len(ids), "blob is", "blobs are"),
		formatFirstItems(ids))
}

func formatFirstItems(items []string) string {
	const maxItems = 5
	if len(items) > maxItems {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxItems], ", "), len(items)-maxItems)
	}
	return strings.Join(items, ", ")
}

// MergeErrors combines the errors of concurrent reads. If all are missing-blob errors, the result lists all missing blobs.
func MergeErrors(errs ...error) error {
	var merged *missingBlobsError
	for _, err := range errs {
		missing, isMissing := errors.AsType[*missingBlobsError](err)
		switch {
		case err == nil:
		case !isMissing:
			return err
		case merged == nil:
			merged = missing
		default:
			maps.Copy(merged.ids, missing.ids)
		}
	}
	return cmp.Or(errs...)
}

// LocateMissingBlobs returns the sorted paths, in root and in changes, of the blobs that err reports as missing,
// and err annotated with the first few of those paths.
func LocateMissingBlobs(err error, root *model.Entry, changes []Change) ([]string, error) {
	missing, isMissing := errors.AsType[*missingBlobsError](err)
	if !isMissing {
		return nil, err
	}
	var paths []string
	addIfMissing := func(path string, entry *model.Entry) {
		if entry != nil && !entry.IsDir() && missing.ids[entry.Sum] {
			paths = append(paths, path)
		}
	}
	for at := range root.All() {
		addIfMissing(at.Path(), at.Entry)
	}
	for _, change := range changes {
		addIfMissing(change.Path, change.Old)
		addIfMissing(change.Path, change.New)
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	return paths, fmt.Errorf("read %s: %w", text.QuoteName(formatFirstItems(paths)), err)
}
