package suitetask

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/format/suitefile"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/capture"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/policy"
)

// Change is a staged commit or a range of commits in a repository whose policy names a suite file.
type Change struct {
	Repo git.Repo
	// SuitePath is the suite file's path from the repository's root.
	SuitePath string
	// Root lists the index or the last commit, with object ids. It is not modified.
	Root *model.Entry
	// Changes is the diff from HEAD, or from the merge base, to Root.
	Changes []git.Change
	// CheckAll checks every directory task, for a change that sets the policy key suite.
	CheckAll bool
	// WaiverCommit, if set, is the id of the commit whose suite file defines the suite rules' waivers and severities.
	WaiverCommit string
	// Policy is the audit's policy. Its waivers and severities also apply to the suite rules.
	Policy policy.Policy
}

// CheckChange applies lock-outdated, solution-missing, tests-missing and solution-leak to the directory tasks that
// change affects. It reads only git. An error-level finding of another rule is included if it prevents a digest.
func CheckChange(ctx context.Context, change Change) (rules.Findings, error) {
	if len(change.Changes) == 0 && !change.CheckAll {
		return nil, nil
	}
	files, err := readSuiteFiles(ctx, change)
	if err != nil {
		return nil, err
	}
	prefix, _ := relpath.Split(files.suitePath)
	suite, err := ExpandSuite(files.suite, Location{Root: change.Root, Repo: change.Repo, Prefix: prefix})
	if err != nil {
		return nil, err
	}
	options := BuildOptions{Pins: NewPins(files.lock), getRulePolicy: func(taskName string) policy.Policy {
		taskPolicy := buildPolicy(files.waiverSuite, findTable(files.waiverSuite, taskName), taskName)
		return taskPolicy.With(policy.Policy{Rules: change.Policy.Rules, Allow: change.Policy.Allow})
	}}
	check := lockCheck{suite: suite, options: options, hint: "run snapfreeze lock " + text.QuoteShell(files.suitePath) +
		" --store STORE --update, and git add " + text.QuoteShell(suitefile.GetLockPath(files.suitePath))}
	scope := newChangeScope(change, files, prefix)
	if scope.affectsAll { // Every task is read, so the patterns can be checked as lock checks them.
		var mutex sync.Mutex
		check.options.reportUnmatched = func(table *suitefile.Table, err error) {
			mutex.Lock()
			defer mutex.Unlock()
			check.addFinding(table, "", files.suitePath, "would be refused by lock: "+text.Sanitize(err.Error()))
		}
		for _, table := range files.suite.Tables {
			if len(suite.tasksByTable[table]) == 0 {
				check.options.reportUnmatched(table, table.WrapError("path", fmt.Errorf("%q matches no directory", table.Path)))
			}
		}
	}
	for _, name := range suite.listStaleNames(options.Pins) {
		if scope.includesLine(name) || scope.includesDirectory(getTaskName(name)) {
			check.reportStaleName(name)
		}
	}
	tasks := slices.DeleteFunc(slices.Clone(suite.Tasks), func(task Task) bool { return !task.Table.IsDirectory() || !scope.includesTask(task) })
	findings, err := check.checkTasks(ctx, tasks)
	return append(findings, check.findings...), err
}

// checkTasks computes the digests of tasks, and compares them with the lock file.
func (c *lockCheck) checkTasks(ctx context.Context, tasks []Task) (findings rules.Findings, err error) {
	tasks = slices.DeleteFunc(tasks, func(task Task) bool {
		_, found := c.options.Pins.Lookup(task.Table.On)
		if !found && task.Table.On != "" {
			c.addFinding(task.Table, task.Name, task.Name, "has the base "+text.QuoteName(task.Table.On)+", which is not in the lock file")
			return true
		}
		return false
	})
	if len(tasks) == 0 {
		return nil, c.err
	}
	if c.options.Session, err = capture.NewSession(ctx, ""); err != nil {
		return nil, err
	}
	defer c.options.Session.Close(ctx)
	snapshots, findings, err := c.suite.Build(ctx, tasks, c.options)
	for _, snapshot := range snapshots {
		if pinned, found := c.options.Pins.Lookup(snapshot.Name); !found {
			c.addFinding(snapshot.task.Table, snapshot.task.Name, snapshot.Name, "is not in the lock file")
		} else if !pinned.Accepts(snapshot.Digest) {
			c.reportMismatch(snapshot, pinned)
		}
	}
	suiteRules := []policy.Rule{policy.SolutionLeak, policy.SolutionMissing, policy.TestsMissing}
	return slices.DeleteFunc(findings, func(finding policy.Finding) bool {
		return finding.Severity != policy.Error && !slices.Contains(suiteRules, finding.Rule)
	}), cmp.Or(err, c.err)
}

// changeScope decides which tasks and lock file lines a change affects.
type changeScope struct {
	affectsAll bool
	prefix     string
	// changedPaths is normalized, and attributeDirs contains the directory of each changed .gitattributes.
	changedPaths, attributeDirs relpath.Set
	changedLines                map[string]bool
}

func newChangeScope(change Change, files suiteFiles, prefix string) changeScope {
	scope := changeScope{affectsAll: change.CheckAll || files.affectsAll, prefix: prefix, changedLines: map[string]bool{}}
	var paths, attributeDirs []string
	for _, changed := range change.Changes {
		paths = append(paths, lockfile.NormalizeName(changed.Path))
		// A .gitattributes file determines which files are LFS pointers.
		if dir, name := relpath.Split(changed.Path); name == ".gitattributes" {
			attributeDirs = append(attributeDirs, dir)
		}
	}
	scope.changedPaths, scope.attributeDirs = relpath.NewSet(paths...), relpath.NewSet(attributeDirs...)
	for _, lock := range []lockfile.Lock{files.lock, files.oldLock} {
		for name := range lock {
			if files.lock[name] != files.oldLock[name] {
				scope.changedLines[lockfile.NormalizeName(name)] = true
			}
		}
	}
	return scope
}

func (s changeScope) includesLine(name string) bool {
	return s.affectsAll || s.changedLines[lockfile.NormalizeName(name)]
}

func (s changeScope) includesDirectory(taskName string) bool {
	path := lockfile.NormalizeName(joinCleanPath(s.prefix, taskName))
	return s.changedPaths.Has(path) || s.changedPaths.HasDescendant(path)
}

func (s changeScope) includesTask(task Task) bool {
	return s.includesDirectory(task.Name) || s.attributeDirs.Covers(joinCleanPath(s.prefix, task.Name)) ||
		slices.ContainsFunc(append(task.listSnapshotNames(), task.Table.On), s.includesLine)
}
