package pool

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// With a warm page cache, one worker for each core is fastest. On a cold disk or a network
// filesystem, more concurrent reads are faster. This file detects which case applies.

const (
	stallInterval = 4 * time.Millisecond
	// The cache is cold if coldReads of the first coldProbes calls of Worker.Err follow a disk read.
	coldProbes = 12
	coldReads  = 6
)

type coldProbe struct {
	remainingCount atomic.Int32
	// The pool's mutex guards these fields.
	blockCount    int64
	diskReadCount int
}

// growIfCacheIsCold detects a cold cache within the first few files, before growWhileStalled first runs.
func (p *pool) growIfCacheIsCold() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	_, blocks := sys.ReadResourceUsage()
	if p.cold.remainingCount.Add(-1) < coldProbes-1 && blocks > p.cold.blockCount {
		p.cold.diskReadCount++
	}
	p.cold.blockCount = blocks
	if p.cold.diskReadCount == coldReads {
		p.startMaxWorkers()
	}
}

// growWhileStalled adds workers while tasks wait and the cores are mostly idle. The kernel counts
// processor time in ticks, so a single idle interval counts only if there was a disk read in it.
func (p *pool) growWhileStalled(done <-chan struct{}, coreCount int) {
	for stallCount := 0; ; {
		since := time.Now()
		cpuBefore, blocksBefore := sys.ReadResourceUsage()
		select {
		case <-done:
			return
		case <-time.After(stallInterval):
		}
		cpu, blocks := sys.ReadResourceUsage()
		stallCount++
		if cpu-cpuBefore > time.Since(since)*time.Duration(coreCount)/2 {
			stallCount = 0
		}
		p.mutex.Lock()
		if len(p.queue) > 0 && (stallCount > 0 && blocks > blocksBefore || stallCount > 4) {
			p.startMaxWorkers()
		}
		p.mutex.Unlock()
	}
}

// startMaxWorkers starts workers up to p.maxWorkerCount. p.mutex must be locked, and a task must be pending.
func (p *pool) startMaxWorkers() {
	if sys.UsesDirectCalls() && runtime.GOMAXPROCS(0) <= p.maxWorkerCount {
		// A raw system call blocks its runtime processor (P), so reserve one per worker and one for other goroutines.
		runtime.GOMAXPROCS(p.maxWorkerCount + 1)
	}
	p.workerLimit = p.maxWorkerCount
	for p.workerCount < p.workerLimit {
		p.startWorker()
	}
}
