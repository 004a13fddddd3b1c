//go:build !linux && !darwin

package sys

import (
	"errors"
	"time"
)

// These platforms do not have the descriptor-relative system calls that safe traversal needs, so
// every call fails. Git sources and archives need none of them.
const (
	Supported      = false
	NonBlocking    = 0
	WorkingDir  FD = -100
)

var errUnsupported = errors.ErrUnsupported

func OpenDirPath(string) (FD, error)            { return NoFD, errUnsupported }
func ListMountPoints() ([]string, error)        { return nil, errUnsupported }
func ReadResourceUsage() (time.Duration, int64) { return 0, 0 }
func GetOpenFileLimit() int                     { return 256 }
func WaitForForks()                             {}
func CheckWriteAccess(string) error             { return errUnsupported }

func (FD) OpenDirNoSymlinks(string) (FD, error)        { return NoFD, errUnsupported }
func (FD) OpenDir(string) (FD, error)                  { return NoFD, errUnsupported }
func (FD) OpenFile(string) (FD, error)                 { return NoFD, errUnsupported }
func (FD) Create(string, uint16) (FD, error)           { return NoFD, errUnsupported }
func (FD) Close() error                                { return errUnsupported }
func (FD) Stat() (Stat, error)                         { return Stat{}, errUnsupported }
func (FD) StatAt(string) (Stat, error)                 { return Stat{}, errUnsupported }
func (FD) StatDir() (Stat, error)                      { return Stat{}, errUnsupported }
func (FD) List([]byte, func([]byte, Type) bool) error  { return errUnsupported }
func (FD) Readlink(string, []byte) (string, error)     { return "", errUnsupported }
func (FD) ReadAtLeast([]byte, int64, int) (int, error) { return 0, errUnsupported }
func (FD) WriteAt([]byte, int64) error                 { return errUnsupported }
func (FD) Truncate(int64) error                        { return errUnsupported }
func (FD) Sync() error                                 { return errUnsupported }
func (FD) Chmod(uint16) error                          { return errUnsupported }
func (FD) ChmodDir(string, uint16) error               { return errUnsupported }
func (FD) Chown(int, int) error                        { return errUnsupported }
func (FD) ChownLink(string, int, int) error            { return errUnsupported }
func (FD) Mkdir(string, uint16) error                  { return errUnsupported }
func (FD) Symlink(string, string) error                { return errUnsupported }
func (FD) Unlink(string) error                         { return errUnsupported }
func (FD) Rmdir(string) error                          { return errUnsupported }
func (FD) Rename(string, FD, string) error             { return errUnsupported }
func (FD) RenameNew(string, FD, string) error          { return errUnsupported }
func (FD) TryLock() (bool, error)                      { return false, errUnsupported }
func (FD) SetImmutable(bool) (bool, error)             { return false, errUnsupported }
func (FD) SyncFilesystem() error                       { return errUnsupported }
func (FD) TryLockShared() (bool, error)                { return false, errUnsupported }
func (FD) TryLockExclusive() (bool, error)             { return false, errUnsupported }
func (FD) SetTimes(_, _ time.Time) error               { return errUnsupported }
func (FD) SetTimesAt(_ string, _, _ time.Time) error   { return errUnsupported }
func (FD) ClearImmutableFlags() func()                 { return func() {} }
func (FD) ReadAttributes() (Attributes, error)         { return Attributes{}, errUnsupported }
func (FD) SetAttributes(Attributes) error              { return errUnsupported }
func (FD) IdentifyAt(string) (Identity, error)         { return Identity{}, errUnsupported }
func (FD) GetFreeBytes() (int64, error)                { return 0, errUnsupported }
func (FD) OpenToOverwrite(string, uint16) (FD, error)  { return NoFD, errUnsupported }
func (FD) SetFlags(Attributes) error                   { return errUnsupported }
func (FD) ClearInheritedAttributes() error             { return errUnsupported }
func (FD) GetTotalBytes() (int64, error)               { return 0, errUnsupported }
