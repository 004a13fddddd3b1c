package sys

import (
	"math"
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// closeBatchSize keeps descriptor numbers below 64. Above that limit, the kernel blocks every thread while it grows the table.
const closeBatchSize = 32

// Table is a file descriptor table: either the process's shared table or a thread's unshared table.
type Table struct {
	// pending is the bitmask of the descriptors that CloseAll will close.
	pending atomic.Uint64
}

// canCloseInBatches reports whether close_range is available and the descriptor limit is sufficient.
// It probes with an invalid range, for which a kernel that supports close_range returns EINVAL.
var canCloseInBatches = sync.OnceValue(func() bool {
	_, _, errno := unix.Syscall(unix.SYS_CLOSE_RANGE, 1, 0, 0)
	return errno == unix.EINVAL && GetOpenFileLimit() >= 4*closeBatchSize
})

// CloseDeferred closes the read-only descriptor d, possibly later. Consecutive descriptors are closed with one system call.
func (t *Table) CloseDeferred(d FD) {
	if d >= 64 || !canCloseInBatches() {
		_ = d.Close()
	} else if bits.OnesCount64(t.pending.Add(1<<d)) >= closeBatchSize {
		t.CloseAll()
	}
}

// CloseAll closes the descriptors that were passed to CloseDeferred.
func (t *Table) CloseAll() { closeDescriptors(t.pending.Swap(0)) }

func closeDescriptors(descriptors uint64) {
	for descriptors != 0 {
		first := bits.TrailingZeros64(descriptors)
		end := first + bits.TrailingZeros64(^(descriptors >> first))
		_ = FD(first).invokeIntegerSyscall(unix.SYS_CLOSE_RANGE, uintptr(end-1), 0)
		descriptors = descriptors >> end << end
	}
}

// startupDescriptors is the bitmask of the descriptors that were open when UseDirectCalls ran, or 0 if unknown. It
// includes the Go runtime's descriptors, which the runtime may use on any thread.
var startupDescriptors uint64

func recordStartupDescriptors() {
	var probes [64]unix.PollFd
	for i := range probes {
		probes[i].Fd = int32(i)
	}
	if _, err := unix.Poll(probes[:], 0); err != nil {
		return
	}
	var open uint64
	for i, probe := range probes {
		if probe.Revents&unix.POLLNVAL == 0 {
			open |= 1 << i
		}
	}
	if bits.OnesCount64(open) < closeBatchSize { // With more open descriptors, a runtime descriptor could be above 63.
		startupDescriptors = open
	}
}

// WithUnsharedTable runs work on a thread with its own descriptor table, which avoids contention on its lock and
// reference counts. Of the descriptors that the program has opened, only keep is valid there. If unsharing fails,
// work receives SharedTable. The calling goroutine must exit afterwards, which terminates the thread.
func WithUnsharedTable(keep FD, work func(*Table)) {
	if startupDescriptors == 0 || keep >= 64 || !canCloseInBatches() {
		work(SharedTable)
		return
	}
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() {
		// The main thread never exits, and /proc/self/fd shows its table. While it is locked here, no other goroutine runs on it.
		defer runtime.UnlockOSThread()
		var other sync.WaitGroup
		other.Go(func() { WithUnsharedTable(keep, work) })
		other.Wait()
		return
	}
	if unix.CloseRange(64, math.MaxUint32, unix.CLOSE_RANGE_UNSHARE) != nil {
		runtime.UnlockOSThread()
		work(SharedTable)
		return
	}
	// A duplicate of any other descriptor would keep its lock, lease or pipe open.
	closeDescriptors(^startupDescriptors &^ (1 << keep))
	own := new(Table)
	work(own)
	own.CloseAll()
	_ = keep.Close() // The thread may exit after the caller has returned.
}
