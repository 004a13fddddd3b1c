package suitetask

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/suitefile"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/capture"
	"github.com/snapfreeze/snapfreeze/policy"
)

// taskBuilder captures the snapshots of one task.
type taskBuilder struct {
	*builder
	reporter
	task    Task
	request capture.Request
	// base is nil without "on".
	base      *base
	snapshots []Snapshot
}

// build captures the task's snapshots. It returns nil if the only failures are findings.
func (t *taskBuilder) build(ctx context.Context) error {
	reporter, err := t.suite.newRuleReporter(t.BuildOptions, t.task.Table, t.task.Name)
	if err != nil {
		return t.task.Table.WrapError("", err)
	}
	t.reporter, t.request = *reporter, t.newRequest(t.task)
	if digest, found := t.Pins.Lookup(t.task.Table.On); found {
		t.base = t.bases[digest]
		defer t.base.release()
		err = t.openBase(ctx)
	}
	switch {
	case err != nil:
	case t.task.Table.IsDirectory():
		err = t.buildDirectory(ctx)
	default:
		err = t.buildCommit(ctx)
	}
	switch {
	case err == nil, errors.Is(err, rules.ErrViolation) && t.findings.Err() != nil:
		return nil
	case errors.As(err, new(suitefile.TableError)):
		return err
	}
	return fmt.Errorf("task %q: %w", t.task.Name, err)
}

func (t *taskBuilder) openBase(ctx context.Context) error {
	if t.StorePath == "" {
		// Without the base's tree, these rules could refuse a task that lock accepts.
		for _, rule := range []policy.Rule{policy.SymlinkForbidden, policy.SymlinkDangling, policy.SymlinkEscapes} {
			t.request.Policy.Allow = append(t.request.Policy.Allow, policy.Waiver{Rule: rule, Path: ".", Reason: "lock checks it"})
		}
		return nil
	}
	findings, err := t.base.open(ctx, snapshot.Store{Path: t.StorePath, Jobs: t.Jobs}, t.task)
	for _, finding := range findings {
		t.findings.Add(finding.Rule, finding.Severity, path.Join(t.task.Table.On, finding.Path), finding.Message, finding.Hint)
	}
	if err != nil {
		return err
	}
	algorithm := t.base.stack.Algorithm()
	if t.Hash != "" && t.Hash != algorithm {
		return t.task.Table.WrapError("on", fmt.Errorf("hash algorithm mismatch: %q uses %s, --hash is %s", t.task.Table.On, algorithm, t.Hash))
	}
	// A layer inherits WorldReadable from its base. NAME:tests has no base, but is staged on this base.
	info, err := os.Stat(t.base.stack.Last().Path)
	t.request.Hash, t.request.WorldReadable = algorithm, t.WorldReadable || err == nil && info.Mode()&0o005 == 0o005
	return err
}

// getBaseDigest returns the digest of "on" with its algorithm, which a lock file may omit. It is zero without "on".
func (t *taskBuilder) getBaseDigest() manifest.Digest {
	if t.base == nil {
		return manifest.Digest{}
	}
	return manifest.New(t.request.Hash, t.base.digest.Sum)
}

func (t *taskBuilder) listTree(ctx context.Context, input capture.Input) (*capture.Tree, error) {
	tree, findings, err := t.Session.List(ctx, input, t.request)
	t.findings = append(t.findings, findings...)
	return tree, err
}

func (t *taskBuilder) buildDirectory(ctx context.Context) error {
	table := t.task.Table
	tree, err := t.listTree(ctx, t.suite.location.getInput(t.task.Name))
	if err != nil {
		return err
	}
	defer tree.Close()
	if err := t.checkPatterns(ctx, t.task, []*capture.Tree{tree}); err != nil {
		return err
	}
	parts := splitDirectory(tree.Root, table)
	if len(table.Solution) > 0 && len(parts.solution.Children()) == 0 {
		t.addFinding(policy.SolutionMissing, "", "has no file that a solution pattern matches: "+formatPatterns(table.Solution),
			"add the solution, or correct its name: under another name, a run can read it")
	}
	if len(table.Tests) > 0 && len(parts.tests.Children()) == 0 {
		t.addFinding(policy.TestsMissing, "", "has no file that a tests pattern matches: "+formatPatterns(table.Tests),
			"add the tests, or correct their names: under other names, a run can read and edit them")
	}
	if err := t.checkDirectoryLeaks(ctx, tree, parts); err != nil {
		return err
	}
	visible := tree.WithRoot(parts.visible)
	digest, err := t.captureVisibleTree(ctx, visible)
	if err == nil && table.HasSolution() {
		// The other files are unchanged, so skip them to avoid a second read.
		skip := func(dir, name string, _ bool) bool { return parts.solution.Lookup(dir).FindChild(name) == nil }
		err = t.captureSolution(ctx, capture.TreeChanges{Before: visible, After: tree.WithRoot(parts.solved), Skip: skip}, digest, nil)
	}
	return t.captureTests(ctx, tree.WithRoot(parts.withoutSolution), parts.retainedPatterns, err)
}

func formatPatterns(patterns []string) string { return text.Sanitize(strings.Join(patterns, ", ")) }

func (t *taskBuilder) captureVisibleTree(ctx context.Context, tree *capture.Tree) (manifest.Digest, error) {
	request := t.request
	request.Task.Labels, request.Base = t.task.Table.Labels, t.getBaseDigest()
	return t.captureSnapshot(ctx, "", tree, request)
}

func (t *taskBuilder) captureSolution(ctx context.Context, changes capture.TreeChanges, visible manifest.Digest, labels map[string]string) error {
	request := t.request
	request.Task.Labels, request.Base = labels, visible
	if t.task.Table.IsDirectory() && request.Policy.SymlinksUnder == nil {
		// A changes layer would allow symlinks anywhere, including a solution symlink to a visible file.
		request.Policy.SymlinksUnder = cmp.Or(request.Policy.Preset, policy.Snapshot).Defaults().SymlinksUnder
	}
	_, err := t.captureSnapshot(ctx, solutionSuffix, changes, request)
	return err
}

// captureTests captures NAME:tests. It also runs if earlierErr is a violation, so that one run reports all findings.
func (t *taskBuilder) captureTests(ctx context.Context, tree *capture.Tree, retainedPatterns []string, earlierErr error) error {
	if !t.task.Table.HasTests() || earlierErr != nil && !errors.Is(earlierErr, rules.ErrViolation) {
		return earlierErr
	}
	request := t.request
	request.ReplacePaths, request.RetainPaths = t.task.Table.ListReplacePatterns(), retainedPatterns
	// The tests are checked in isolation, so a symlink to one of the task's other files has no target.
	request.Policy = request.Policy.With(policy.Policy{Rules: map[policy.Rule]policy.Severity{policy.SymlinkDangling: policy.Off}})
	_, err := t.captureSnapshot(ctx, testsSuffix, tree, request)
	return cmp.Or(err, earlierErr)
}

func (t *taskBuilder) captureSnapshot(ctx context.Context, suffix string, input capture.Input, request capture.Request,
) (manifest.Digest, error) {
	result, findings, err := t.Session.Capture(ctx, input, request)
	t.findings = append(t.findings, findings...)
	if err != nil {
		return manifest.Digest{}, err
	}
	t.addSnapshot(ctx, suffix, result)
	return result.Digest, nil
}

func (t *taskBuilder) addSnapshot(ctx context.Context, suffix string, result *capture.Result) {
	added := Snapshot{
		Name: t.task.Name + suffix, Path: result.Path, Digest: result.Digest, task: t.task,
		Base: result.Layout.Task.Base, Labels: result.Layout.Task.Labels, Bytes: result.Manifest.Root.Summarize().Bytes,
	}
	if pinned, found := t.Pins.Lookup(added.Name); found && !pinned.Accepts(result.Digest) && t.StorePath != "" {
		if t.base != nil && result.Digest == t.getBaseDigest() && slices.ContainsFunc(t.base.stack.Digests(), pinned.Accepts) {
			// The prebuilt snapshot is a layer on the pinned snapshot.
			added.changedPaths = "it is now the prebuilt snapshot " + text.QuoteName(t.task.Table.On)
		} else {
			added.changedPaths = t.Session.DescribeChanges(ctx, pinned, result)
		}
	}
	t.snapshots = append(t.snapshots, added)
}
