// Package suite captures the tasks of a suite file into a store, checks that none leaks its solution, and pins their
// digests in a lock file. docs/suites.md is the reference for the file format and the rules.
//
// An error that matches [policy.ErrViolation] is returned with error-level findings. An error that matches
// [io/fs.ErrInvalid] indicates an invalid argument or suite file, and names the line and the task. Any other error means
// that the call could not complete.
package suite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/suitefile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/capture"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/internal/suitetask"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/store"
	"github.com/snapfreeze/snapfreeze/tree"
)

// The limits of a suite file.
const (
	MaxFileBytes = suitefile.MaxBytes
	MaxTasks     = suitefile.MaxTasks
)

// LockOptions are the settings of [Lock].
type LockOptions struct {
	// Names selects tasks. If it is empty, every task is captured.
	Names []string
	// Update replaces a lock file line that has a different digest, and deletes a line that no task and no "on" key refers
	// to. Without Update, such a line is a lock-outdated finding.
	Update bool
	// Hash is the hash algorithm. If it is empty, a task uses the algorithm of its base or of its lock file line, or else BLAKE3.
	Hash tree.Algorithm
	// WorldReadable lets every user read the snapshots.
	WorldReadable bool
	// Fetch lets git download the objects that a partial clone is missing.
	Fetch bool
	// Jobs is the number of workers; 0 selects a default.
	Jobs int
}

// LockResult is the result of [Lock].
type LockResult struct {
	// LockPath is the lock file's path.
	LockPath string
	// Snapshots contains NAME, NAME:solution and NAME:tests of each selected task, sorted by name. It is empty after an error.
	Snapshots []store.Snapshot
	// TaskCount is the number of selected tasks.
	TaskCount int
	// Changed reports whether the lock file was written.
	Changed bool
	// Findings contains the findings of every selected task, each with the path NAME/PATH.
	Findings policy.Findings
}

// GetLockPath returns the path of a suite file's lock file: "suite.lock" for "suite.toml".
func GetLockPath(suitePath string) string { return suitefile.GetLockPath(suitePath) }

// Lock captures the tasks of the suite file at suitePath into the store at storePath, in parallel, and adds their new names
// to the lock file. After any error the lock file is unchanged. It counts tasks in the context's [tree.Progress].
func Lock(ctx context.Context, suitePath, storePath string, options LockOptions) (result LockResult, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer findings.Finalize(&err)
	if err := options.validate(suitePath, storePath); err != nil {
		return result, err
	}
	result.LockPath = GetLockPath(suitePath)
	repo := git.Repo{Fetch: options.Fetch, Warnings: new(git.Warnings)}
	suite, err := loadSuite(ctx, suitePath, storePath, repo)
	if err != nil {
		return result, err
	}
	tasks, unstaged, err := suite.Select(ctx, options.Names)
	*findings = slices.Concat(suite.Warnings, unstaged)
	findings.AddGitWarnings(repo.Warnings.Lines())
	if err != nil {
		return result, err
	}
	lock, err := lockfile.Load(ctx, result.LockPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return result, err
	}
	// The session prevents a prune from deleting the snapshots until the lock file names them.
	session, err := capture.NewSession(ctx, storePath)
	if err != nil {
		return result, err
	}
	defer session.Close(ctx)
	buildOptions := suitetask.BuildOptions{
		Session: session, StorePath: storePath, Pins: suitetask.NewPins(lock),
		Hash: options.Hash, WorldReadable: options.WorldReadable, Fetch: options.Fetch, Jobs: options.Jobs,
	}
	snapshots, taskFindings, err := suite.Build(ctx, tasks, buildOptions)
	*findings = append(*findings, taskFindings...)
	if err != nil {
		return result, err
	}
	updated, outdated, err := suite.CheckLock(snapshots, buildOptions, options.Update)
	if *findings = append(*findings, outdated...); err != nil || findings.Err() != nil {
		return result, err
	}
	if !maps.Equal(lock, updated) { // An up-to-date lock file need not be writable.
		if err := writeChanges(ctx, result.LockPath, lock, updated, tasks); err != nil {
			return result, err
		}
		result.Changed = true
	}
	result.TaskCount, result.Snapshots = len(tasks), convertSnapshots(snapshots)
	return result, nil
}

func (o *LockOptions) validate(suitePath, storePath string) (err error) {
	switch {
	case suitePath == "":
		return usage.Errorf("the suite file's path must not be empty")
	case storePath == "":
		return usage.Errorf("the store's path must not be empty")
	case o.Jobs < 0:
		return usage.Errorf("the number of jobs must not be negative, got %d", o.Jobs)
	case strings.HasSuffix(suitePath, ".lock"):
		return usage.Errorf("%s is a lock file; name its suite file, such as %s.toml", suitePath, strings.TrimSuffix(suitePath, ".lock"))
	case o.Hash != "":
		o.Hash, err = manifest.ParseAlgorithm(o.Hash)
	}
	return err
}

func loadSuite(ctx context.Context, suitePath, storePath string, repo git.Repo) (*suitetask.Suite, error) {
	input, err := disk.OpenInput(ctx, suitePath)
	if err != nil {
		return nil, usage.Errorf("cannot read the suite file: %v", err)
	}
	defer input.Close()
	file, err := suitefile.Read(input, suitePath)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	location, err := suitetask.LocateSuite(ctx, file, suitePath, repo)
	if err != nil {
		return nil, err
	}
	if location.StorePath, err = disk.ResolvePath(storePath); err != nil {
		return nil, err
	}
	return suitetask.ExpandSuite(file, location)
}

// writeChanges applies the difference from original to updated to the lock file, so that the lines which another
// process wrote concurrently are preserved. It fails if that process changed one of the same lines, or a base of tasks.
func writeChanges(ctx context.Context, path string, original, updated lockfile.Lock, tasks []suitetask.Task) error {
	return lockfile.Update(ctx, path, func(current lockfile.Lock) error {
		newConflictError := func(name string) error {
			return fmt.Errorf("update %s: another process changed the line %q; run lock again", path, name)
		}
		originalPins, currentPins := suitetask.NewPins(original), suitetask.NewPins(current)
		for _, task := range tasks {
			expected, _ := originalPins.Lookup(task.Table.On)
			if actual, _ := currentPins.Lookup(task.Table.On); actual != expected {
				return newConflictError(task.Table.On)
			}
		}
		for _, name := range slices.Concat(original.ListNames(), updated.ListNames()) {
			switch digest, isRetained := updated[name]; {
			case digest == original[name]:
			case current[name] != original[name] && current[name] != digest:
				return newConflictError(name)
			case isRetained:
				current[name] = digest
			default:
				delete(current, name)
			}
		}
		return nil
	})
}

func convertSnapshots(snapshots []suitetask.Snapshot) (converted []store.Snapshot) {
	for _, snapshot := range snapshots {
		labels := map[string]string{}
		maps.Copy(labels, snapshot.Labels)
		converted = append(converted, store.Snapshot{
			Name: snapshot.Name, Digest: snapshot.Digest, Path: snapshot.Path, Bytes: snapshot.Bytes, Base: snapshot.Base, Labels: labels,
		})
	}
	slices.SortFunc(converted, func(a, b store.Snapshot) int { return strings.Compare(a.Name, b.Name) })
	return converted
}
