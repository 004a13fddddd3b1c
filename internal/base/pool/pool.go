// Package pool runs tasks on a bounded number of workers. Tasks may add tasks. They run in LIFO order, so a traversal is
// depth-first and its queue remains short.
package pool

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// BufferSize is the number of bytes that a worker reads per call.
const BufferSize = 256 << 10

const (
	maxWorkers           = 32
	descriptorsPerWorker = 6
	reservedDescriptors  = 64
	// A worker can use two threads: one blocked in a system call, and one that runs its runtime processor (P). Two more
	// threads are reserved for other programs.
	threadsPerWorker = 4
	// The approximate number of tasks that amortizes the cost of starting a thread.
	tasksBeforeUnsharing = 32
)

// The extra page lets a read request one byte more than it expects, to detect that a file grew.
type buffer [BufferSize + 4096]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// getThreadLimitedWorkerCount returns the number of workers that the thread limits allow.
var getThreadLimitedWorkerCount = sync.OnceValue(func() int {
	workers := max(1, sys.CountAvailableThreads()/threadsPerWorker)
	if sys.UsesDirectCalls() && workers < runtime.GOMAXPROCS(0) {
		runtime.GOMAXPROCS(workers) // The garbage collector also uses a thread for each processor.
	}
	return workers
})

// Task is a unit of work. The first error stops the pool.
type Task func(*Worker) error

// Worker executes tasks.
type Worker struct {
	// Buffer is a scratch buffer, one page longer than BufferSize.
	Buffer []byte
	// Table contains the descriptors that the worker opens.
	Table *sys.Table
	pool  *pool
}

type pool struct {
	ctx     context.Context
	stopped atomic.Bool
	exited  sync.WaitGroup
	cold    coldProbe
	// root is the only descriptor that the tasks share, or NoFD if they may share any descriptor.
	root sys.FD

	mutex          sync.Mutex
	wake           sync.Cond
	queue          []Task
	startedCount   int
	shouldUnshare  int
	workerCount    int
	idleCount      int
	workerLimit    int
	maxWorkerCount int
	err            error
}

// Run runs the task first and all tasks that it adds, on jobs workers. If jobs is 0, it starts one worker per core, and
// adds workers while they are blocked on disk I/O.
func Run(ctx context.Context, jobs int, first Task) error {
	return RunWithUnsharedFDTable(ctx, jobs, sys.NoFD, first)
}

// RunWithUnsharedFDTable is like Run, for tasks that use only root and the descriptors that they open and close
// themselves. After sys.UseDirectCalls, each worker can then have its own file descriptor table, which is faster.
func RunWithUnsharedFDTable(ctx context.Context, jobs int, root sys.FD, first Task) error {
	maxWorkerCount := max(1, min(maxWorkers, getThreadLimitedWorkerCount(), (sys.GetOpenFileLimit()-reservedDescriptors)/descriptorsPerWorker))
	p := &pool{ctx: ctx, queue: []Task{first}, shouldUnshare: 1, workerCount: 1, workerLimit: min(jobs, maxWorkerCount), maxWorkerCount: maxWorkerCount}
	p.wake.L = &p.mutex
	p.root = root
	if !sys.UsesDirectCalls() || maxWorkerCount < maxWorkers { // Unsharing a table needs an additional thread.
		p.root = sys.NoFD
	}
	if jobs <= 0 {
		p.workerLimit = min(runtime.GOMAXPROCS(0), maxWorkerCount)
		done := make(chan struct{})
		defer close(done)
		p.cold.remainingCount.Store(coldProbes)
		go p.growWhileStalled(done, p.workerLimit)
	}
	p.runWorker()
	p.exited.Wait()
	sys.SharedTable.CloseAll()
	return p.err
}

func (p *pool) startWorker() {
	p.workerCount++
	p.exited.Go(p.runWorker)
}

func (p *pool) runWorker() {
	if shouldUnshare := p.runTasks(sys.SharedTable, p.root != sys.NoFD); shouldUnshare {
		p.exited.Go(func() { sys.WithUnsharedTable(p.root, func(table *sys.Table) { p.runTasks(table, false) }) })
	}
}

// runTasks returns when all tasks are done or, if mayUnshare is set, when the worker should unshare its descriptor table.
func (p *pool) runTasks(table *sys.Table, mayUnshare bool) (shouldUnshare bool) {
	scratch := buffers.Get().(*buffer)
	defer buffers.Put(scratch)
	worker := &Worker{Buffer: scratch[:], Table: table, pool: p}

	p.mutex.Lock() // Unlock is not deferred, because the mutex is unlocked while a task may panic.
	for p.shouldUnshare > 0 {
		last := len(p.queue) - 1
		if last < 0 {
			p.idleCount++
			p.wake.Wait()
			p.idleCount--
			continue
		}
		if mayUnshare && p.startedCount >= tasksBeforeUnsharing {
			p.mutex.Unlock()
			return true
		}
		p.startedCount++
		task := p.queue[last]
		p.queue[last], p.queue = nil, p.queue[:last]
		p.mutex.Unlock()
		err := worker.Err()
		if err == nil {
			err = task(worker)
		}
		p.mutex.Lock()
		if err != nil && p.err == nil {
			p.err = err
			p.stopped.Store(true)
		}
		p.shouldUnshare--
	}
	p.wake.Broadcast()
	p.mutex.Unlock()
	return false
}

// Go adds a task to the pool's queue.
func (w *Worker) Go(task Task) {
	p := w.pool
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.queue = append(p.queue, task)
	p.shouldUnshare++
	if p.idleCount > 0 {
		p.wake.Signal()
	} else if p.workerCount < p.workerLimit {
		p.startWorker()
	}
}

// Err returns an error if the task should stop.
func (w *Worker) Err() error {
	if w.pool.cold.remainingCount.Load() > 0 {
		w.pool.growIfCacheIsCold()
	}
	if w.pool.stopped.Load() {
		return context.Canceled // Run returns the error that stopped the pool.
	}
	return w.pool.ctx.Err()
}

// RunParts calls part for each index from 0 to count-1, and waits for all calls. Idle workers also execute these calls.
func (w *Worker) RunParts(count int, part func(w *Worker, index int) error) error {
	var (
		next      atomic.Int64
		remaining sync.WaitGroup
		failure   atomic.Pointer[error]
	)
	remaining.Add(count)
	runParts := func(w *Worker) error {
		for index := int(next.Add(1)) - 1; index < count; index = int(next.Add(1)) - 1 {
			if failure.Load() == nil {
				err := w.Err()
				if err == nil {
					err = part(w, index)
				}
				if err != nil {
					failure.CompareAndSwap(nil, new(err))
				}
			}
			remaining.Done()
		}
		return nil
	}
	for range min(count, runtime.GOMAXPROCS(0)) - 1 {
		w.Go(runParts)
	}
	_ = runParts(w)
	remaining.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}
