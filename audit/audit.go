// Package audit checks a tree against a policy, and modifies nothing.
//
// The same rules apply to a directory ([Dir]), to git's index and commits ([Index], [Commit], [Staged], [Since],
// [Push]) and to archives ([Archive]). They cover symlinks that leave the tree, hard links and mounts that are shared
// with the outside, special files, size limits, and names that collide or are not portable. The [Rule] constants
// name them.
//
// Calls may run concurrently. Each keeps the tree's listing in memory, and stops at the policy's MaxEntries,
// at 256 levels, or at a path of 4,096 bytes; docs/threat-model.md lists every limit. An audit does not prevent
// writes, so its result for a directory is valid only until that directory is modified.
//
// Like every call of this module, these functions return their result together with an error:
//
//   - An error that matches [ErrViolation]: the findings, which a [*ViolationError] also contains, identify the causes.
//   - An error that matches [io/fs.ErrInvalid]: the policy or another option is invalid.
//   - Any other error: the call could not complete, and the findings are partial.
package audit

import (
	"context"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/source"
	"github.com/snapfreeze/snapfreeze/tree"
)

// Options are the settings of an audit. The zero value is the default.
type Options struct {
	Policy Policy
	// Jobs is the number of workers; 0 selects a default.
	Jobs int
	// Fetch lets git download the objects that are missing from a partial clone.
	Fetch bool
}

// Report is the result of an audit.
type Report struct {
	Findings Findings
	// Summary is zero after Staged, Since and Push, which read only what changed.
	Summary tree.Summary
	// Commits is the number of commits that Since or Push checked.
	Commits int
	// NotChecked is set by Index, Commit, Since and Push. Since and Push list only paths that their commits change.
	NotChecked NotChecked
}

// NotChecked lists what an audit of git did not read or apply.
type NotChecked struct {
	// Submodules contains the paths of the gitlinks, whose files were not read.
	Submodules []string
	// LFSFiles contains the paths of the Git LFS pointers. Size limits applied to each pointer, not to its object.
	LFSFiles []string
	// PolicyFile is RepoPolicyName if the repository has that file and the call did not apply it.
	PolicyFile string
}

// auditor is the state of one audit.
type auditor struct {
	checker  *rules.Checker
	findings *rules.Findings
	report   *Report
}

// runAudit calls audit with the checker for options.Policy, and finalizes its findings.
func runAudit(options Options, operation rules.Operation, audit func(*auditor) error) (report Report, err error) {
	a := &auditor{findings: (*rules.Findings)(&report.Findings), report: &report}
	defer a.findings.Finalize(&err)
	a.checker, err = rules.Compile(options.Policy, operation)
	if err == nil {
		err = audit(a)
	}
	return report, err
}

// checkSource lists and checks a complete tree. It returns the tree's root, unless part of the tree was not checked.
func (a *auditor) checkSource(ctx context.Context, from source.Source) (*model.Entry, error) {
	var group sync.WaitGroup
	defer group.Wait()
	root, err := scan.Run(ctx, from,
		scan.Job{Checker: a.checker, Check: func(listed *model.Tree) (rules.Findings, error) {
			group.Go(func() { a.report.Summary = listed.Root.Summarize() })
			return a.checker.Check(ctx, listed)
		}}, a.findings)
	if err == nil {
		a.checker.WarnAboutUnmatched(root, a.findings)
	}
	return root, err
}
