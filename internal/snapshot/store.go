package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// MaxLayers is the maximum number of snapshots in a stack.
const MaxLayers = 32

// ErrTooManyLayers is the error of a chain of more than MaxLayers snapshots.
var ErrTooManyLayers = fmt.Errorf("the chain of bases is longer than %d layers", MaxLayers)

// Store provides read access to a directory of snapshots, each named by its digest.
type Store struct {
	Path string
	// Jobs is the number of workers of the snapshots that it opens; 0 selects a default.
	Jobs int
}

// GetStore returns the store that contains the bases of the snapshot at root.
func GetStore(root *disk.Root) Store { return Store{Path: filepath.Dir(root.Path), Jobs: root.Jobs} }

// GetSnapshotPath returns the path of the snapshot with this digest, whether or not it exists.
func (s Store) GetSnapshotPath(digest manifest.Digest) string {
	return filepath.Join(s.Path, digest.Hex())
}

// CheckPresent returns an error that matches fs.ErrNotExist if base is not in the store.
func (s Store) CheckPresent(base manifest.Digest) error {
	if _, err := os.Lstat(s.GetSnapshotPath(base)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the base %s is not in %s; capture it there first (%w)", base, s.Path, fs.ErrNotExist)
	}
	return nil
}

// WalkChain calls visit for first and then for each of its bases. visit returns the base of the
// snapshot at path, or the zero Digest to end the walk. This is the only loop over a chain of bases.
func (s Store) WalkChain(first manifest.Digest,
	visit func(path string, digest manifest.Digest) (base manifest.Digest, err error),
) (err error) {
	for digest, depth := first, 1; !digest.IsZero(); depth++ {
		if depth > MaxLayers {
			return ErrTooManyLayers
		}
		if err := s.CheckPresent(digest); err != nil {
			return err
		}
		if digest, err = visit(s.GetSnapshotPath(digest), digest); err != nil {
			return err
		}
	}
	return nil
}
