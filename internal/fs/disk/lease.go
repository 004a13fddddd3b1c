package disk

import (
	"errors"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

const (
	// leaseTimeout exceeds the 45 s after which Linux breaks a lease. It is the total for all files of a tree.
	leaseTimeout = 50 * time.Second
	forkTimeout  = 5 * time.Second
)

var errLeased = errors.New("timed out waiting for another program, such as a file server, to release its lease on the file")

// leaseWait accumulates the time elapsed waiting for other programs' leases.
type leaseWait struct{ elapsed atomic.Int64 }

// retryOpen repeats an open that failed on a write lease. The first attempt has signalled the lease's holder.
// It polls, since a blocking open could not be canceled, and would block on a FIFO.
func (l *leaseWait) retryOpen(checkCancelled func() error, open func() error) error {
	for delay := time.Millisecond; ; delay = min(2*delay, 50*time.Millisecond) {
		elapsed := time.Duration(l.elapsed.Add(int64(delay)))
		if elapsed >= leaseTimeout {
			return errLeased
		}
		if err := checkCancelled(); err != nil {
			return err
		}
		time.Sleep(delay)
		if err := open(); !errors.Is(err, syscall.EAGAIN) {
			return err
		}
	}
}

func (d *Dir) openLeased(name string) (fd sys.FD, err error) {
	checkCancelled := func() error { return nil }
	if d.Worker != nil {
		checkCancelled = d.Worker.Err
	}
	err = d.Root.leases.retryOpen(checkCancelled, func() (err error) { fd, err = d.FD.OpenFile(name); return err })
	return fd, err
}

// waitUntilExecutable waits until the new file name has no writer. A child process that another goroutine forked while
// the file was open inherits the descriptor until its exec, and until then executing the file fails with ETXTBSY. Errors
// are ignored, because the file is already complete.
func (d *Dir) waitUntilExecutable(name string) {
	fd, err := d.FD.OpenFile(name)
	if err != nil {
		return
	}
	defer fd.Close()
	for deadline := time.Now().Add(forkTimeout); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
		hasWriter, err := fd.HasWriter()
		if err != nil {
			sys.WaitForForks() // This fallback is less exact: a child closes its descriptors shortly after WaitForForks returns.
			return
		}
		if !hasWriter {
			_ = fd.DropLease()
			return
		}
	}
}
