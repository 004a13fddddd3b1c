package overlay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// CheckResumable fails unless the last run of r, whose overlay is not mounted here, can be mounted again. It writes nothing.
func CheckResumable(r *state.Record) error {
	if reason, err := findResumeRefusal(r); err != nil {
		return fmt.Errorf("resume %s: %w", r.Path(), err)
	} else if reason != "" {
		return fmt.Errorf("resume %s: %s", r.Path(), reason)
	}
	return nil
}

func findResumeRefusal(r *state.Record) (reason string, err error) {
	mount := r.Overlay
	switch bootID, err := sys.ReadBootID(); {
	case err != nil:
		return "", err
	case mount.BootID == "":
		return "an earlier release staged it, and did not record the boot of its mount", nil
	case mount.BootID != bootID:
		return "the machine has rebooted since the run, whose writes were never synced; stage without --resume to discard them", nil
	}
	dirs, err := openMountDirs(r, mount)
	if errors.Is(err, fs.ErrNotExist) {
		return "the run or one of its layers was deleted (" + err.Error() + ")", nil
	} else if err != nil {
		return "", err
	}
	defer dirs.close()
	switch {
	case !canReadAttributes(r.Dir.Path, mount):
		return "this process cannot read the extended attributes of the run; use the user namespace that staged it", nil
	case sys.IsOverlayInUse(r.Path(), dirs.Overlay):
		return "the overlay is still mounted in another mount namespace; terminate its processes, or enter it with nsenter", nil
	}
	return "", nil
}

// ResumeRun mounts the last run of r on dest again. It requires CheckResumable.
func ResumeRun(ctx context.Context, r *state.Record, dest *disk.Root) error {
	// A volatile mount leaves a marker in its work directory that makes the next mount fail.
	work, err := r.Dir.OpenSubRoot(r.Overlay.Run + "/" + workDir)
	if err != nil {
		return err
	}
	defer work.Close()
	if err := work.RemoveContents(ctx); err != nil {
		return err
	}
	dirs, err := openMountDirs(r, r.Overlay)
	if err != nil {
		return err
	}
	defer dirs.close()
	return dirs.mount(r, dest)
}

// canReadAttributes reports whether this process can read the attributes that overlayfs sets in the upper directory.
func canReadAttributes(recordDir string, mount *state.Overlay) bool {
	if mount.BootID == "" { // An earlier release set no probeAttribute.
		return mount.UserAttributes || sys.CanMount() && !isInUserNamespace()
	}
	runDir, err := sys.OpenDirPath(filepath.Join(recordDir, mount.Run))
	if err != nil {
		return false
	}
	defer runDir.Close()
	found, _ := runDir.HasAttribute(qualifyAttribute(probeAttribute, mount.UserAttributes))
	return found
}
