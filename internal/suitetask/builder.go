package suitetask

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/suitefile"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/capture"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/tree"
)

// BuildOptions are the settings of Suite.Build.
type BuildOptions struct {
	// Session stores the snapshots in StorePath. If StorePath is empty, only digests are computed, and the
	// bases are not read.
	Session   *capture.Session
	StorePath string
	// Pins is the current lock file.
	Pins Pins
	// Hash, if empty, defaults to the algorithm of the task's base or of its line in the lock file.
	Hash                 manifest.Algorithm
	WorldReadable, Fetch bool
	Jobs                 int

	// reportUnmatched, if set, receives the error for a table's unmatched patterns, and the build continues.
	// If it is nil and there is no store, patterns are not checked. Tasks of different tables call it concurrently.
	reportUnmatched func(*suitefile.Table, error)
	// getRulePolicy, if set, replaces a task's policy for the suite rules.
	getRulePolicy func(taskName string) policy.Policy
}

// Snapshot is one of a task's snapshots.
type Snapshot struct {
	Name, Path   string
	Digest, Base manifest.Digest
	Bytes        int64
	Labels       map[string]string

	task Task
	// changedPaths describes the difference from the pinned snapshot, if the store contains that snapshot.
	changedPaths string
}

type builder struct {
	BuildOptions
	suite         *Suite
	bases         map[manifest.Digest]*base
	patternChecks map[*suitefile.Table]*patternCheck
	repositories  map[string]*repository
	// jobsPerTask is the value of capture.Request.Jobs for each task.
	jobsPerTask int
}

// Build captures tasks in parallel and applies every rule but lock-outdated and git-unstaged. A task with an error-level
// finding may be incomplete, but does not stop the others. After any other failure no further task starts.
func (s *Suite) Build(ctx context.Context, tasks []Task, options BuildOptions) (snapshots []Snapshot, findings rules.Findings, err error) {
	b := &builder{
		BuildOptions: options, suite: s,
		bases: map[manifest.Digest]*base{}, patternChecks: map[*suitefile.Table]*patternCheck{},
		repositories: map[string]*repository{},
	}
	if findings = s.checkStoreOutsideTasks(); len(findings) > 0 {
		return nil, findings, rules.ErrViolation
	}
	if err := b.initSharedState(tasks); err != nil {
		return nil, nil, err
	}
	// A task waits for git part of the time, so run two tasks per core to saturate the CPU.
	jobCount := cmp.Or(options.Jobs, 2*runtime.GOMAXPROCS(0))
	workerCount := max(1, min(jobCount, len(tasks)))
	b.jobsPerTask = max(1, jobCount/workerCount)

	progress := cmp.Or(tree.GetProgress(ctx), new(tree.Progress))
	progress.TotalTasks.Store(int64(len(tasks)))
	if err := b.checkUnselectedTables(ctx); err != nil {
		return nil, nil, cmp.Or(ctx.Err(), err)
	}
	results, errs := make([]taskBuilder, len(tasks)), make([]error, len(tasks))
	var nextIndex atomic.Int64
	var workers sync.WaitGroup
	for range workerCount {
		workers.Go(func() {
			for index := nextIndex.Add(1) - 1; index < int64(len(tasks)) && ctx.Err() == nil; index = nextIndex.Add(1) - 1 {
				results[index] = taskBuilder{builder: b, task: tasks[index]}
				if errs[index] = results[index].build(ctx); errs[index] != nil {
					nextIndex.Store(int64(len(tasks))) // Earlier tasks still finish, so the first error is always the same.
				}
				progress.Tasks.Add(1)
			}
		})
	}
	workers.Wait()
	for _, base := range b.bases {
		base.close()
	}
	for _, result := range results {
		snapshots, findings = append(snapshots, result.snapshots...), append(findings, result.findings...)
	}
	return snapshots, findings, cmp.Or(ctx.Err(), cmp.Or(errs...))
}

// initSharedState creates the state that tasks share, before any of them starts.
func (b *builder) initSharedState(tasks []Task) error {
	for _, task := range tasks {
		if b.StorePath != "" || b.reportUnmatched != nil {
			b.patternChecks[task.Table] = new(patternCheck)
		}
		if table := task.Table; !table.IsDirectory() {
			shared := cmp.Or(b.repositories[table.Repo], new(repository))
			shared.revisions, b.repositories[table.Repo] = append(shared.revisions, table.Revision, table.SolutionRevision), shared
		}
		if task.Table.On == "" {
			continue
		}
		digest, found := b.Pins.Lookup(task.Table.On)
		if !found {
			return task.Table.WrapError("on", fmt.Errorf(
				"the lock file has no name %q; add it with capture --lock --name", task.Table.On))
		}
		if b.bases[digest] == nil {
			b.bases[digest] = &base{digest: digest}
		}
		b.bases[digest].userCount.Add(1)
	}
	return nil
}

// newRequest returns the capture settings that all of a task's snapshots share.
func (b *builder) newRequest(task Task) capture.Request {
	pinned, _ := b.Pins.Lookup(task.Name)
	baseDigest, _ := b.Pins.Lookup(task.Table.On)
	return capture.Request{
		Policy: buildPolicy(b.suite.File, task.Table, task.Name), DisplayPrefix: task.Name, Ignore: task.Table.Ignore,
		Hash:          cmp.Or(b.Hash, baseDigest.Algorithm, pinned.Algorithm, manifest.BLAKE3),
		WorldReadable: b.WorldReadable, Jobs: b.jobsPerTask, SkipPatternCheck: true,
	}
}

func (s *Suite) newRuleReporter(options BuildOptions, table *suitefile.Table, taskName string) (*reporter, error) {
	if options.getRulePolicy != nil {
		return newReporter(taskName, options.getRulePolicy(taskName))
	}
	return newReporter(taskName, buildPolicy(s.File, table, taskName))
}
