// Package scan lists a source, checks its entries against a policy and, optionally, hashes its files.
package scan

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync/atomic"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// eagerBytes is the number of bytes that are hashed before the tree's total size is known. Eager hashing avoids a second
// pass for most trees, and this limit bounds the wasted work for an oversized tree.
const eagerBytes = 1 << 30

// Reading a file of up to cheapBytes costs about as much as a stat, so it does not count toward eagerBytes.
const cheapBytes = 4 << 10

// Job configures Run.
type Job struct {
	// Checker checks the tree. If it is nil, only the limits of a comparison apply.
	Checker *rules.Checker
	// Check, if set, replaces Checker.Check, for a caller that checks the tree in another layout.
	Check func(listed *model.Tree) (rules.Findings, error)
	// Skip excludes paths in addition to the checker's policy.
	Skip relpath.Filter
	// Hash, if set, is the algorithm with which all files are hashed, unless the tree is refused.
	Hash model.Algorithm
	// Expected, if set, limits hashing to the files that could equal the file at the same path in Expected.
	Expected *model.Entry
	// Jobs is the number of workers; 0 selects the default.
	Jobs int
}

// Run lists, checks and hashes a source. Violations are added to findings. The error reports a failure, or a violation
// that prevented hashing. The result is nil unless the entire tree was checked.
func Run(ctx context.Context, from source.Source, job Job, findings *rules.Findings) (*model.Entry, error) {
	if job.Checker == nil {
		job.Checker = newComparisonChecker(job.Expected)
	}
	if job.Check == nil {
		job.Check = func(listed *model.Tree) (rules.Findings, error) { return job.Checker.Check(ctx, listed) }
	}
	scheduler := newHashScheduler(ctx, job)
	listed, listErr := from.List(ctx, scheduler.request)
	if listed == nil {
		return nil, listErr
	}
	found, err := job.Check(listed)
	*findings = append(*findings, found...)
	switch {
	case err != nil && listErr != nil:
		return nil, listErr
	case err != nil:
		return nil, err
	case job.Hash == "":
		return listed.Root, listErr
	case job.Expected == nil && (listErr != nil || findings.Err() != nil):
		return listed.Root, cmp.Or(listErr, rules.ErrViolation)
	}
	if err := scheduler.hashRemainingFiles(ctx, from, listed.Root, findings); err != nil {
		return nil, errors.Join(listErr, err) // A file that could not be read must not be reported as modified.
	}
	return listed.Root, listErr
}

// newComparisonChecker returns a checker that rejects only a tree too deep or too large to list. The sizes in expected bound the
// bytes read.
func newComparisonChecker(expected *model.Entry) *rules.Checker {
	var policy rules.Policy
	if expected != nil {
		policy.MaxEntries, policy.MaxTotalSize = new(rules.DefaultMaxEntries+rules.Limit(expected.ComputeRequiredMaxEntries())), new(rules.NoLimit)
	}
	checker, _ := rules.Compile(policy, rules.ForDiff) // This policy is valid.
	return checker
}

// hashScheduler decides which files are read while the source lists them, and reads the others afterwards.
type hashScheduler struct {
	request source.Request
	job     *content.Job
	jobs    int
	budget  atomic.Int64
	unsized unsizedFiles
}

func newHashScheduler(ctx context.Context, job Job) *hashScheduler {
	h := &hashScheduler{
		request: source.Request{ScanLimits: job.Checker.ScanLimits(), Skip: job.Skip},
		job:     content.NewJob(ctx, job.Hash), jobs: job.Jobs,
	}
	limits := h.request.ScanLimits
	switch {
	case job.Hash == "":
	case job.Expected != nil:
		h.job.Progress.AddExpected(job.Expected, nil)
		h.request.Hash, h.request.Expected, h.request.ShouldHash = h.job, job.Expected, h.hasCompatibleSize
	// If eager hashing could exceed a limit, no byte is read before all sizes are checked.
	case min(limits.MaxFileSize, limits.MaxFiles) == int64(rules.NoLimit) &&
		limits.MaxTotalSize >= int64(rules.DefaultMaxTotalSize):
		h.budget.Store(eagerBytes)
		h.request.Hash, h.request.ShouldHash = h.job, h.reserveEagerBytes
	}
	return h
}

func (h *hashScheduler) reserveEagerBytes(entry, _ *model.Entry, _ int64) bool {
	return entry.Size <= cheapBytes || h.budget.Load() >= 0 && h.budget.Add(-entry.Size) >= 0
}

func (h *hashScheduler) hasCompatibleSize(entry, expected *model.Entry, storedBytes int64) bool {
	if expected.Size == model.UnknownSize && entry.Size > pool.BufferSize {
		h.unsized.addFile(entry, storedBytes)
		return false
	}
	return expected.Size == entry.Size || expected.Size == model.UnknownSize
}

func (h *hashScheduler) hashRemainingFiles(ctx context.Context, files source.Files, root *model.Entry, findings *rules.Findings) error {
	isUnread := func(entry *model.Entry) bool { return entry.Kind == model.File && !entry.Hashed }
	if h.request.Expected != nil {
		if err := h.unsized.checkHoles(root, findings); err != nil {
			return err
		}
		isUnread = h.unsized.containsFile
	}
	if h.request.Expected != nil && len(h.unsized.files) == 0 || !root.ContainsMatch(isUnread) {
		return nil
	}
	h.job.Progress.AddExpected(root, isUnread)
	var failures disk.ErrorCollector
	err := source.ForEachFile(ctx, h.jobs, files, root, isUnread,
		func(w *pool.Worker, reader source.Reader, dir string, entry *model.Entry) error {
			failures.Append(source.Read(w, reader, dir, entry, content.Transfer{Job: h.job}))
			return nil
		})
	if err != nil || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return failures.Err()
}

// OpenWithFindings is like disk.Open, but also adds a finding if a run has made the directory unreadable.
func OpenWithFindings(path string, jobs int, findings *rules.Findings) (*disk.Root, error) {
	root, err := disk.Open(path, jobs)
	if _, statErr := os.Lstat(path); statErr == nil {
		findings.AddErrorFindings(path, &err)
	}
	return root, err
}
