package overlay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// The directories of a run. They are new for each mount, because a process of the previous run may still be writing.
const (
	runPrefix = "run-"
	lowerDir  = "lower"
	upperDir  = "upper"
	workDir   = "work"
)

// probeAttribute is set on each run directory, in the namespace of the attributes of overlayfs.
// Setting it proves that the filesystem stores such attributes, and reading it proves that a process can read them.
const probeAttribute = "snapfreeze"

func qualifyAttribute(name string, userAttributes bool) string {
	if userAttributes {
		return "user." + name
	}
	return "trusted." + name
}

// ErrMountNotPermitted is the error of a process without CAP_SYS_ADMIN.
var ErrMountNotPermitted = errors.New("--overlay needs Linux and mount privileges: " +
	"run as root, or start the harness under unshare -Urm; a stage without --overlay requires neither")

// CheckUpperFilesystem fails if the filesystem of the directory parent cannot contain an upper directory. It writes nothing.
func CheckUpperFilesystem(parent *disk.Root) error {
	if parent.FD.IsOverlay() {
		return fmt.Errorf("--overlay cannot create its upper directory in %s, which is on overlayfs; "+
			"put the workspace's parent on a volume, or stage a copy", parent.Path)
	}
	name := qualifyAttribute(probeAttribute, isInUserNamespace())
	if _, err := parent.FD.HasAttribute(name); errors.Is(err, errors.ErrUnsupported) {
		return newAttributeError(parent.Path, name)
	}
	return nil
}

func newAttributeError(path, attribute string) error {
	namespace, _, _ := strings.Cut(attribute, ".")
	return fmt.Errorf("--overlay needs %s.* extended attributes, which the filesystem of %s does not store; put the "+
		"workspace's parent on ext4, XFS or btrfs (tmpfs has user.* since Linux 6.6), or stage a copy", namespace, path)
}

// Prepare creates the layers and directories for a new mount, and changes neither DEST nor its record.
// Unless l.IsComplete, it needs the stack, whose symlinks the caller has checked, and its mtimes.
func (l *Layers) Prepare(ctx context.Context, r *state.Record, stack *snapshot.Stack, mtimes *snapshot.Mtimes,
) (_ *state.Overlay, err error) {
	mount := &state.Overlay{Run: runPrefix + rand.Text()[:10], Snapshots: l.Chain.Names(), HasPrivateLayer: l.hasPrivateLayer}
	if mount.BootID, err = sys.ReadBootID(); err != nil {
		return nil, err
	}
	runDir, err := createSubRoot(r.Dir, mount.Run)
	if err != nil {
		return nil, err
	}
	defer runDir.Close()
	if err = initRunDir(runDir, mount); err == nil && !l.isComplete {
		err = l.buildMissingLayers(ctx, runDir, stack, mtimes)
	}
	if err != nil {
		RemoveRun(ctx, r, mount.Run)
		return nil, err
	}
	for _, layer := range l.cached {
		layer.touch()
		mount.CachedLayers = append(mount.CachedLayers, state.Path(layer.Path))
	}
	return mount, nil
}

func initRunDir(runDir *disk.Root, mount *state.Overlay) error {
	err := runDir.FD.AddAttribute(qualifyAttribute(probeAttribute, false))
	if mount.UserAttributes = errors.Is(err, fs.ErrPermission); mount.UserAttributes {
		err = runDir.FD.AddAttribute(qualifyAttribute(probeAttribute, true))
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return newAttributeError(filepath.Dir(filepath.Dir(runDir.Path)), qualifyAttribute(probeAttribute, mount.UserAttributes))
	} else if err != nil {
		return runDir.WrapError("set an extended attribute of", "", err)
	}
	return cmp.Or(runDir.WrapError("mkdir", upperDir, runDir.FD.Mkdir(upperDir, 0o700)),
		runDir.WrapError("mkdir", workDir, runDir.FD.Mkdir(workDir, 0o700)))
}

func (l *Layers) buildMissingLayers(ctx context.Context, runDir *disk.Root, stack *snapshot.Stack, mtimes *snapshot.Mtimes) error {
	b, err := l.newBuilder(ctx, stack, mtimes)
	if err != nil {
		return err
	}
	if err := b.buildCachedLayers(ctx); err != nil || !l.hasPrivateLayer {
		return wrapStoreError(err)
	}
	lower, err := createSubRoot(runDir, lowerDir)
	if err != nil {
		return err
	}
	defer lower.Close()
	if err := lower.FD.ClearInheritedAttributes(); err != nil {
		return lower.WrapError("set the attributes of", "", err)
	}
	return b.fillPrivateLayer(ctx, lower)
}

// RemoveRun deletes a run's directory. Errors are ignored: the next stage retries.
func RemoveRun(ctx context.Context, r *state.Record, run string) {
	// After the rename, --resume cannot mount a directory that a killed stage partially deleted.
	if r.Dir.FD.Rename(run, r.Dir.FD, run+"-old") == nil {
		run += "-old"
	}
	_ = r.Dir.Dir().RemoveAll(context.WithoutCancel(ctx), run)
}

// DiscardRuns unmounts the overlay of r, and deletes the directory of each run except that of keep, which may be nil.
func DiscardRuns(ctx context.Context, r *state.Record, keep *state.Overlay) error {
	if r.Mounted {
		// The last close of a detached mount frees its dentries, which takes about as long as deleting the run.
		root, openErr := sys.OpenDirPath(r.Path())
		err := Unmount(r)
		if openErr == nil {
			var closing sync.WaitGroup
			closing.Go(func() { _ = root.Close() })
			defer closing.Wait()
		}
		if err != nil {
			return err
		}
	}
	for _, name := range r.Dir.TryListNames("") {
		if strings.HasPrefix(name, runPrefix) && (keep == nil || name != keep.Run) {
			RemoveRun(ctx, r, name)
		}
	}
	return nil
}
