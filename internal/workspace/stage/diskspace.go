package stage

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// copyFreeingSpace creates the copies that the steps need. On a full disk it deletes the old entries first.
func (u *update) copyFreeingSpace(ctx context.Context, swapper *swapper) error {
	needed := selectEntriesToCopy(u.expected, u.steps)
	err := u.copyToTempDir(ctx, needed)
	if !isDiskFull(err) {
		return err
	}
	if removeErr := u.dest.root.Dir().RemoveAll(ctx, u.tempName); removeErr != nil || !u.dest.wasWorkspace && !u.mayHaveDiskSpace(needed) {
		return errors.Join(err, removeErr)
	}
	if err := u.verifyAllFiles(ctx); err != nil {
		return err
	}
	u.dest.isModified = true
	if err := swapper.deleteObsoleteEntries(ctx, u.steps); err != nil {
		return err
	}
	if err := u.copyToTempDir(ctx, needed); err != nil {
		return fmt.Errorf("copy after deleting the old entries: %w", err)
	}
	return nil
}

// mayHaveDiskSpace reports whether needed may fit on the disk, so that a non-workspace directory loses no files otherwise.
func (u *update) mayHaveDiskSpace(needed *model.Entry) bool {
	freeBytes, err := u.dest.root.FD.GetFreeBytes()
	isUnknown := err != nil
	for _, obsolete := range listObsoleteEntries("", u.steps) {
		freeBytes += obsolete.entry.Size
		isUnknown = isUnknown || obsolete.entry.IsDir()
	}
	return isUnknown || needed.Summarize().Bytes <= freeBytes
}

func (u *update) copyToTempDir(ctx context.Context, needed *model.Entry) error {
	root := u.dest.root.Dir()
	if err := root.RemoveAll(ctx, u.tempName); err != nil {
		return err
	}
	if err := root.FD.Mkdir(u.tempName, 0o700); err != nil {
		return root.WrapError("mkdir", u.tempName, err)
	}
	grantOwnerAccess(root.FD, u.tempName) // A default ACL may have masked the mode.
	temp, err := u.dest.root.OpenSubRoot(u.tempName)
	if err != nil {
		return err
	}
	defer temp.Close()
	if record := u.dest.record; record.Valid {
		// The copies inherit DEST's recorded attributes, not the attributes that a run set on DEST.
		private := record.Attributes
		private.UID, private.Mode = temp.Stat.UID, private.Mode&0o2000|0o700
		if err := temp.FD.SetAttributes(private); err != nil {
			return temp.WrapError("set the attributes of", "", err)
		}
	}
	return u.copyInto(ctx, needed, temp)
}
