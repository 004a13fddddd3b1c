package stage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// destination is DEST with its locked record.
type destination struct {
	path   string
	record *state.Record
	exists bool
	// wasWorkspace is set if the record was valid before this stage.
	wasWorkspace bool

	// root is nil until openRoot is called. names then lists the entries of root.
	root  *disk.Root
	names []string
	// restorers undo the mode and flag changes that were needed to read DEST.
	restorers []func()
	// isModified is set once the stage starts to replace DEST's content. The restorers do not run after that.
	isModified bool
}

// openDestination waits for other stages of DEST, and reads its record.
func (p *Plan) openDestination(ctx context.Context) error {
	parent := filepath.Dir(p.Dest)
	if !p.DryRun {
		_, removeEmptyParents, err := disk.MakeDirs(parent, os.ModePerm)
		if err != nil {
			return err
		}
		p.cleanups = append(p.cleanups, removeEmptyParents)
	}
	record, err := state.Open(ctx, p.Dest, p.Jobs, !p.DryRun)
	if err != nil {
		return err
	}
	stat, err := sys.WorkingDir.StatAt(p.Dest)
	p.dest = &destination{path: p.Dest, record: record, exists: !errors.Is(err, fs.ErrNotExist), wasWorkspace: record.Valid}
	p.cleanups = append(p.cleanups, func() { p.dest.close(ctx) })
	switch {
	case !record.Valid && store.IsStoreDir(ctx, parent, record.Siblings):
		return refuseStore(parent, p.findings)
	case err == nil && stat.Type != sys.TypeDir && stat.Type != sys.TypeLink:
		return p.findings.AddTypeViolation("", disk.GetKind(stat.Type), model.Dir)
	}
	return nil
}

// openRoot opens and locks the existing DEST, and fails if the stage may not change it.
func (p *Plan) openRoot(ctx context.Context, roots relpath.Set) (err error) {
	d := p.dest
	d.closeRoot()
	if p.mayChangeModes() && (d.record.Valid || p.Mode < ModeExact || p.Force) {
		restore := grantOwnerAccess(sys.WorkingDir, d.path)
		d.restorers = append(d.restorers, func() { restore(sys.WorkingDir) })
	}
	if d.root, err = disk.Open(d.path, p.Jobs); err != nil {
		return err
	}
	if err := d.root.Lock(ctx); err != nil {
		return err
	}
	if d.names, err = d.root.ListNames(""); err != nil {
		return err
	}
	if p.Mode < ModeExact && !d.record.Valid && state.HasMountPointMarker(d.root) {
		return fmt.Errorf("%s: %w", d.path, state.ErrNotMounted)
	}
	if !d.record.Valid && !d.isEmpty() {
		if err := p.checkNonWorkspace(ctx, roots); err != nil {
			return err
		}
	}
	if p.Mode < ModeExact || p.DryRun {
		return nil
	}
	d.restorers = append(d.restorers, d.root.FD.ClearImmutableFlags())
	return d.root.Dir().MakeWritable()
}

func (p *Plan) mayChangeModes() bool { return p.Mode >= ModeReplace && !p.DryRun }

// isEmpty ignores the temporary directory of a killed stage, and the marker beneath an overlay.
func (d *destination) isEmpty() bool {
	return !slices.ContainsFunc(d.names, func(name string) bool { return name != tempDirName && name != state.MountPointMarker })
}

// grantOwnerAccess grants the owner full access to the directory name. On failure, the first access reports the error.
func grantOwnerAccess(parent sys.FD, name string) (restore func(parent sys.FD)) {
	stat, err := parent.StatAt(name)
	if err != nil || stat.Type != sys.TypeDir || stat.Mode&0o700 == 0o700 {
		return func(sys.FD) {}
	}
	_ = parent.ChmodDir(name, stat.Mode|0o700)
	return func(parent sys.FD) { _ = parent.ChmodDir(name, stat.Mode) }
}

// grantAccessBelow calls grantOwnerAccess for path, which is relative to DEST and may be missing.
func (d *destination) grantAccessBelow(path string) {
	withParent := func(use func(parent sys.FD, name string)) {
		_ = d.root.WithParent(path, func(parent *disk.Dir, name string) error {
			use(parent.FD, name)
			return nil
		})
	}
	withParent(func(parent sys.FD, name string) {
		if stat, err := parent.StatAt(name); err == nil && !stat.MountRoot {
			restore := grantOwnerAccess(parent, name)
			d.restorers = append(d.restorers, func() { withParent(func(parent sys.FD, _ string) { restore(parent) }) })
		}
	})
}

func (d *destination) closeRoot() {
	for _, restore := range slices.Backward(d.restorers) {
		if !d.isModified {
			restore()
		}
	}
	if d.root != nil {
		d.root.Close()
	}
	d.root, d.restorers = nil, nil
}

func (d *destination) close(ctx context.Context) {
	d.closeRoot()
	if !d.isModified && !d.wasWorkspace {
		d.record.Valid = false // A failed stage does not make DEST a workspace.
	}
	d.record.Close(ctx)
}
