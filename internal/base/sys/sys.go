// Package sys contains every system call that accesses a tree, and every OS-specific file.
//
// Calls are relative to a directory descriptor, never follow a symlink, retry on EINTR
// and return bare error numbers, to which the caller adds the path.
// A fallback is used only where a system call is missing, never where it fails.
package sys

import (
	"sync/atomic"
	"time"
)

// FD is an open file or directory.
type FD int

// NoFD represents a descriptor that is not open.
const NoFD FD = -1

// SharedTable is the descriptor table of every thread outside WithUnsharedTable.
var SharedTable = new(Table)

// Type is the file-type field of a mode, numbered as in a directory entry.
type Type uint8

// The types that have the same number on all POSIX systems.
const (
	TypeUnknown Type = 0
	TypeFIFO    Type = 1
	TypeDir     Type = 4
	TypeFile    Type = 8
	TypeLink    Type = 10
	TypeSocket  Type = 12
)

// Stat contains the fields of an inode that snapfreeze uses.
type Stat struct {
	Inode        uint64
	Size, Blocks int64  // Size is in bytes; Blocks is the number of allocated 512-byte blocks
	Mtime, Ctime int64  // modification and status change times, in nanoseconds since the Unix epoch
	Atime        int64  // access time, in nanoseconds since the Unix epoch
	Device       uint32 // device number: a 12-bit major and a 20-bit minor on Linux, the 32-bit dev_t on macOS
	Links        uint32
	UID, GID     uint32
	Mode         uint16 // permission, setuid, setgid and sticky bits
	Type         Type
	Sparse       bool
	MountRoot    bool // set by StatAt and StatDir, if ReportsMounts is true
}

// IsSameInode reports whether s and other describe the same file.
func (s Stat) IsSameInode(other Stat) bool {
	return s.Inode == other.Inode && s.Device == other.Device
}

// SetTime sets the open file's access and modification times to t.
func (d FD) SetTime(t time.Time) error { return d.SetTimes(t, t) }

// SetTimeAt sets the access and modification times of name to t, without following it.
func (d FD) SetTimeAt(name string, t time.Time) error { return d.SetTimesAt(name, t, t) }

// maxThreadCount exceeds the number of threads that any command starts.
const maxThreadCount = 1024

var useDirectCalls atomic.Bool

// UseDirectCalls makes the per-file system calls bypass Go's scheduler. That is faster, but a call that blocks
// delays other goroutines, and the pool then raises GOMAXPROCS. Only the CLI should call UseDirectCalls.
func UseDirectCalls() {
	useDirectCalls.Store(true)
	// The first timer opens the runtime's poller, which is fatal if no descriptor is available.
	time.AfterFunc(time.Hour, func() {}).Stop()
	recordStartupDescriptors()
}

// UsesDirectCalls reports whether UseDirectCalls was called.
func UsesDirectCalls() bool { return useDirectCalls.Load() }
