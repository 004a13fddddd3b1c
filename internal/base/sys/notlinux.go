//go:build !linux

package sys

import (
	"errors"
	"os"
)

// Only Linux has leases, capabilities, subvolumes, clones into an open file, a stat that marks mount points,
// and a limit that counts threads. Elsewhere each query returns the conservative result, and tuning has no effect.

func ReportsMounts() bool                 { return false }
func (FD) Clone(FD) error                 { return errors.ErrUnsupported }
func (FD) HasWriter() (bool, error)       { return false, errors.ErrUnsupported }
func (FD) DropLease() error               { return nil }
func (FD) HasCapabilities() (bool, error) { return false, nil }
func CountAvailableThreads() int          { return maxThreadCount }
func ReadFileClock() int64                { return 0 }
func SetPipeSize(*os.File)                {}
func (FD) PunchHole(int64, int64)         {}
func (FD) MakeSubvolumeWritable() error   { return errors.ErrUnsupported }
func (FD) IsCtimeReliable() bool          { return false }
