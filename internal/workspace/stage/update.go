package stage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

var tempDirName = disk.FormatTempName("", "stage")

// update changes an existing DEST, for a merge or a reset. The new copies are created and verified
// in a temporary directory first, so that a damaged snapshot is detected before anything is deleted.
type update struct {
	*copyJob
	// sharedDirs contains the directories in which entries that are not in the stack are kept. It is nil for a reset.
	sharedDirs map[string]*model.Entry
	// retained lists the paths that count as correct without being read.
	retained []string
	tempName string
	steps    []step
}

func newUpdate(job *copyJob) *update {
	u := &update{copyJob: job, tempName: tempDirName}
	for job.expected.FindChild(u.tempName) != nil {
		u.tempName += "_"
	}
	return u
}

// isOutOfScope selects the entries of DEST that the stage neither reads nor changes.
func (u *update) isOutOfScope(dir, name string, _ bool) bool {
	if parent, isShared := u.sharedDirs[dir]; isShared {
		return parent.FindChild(name) == nil && !u.roots.Has(relpath.Join(dir, name))
	}
	return dir == "" && name == u.tempName
}

// planSteps scans DEST, lists the changes, and computes the steps.
func (u *update) planSteps(ctx context.Context, reuse reusePolicy) error {
	scanner := &destinationScanner{
		root: u.dest.root, expected: u.expected, job: u.copier.Job, skip: u.isOutOfScope, reuse: reuse, readsAll: !u.SkipChanges || u.sharedDirs != nil,
	}
	actual, err := scanner.scan(ctx)
	if err != nil {
		return err
	}
	mounts, _ := u.dest.root.ListMounts() // Without the mount table, deletion still stops at a mount.
	retained := slices.Clone(u.retained)
	for _, mount := range mounts {
		if u.Mounts && slices.Contains(u.stack.Targets(), mount) {
			retained, actual = append(retained, mount), actual.WithEntry(mount, u.expected.Lookup(mount))
		}
	}
	planner := &stepPlanner{
		canReplace: u.Mode >= ModeReplace, sharedDirs: u.sharedDirs, mounts: mounts,
		retained: relpath.NewSet(retained...), reusable: scanner.findReusableSubtrees(actual), recopiesReusable: reuse.recopies,
	}
	u.steps = planner.planDir("", actual, u.expected)
	if !u.SkipChanges {
		u.Changes = u.listChanges(actual, u.expected)
	}
	*u.findings = append(*u.findings, planner.refusals...)
	return planner.refusals.Err()
}

// applySteps executes the steps. prepareRoot runs just before DEST's entries are changed.
func (u *update) applySteps(ctx context.Context, prepareRoot func() error) error {
	u.dest.record.SetOwner(u.Owner)
	err := u.tryApplySteps(ctx, prepareRoot)
	if errors.Is(err, syscall.EXDEV) { // Overlayfs cannot rename a lower directory. Without reuse, none is renamed.
		u.SkipChanges = true
		if err = u.planSteps(ctx, reusePolicy{}); err == nil {
			err = u.tryApplySteps(ctx, prepareRoot)
		}
	}
	return err
}

func (u *update) tryApplySteps(ctx context.Context, prepareRoot func() error) (err error) {
	root, record := u.dest.root, u.dest.record
	swapper := &swapper{root: root, tempName: u.tempName, canChmod: u.Mode >= ModeReplace, mtimeOf: u.mtimes.GetMtime}
	if err := swapper.checkWritable("", u.steps); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Dir().RemoveAll(context.WithoutCancel(ctx), u.tempName)) }()
	if err := cmp.Or(u.copyFreeingSpace(ctx, swapper), ctx.Err()); err != nil {
		return err
	}
	u.dest.isModified = true
	record.GitInit = record.GitInit || u.GitInit
	_ = record.Save() // saveRecord reports an unwritable record at the end of a reset.
	if err := prepareRoot(); err != nil {
		return err
	}
	return swapper.updateDir(ctx, "", u.expected, u.steps)
}
