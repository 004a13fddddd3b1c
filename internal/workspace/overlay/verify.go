package overlay

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
)

// VerifyCachedLayer reads every file of the cached layer at path, and adds a violation if the layer differs from its manifest.
// It skips a layer that no stage would use: a layer that was evicted, copied from another store, or built before a reboot.
func VerifyCachedLayer(ctx context.Context, path string, jobs int, findings *rules.Findings) error {
	root, err := disk.Open(path, jobs)
	if err == nil {
		defer root.Close()
		err = root.LockShared(ctx)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, model.ErrChanged) {
		return nil
	} else if err != nil {
		return err
	}
	index, err := readIndex(path)
	if errors.Is(err, fs.ErrPermission) {
		return err
	} else if err != nil || isAbandoned(root, index) {
		return nil // A layer without a valid index is built again.
	}
	if intact, err := verifyContent(ctx, path, index, jobs); intact || err != nil {
		return err
	}
	return findings.AddViolation(rules.SnapshotDamaged, filepath.Base(path),
		"is a cached layer that no longer matches its snapshot",
		"unstage the workspaces that use it, and delete it; the next stage builds it again")
}

func isAbandoned(layer *disk.Root, index layerIndex) bool {
	if index.Stamp != "" && index.Stamp != readStamp(layer.FD) {
		return true
	}
	epoch, _ := readEpoch(layer.Stat.Device) // Without a boot id, no stage can use the layer.
	return index.Epoch != "" && index.Epoch != epoch
}

// verifyContent reports whether the tree of the cached layer at path matches its manifest and its index.
func verifyContent(ctx context.Context, path string, index layerIndex, jobs int) (intact bool, err error) {
	intact, err = compareWithManifest(ctx, path, index, jobs)
	if errors.Is(err, fs.ErrNotExist) || errors.As(err, new(*manifest.SyntaxError)) {
		return false, nil
	}
	return intact, err
}

func compareWithManifest(ctx context.Context, path string, index layerIndex, jobs int) (bool, error) {
	expected, _, err := manifest.Load(ctx, filepath.Join(path, manifestFile))
	if err != nil {
		return false, err
	}
	tree, err := disk.Open(filepath.Join(path, treeDir), jobs)
	if err != nil {
		return false, err
	}
	defer tree.Close()
	job := scan.Job{Hash: expected.Algorithm, Expected: expected.Root, Jobs: jobs}
	if index.HasPacks {
		job.Skip = gitinit.IsPack
		if intact, err := gitinit.VerifyPacks(tree); !intact {
			return false, err
		}
	}
	actual, err := scan.Run(ctx, disk.Source{Root: tree}, job, new(rules.Findings))
	if err != nil {
		return false, err
	}
	actual, whiteoutCount := removeWhiteouts(actual)
	return whiteoutCount == index.WhiteoutCount && len(compare.Comparison{}.ListChanges(expected.Root, actual)) == 0, nil
}
