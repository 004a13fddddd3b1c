package stream

import (
	"sync/atomic"
	"time"
)

var detachesBlockedIO atomic.Bool

// DetachBlockedIO lets a call return while a read or write is still blocked. Only the CLI calls DetachBlockedIO: a read
// of standard input cannot be interrupted, and the process is about to exit.
func DetachBlockedIO() { detachesBlockedIO.Store(true) }

type readDeadliner interface{ SetReadDeadline(time.Time) error }

type writeDeadliner interface{ SetWriteDeadline(time.Time) error }

// waitForGoroutine waits until the I/O goroutine has closed done. setDeadline, if not nil, interrupts its I/O first.
func waitForGoroutine(done <-chan struct{}, setDeadline func(time.Time) error) {
	select {
	case <-done:
		return
	default:
	}
	if detachesBlockedIO.Load() {
		return
	}
	if setDeadline != nil && setDeadline(time.Now()) == nil {
		defer func() { _ = setDeadline(time.Time{}) }() // setDeadline fails only if the file was closed concurrently.
	}
	<-done
}
