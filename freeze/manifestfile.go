package freeze

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/tree"
)

// manifestOutput is the destination of a new manifest: a file that is replaced atomically, or a writer.
type manifestOutput struct {
	root *disk.Root
	// path is "" if the manifest is written to stream.
	path   string
	stream disk.Output
	// pending is nil in a dry run.
	pending *disk.PendingFile
	// hasBackup is set while the old manifest is at getBackupPath.
	hasBackup     bool
	publishedPath string
}

// openManifestOutput opens the manifest destination in options, so that a write failure is detected before any mode changes.
func openManifestOutput(ctx context.Context, root *disk.Root, options Options) (output *manifestOutput, err error) {
	output = &manifestOutput{root: root}
	switch {
	case options.ManifestOutput != nil && options.ManifestPath != "":
		return nil, disk.ErrTwoOutputs
	case options.ManifestOutput != nil:
		output.stream, err = root.OpenOutput(ctx, "", options.ManifestOutput)
		return output, err
	case options.ManifestPath != "":
		output.path, err = root.ResolveOutputPath(options.ManifestPath)
	default:
		output.path = snapshot.GetManifestPath(root.Path)
		err = checkDefaultPath(ctx, output.path)
	}
	if err != nil {
		return nil, err
	}
	return output, disk.CheckWritable(output.path)
}

// checkDefaultPath returns an error if path, the default manifest path, is an existing file that is not a manifest.
func checkDefaultPath(ctx context.Context, path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	description := "not a manifest"
	if info.Mode()&fs.ModeSymlink != 0 {
		description = "a symlink"
	} else if info.Mode().IsRegular() {
		if header, err := manifest.ReadHeader(ctx, path); header != nil || err != nil {
			return err
		}
	}
	return fmt.Errorf("%s is %s, so it will not be overwritten; move it, or name another path with -o", path, description)
}

func (o *manifestOutput) createPendingFile(ctx context.Context, worldReadable bool) (err error) {
	if o.path != "" {
		o.pending, err = snapshot.CreatePendingManifest(ctx, o.path, worldReadable)
	}
	return err
}

// startWriting writes and syncs the pending file in the background. The returned function waits for completion.
func (o *manifestOutput) startWriting(listing *manifest.Manifest) func() (tree.Digest, error) {
	wait := sync.OnceValues(func() (tree.Digest, error) {
		if o.pending == nil {
			return listing.Write(io.Discard)
		}
		digest, err := listing.Write(o.pending)
		if err == nil {
			err = o.pending.Sync()
		}
		return digest, err
	})
	go func() { _, _ = wait() }()
	return wait
}

// backUpOldManifest moves the old manifest to its backup path before the root becomes read-only. Otherwise a killed process
// could leave a frozen root with an outdated manifest, which the next run would report as tampering.
func (o *manifestOutput) backUpOldManifest() error {
	if o.pending == nil || o.root.IsFrozen() {
		return nil
	}
	err := os.Rename(o.path, getBackupPath(o.path))
	o.hasBackup = err == nil
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func getBackupPath(manifestPath string) string {
	return filepath.Join(filepath.Dir(manifestPath), disk.FormatTempName(filepath.Base(manifestPath), "replaced"))
}

func (o *manifestOutput) publishManifest(listing *manifest.Manifest) error {
	switch {
	case o.pending != nil:
		if err := o.pending.Publish(); err != nil {
			return err
		}
		o.publishedPath, o.hasBackup = o.path, false
		_ = os.Remove(getBackupPath(o.path))
	case o.stream != nil:
		if _, err := listing.Write(o.stream); err != nil {
			return err
		}
		return o.stream.Publish()
	}
	return nil
}

// discard restores the old manifest and deletes the pending file, unless that file was published.
func (o *manifestOutput) discard() {
	if o.hasBackup {
		_ = os.Rename(getBackupPath(o.path), o.path)
	}
	if o.pending != nil {
		o.pending.Discard()
	}
	if o.stream != nil {
		o.stream.Discard()
	}
}
