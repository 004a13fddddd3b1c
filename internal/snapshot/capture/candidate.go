package capture

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// candidate is the result of the select step: a snapshot that has been neither checked nor written.
type candidate struct {
	input *Tree
	// stored is the tree as it will be in the store, without a task file that this capture generates.
	stored *model.Entry
	layout *snapshot.Layout
	// toSource maps a path in stored to the corresponding input path.
	toSource relpath.Map
	// taskFile is the generated task file. It is nil if the input is stored unmodified.
	taskFile []byte
}

func (c *candidate) openFiles() source.Files { return source.MapPaths(c.input.files, c.toSource) }

func (j *job) arrangeCandidate(ctx context.Context, tree *Tree) (*candidate, error) {
	task, err := j.buildTask(tree)
	if err != nil {
		return nil, err
	}
	c := &candidate{input: tree}
	c.stored, c.toSource = j.selection.arrangeTree(tree.Root, &j.findings)
	if task.IsZero() && !j.requiresTaskFile {
		return c, j.loadInputTask(ctx, c)
	}
	if tree.Root.FindChild(taskfile.Name) != nil {
		return nil, j.findings.AddViolation(rules.TargetExists, taskfile.Name,
			"the source has its own task file, and this capture generates another",
			"capture it without the flags that need a task file, such as --copy, --label and --on, or add --exclude ./"+taskfile.Name)
	}
	if c.layout, err = j.buildLayout(c.stored, task); err != nil {
		return nil, err
	}
	if j.PreserveMtime {
		c.layout.Task.Mtimes = listMtimes(c.layout.Tree, time.Now())
	}
	if c.taskFile = c.layout.Task.Encode(); len(c.taskFile) > taskfile.MaxFileBytes {
		return nil, j.findings.AddViolation(rules.TooManyEntries, "",
			fmt.Sprintf("needs a task file of %s for its removed paths and mtimes, over the limit of %s",
				text.FormatSize(int64(len(c.taskFile))), text.FormatSize(taskfile.MaxFileBytes)),
			"capture it without --changes-from and --preserve-mtime")
	}
	return c, nil
}

// buildTask returns the task file that the request and the input imply, without mtimes.
func (j *job) buildTask(tree *Tree) (taskfile.File, error) {
	task := taskfile.File{Task: j.Task, Base: j.Base, Replace: j.selection.replace, Retain: slices.Sorted(slices.Values(j.RetainPaths))}
	if tree.changes != nil {
		task.Changes, task.Removed = tree.changes.author, tree.changes.removed
	}
	if tree.CommitID == "" {
		return task, nil
	}
	if label, found := task.Labels[taskfile.CommitLabel]; found && label != tree.CommitID {
		return task, usage.Errorf("--label %s=%.100s conflicts with --rev, which is %s", taskfile.CommitLabel, label, tree.CommitID)
	}
	task.Labels = map[string]string{taskfile.CommitLabel: tree.CommitID}
	maps.Copy(task.Labels, j.Task.Labels)
	return task, nil
}

// loadInputTask arranges c according to the input's task file, if any. A snapshot or its pack may contain one.
func (j *job) loadInputTask(ctx context.Context, c *candidate) error {
	if c.stored.FindChild(taskfile.Name) != nil && j.findings.Err() != nil { // Do not read a task file that may have been refused.
		return rules.ErrViolation
	}
	task, err := taskfile.Read(ctx, c.input.files, c.stored, j.Hash, &j.findings)
	if err == nil {
		err = j.openBase(ctx, task.Base)
	}
	if err == nil {
		c.layout, err = j.buildLayout(c.stored, task)
	}
	return err
}

// buildLayout does not fail because of an earlier finding, so that the policy's findings are reported in the same run.
func (j *job) buildLayout(stored *model.Entry, task taskfile.File) (*snapshot.Layout, error) {
	var findings rules.Findings
	layout, err := snapshot.NewLayout(stored, task, &findings)
	j.findings = append(j.findings, findings...)
	return layout, err
}

// listMtimes returns the mtimes of root and its entries in manifest order, clamped to limit.
// An implicit directory, which has no entry in the input, gets the latest mtime of its children.
func listMtimes(root *model.Entry, limit time.Time) []int64 {
	var mtimes []int64
	var appendEntry func(entry *model.Entry) int64
	appendEntry = func(entry *model.Entry) int64 {
		index := len(mtimes)
		mtimes = append(mtimes, min(entry.Stamp.Mtime, limit.UnixNano()))
		for _, child := range entry.Children() {
			if mtime := appendEntry(child); entry.Stamp == (model.Stamp{}) {
				mtimes[index] = max(mtimes[index], mtime)
			}
		}
		return mtimes[index]
	}
	appendEntry(root)
	return mtimes
}
