package suitetask

import (
	"bytes"
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/format/suitefile"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

// suiteFiles contains the parsed files of a change.
type suiteFiles struct {
	suitePath          string
	suite, waiverSuite *suitefile.File
	lock, oldLock      lockfile.Lock
	// affectsAll is set if the suite file changed, or the old lock file is invalid.
	affectsAll bool
}

func readSuiteFiles(ctx context.Context, change Change) (files suiteFiles, err error) {
	files.suitePath, _ = relpath.Clean(change.SuitePath)
	lockPath := suitefile.GetLockPath(files.suitePath)
	suiteEntry, lockEntry := change.Root.Lookup(files.suitePath), change.Root.Lookup(lockPath)
	switch {
	case suiteEntry == nil:
		return files, usage.Errorf("the policy key suite names %q, which is not tracked; git add it, or delete the key", change.SuitePath)
	case suiteEntry.Kind != model.File:
		return files, usage.Errorf("the suite file %q is a %s, expected a regular file", change.SuitePath, suiteEntry.Kind)
	case lockEntry != nil && lockEntry.Kind != model.File:
		return files, usage.Errorf("the lock file %q is a %s, expected a regular file", lockPath, lockEntry.Kind)
	}
	var oldLockEntry, waiverEntry *model.Entry
	lockChanged := false
	for _, changed := range change.Changes {
		files.affectsAll = files.affectsAll || changed.Path == files.suitePath
		if changed.Path == lockPath {
			oldLockEntry, lockChanged = changed.Old, true
		}
	}
	if change.WaiverCommit != "" {
		if waiverEntry, err = change.Repo.LookupEntry(ctx, change.WaiverCommit, files.suitePath); err != nil {
			return files, err
		}
	}
	blobs, err := readBlobs(ctx, change.Repo, suiteEntry, lockEntry, oldLockEntry, waiverEntry)
	if err != nil {
		return files, err
	}
	if files.suite, err = suitefile.Read(blobs[0], files.suitePath); err != nil {
		return files, err
	}
	if files.lock, err = lockfile.Read(blobs[1], lockPath); err != nil {
		return files, err
	}
	// An invalid earlier version is not an error, so that a change can repair it.
	files.oldLock, files.waiverSuite = files.lock, files.suite
	if lockChanged {
		files.oldLock, err = lockfile.Read(blobs[2], lockPath)
		files.affectsAll = files.affectsAll || err != nil
	}
	if change.WaiverCommit != "" {
		if files.waiverSuite, err = suitefile.Read(blobs[3], files.suitePath); err != nil {
			files.waiverSuite = new(suitefile.File)
		}
	}
	return files, nil
}

// readBlobs returns the content of each entry, in one git process. The content is empty for a nil entry or a non-regular file.
func readBlobs(ctx context.Context, repo git.Repo, entries ...*model.Entry) ([]*bytes.Buffer, error) {
	contents := make([]*bytes.Buffer, len(entries))
	contentByBlob := map[*model.Entry]*bytes.Buffer{}
	var blobs []*model.Entry
	for index, entry := range entries {
		contents[index] = new(bytes.Buffer)
		if entry != nil && entry.Kind == model.File {
			blob := new(*entry) // ReadBlobs sets its size.
			blobs, contentByBlob[blob] = append(blobs, blob), contents[index]
		}
	}
	const readLimit = 2*lockfile.MaxBytes + 4 // Enough to exceed either size limit, even in UTF-16.
	return contents, repo.ReadBlobs(ctx, blobs, readLimit, func(blob *model.Entry, data []byte) { contentByBlob[blob].Write(data) })
}
