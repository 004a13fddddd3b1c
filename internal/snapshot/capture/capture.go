// Package capture turns a directory, a commit, an archive or a set of changes into a snapshot.
//
// Every input passes through the same four steps: select (list the input, and arrange the tree to store), check
// (apply the policy), write (link or copy the files, and hash them) and publish (compare with the pins, and rename).
package capture

import (
	"context"
	"errors"
	"os"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// Input is the source of a capture: a Directory, Commit, GitTree, Archive, *Tree, WorkspaceChanges or TreeChanges.
type Input interface {
	// list returns the entries that j.selection includes. A tree that it returns with an error must be closed too.
	list(ctx context.Context, j *job) (*Tree, error)
}

// Result is the snapshot that a capture published or reused.
type Result struct {
	// Path is empty in a session without a store.
	Path                       string
	Digest, DependenciesDigest manifest.Digest
	Reused                     bool
	// Manifest contains the tree as it is stored, and Layout contains the tree as it appears in a workspace.
	Manifest *manifest.Manifest
	Layout   *snapshot.Layout
	// Ignored lists the topmost paths that were omitted by --ignore or --gitignore.
	Ignored []string
}

// job is the state of one capture. Its Request has the resolved Hash, Base and WorldReadable.
type job struct {
	Request
	session   *Session
	checker   *rules.Checker
	selection *selection
	findings  rules.Findings
	// locked is the digest that the lock file requires, if any.
	locked manifest.Digest
	// requiresTaskFile is set even if the task is empty once it is normalized, as for --copy with the root.
	requiresTaskFile bool
	// isHashDefault allows a base to select another hash algorithm.
	isHashDefault bool
	// base is nil unless the base's manifests had to be read.
	base *snapshot.Stack
}

// Capture stores input as a snapshot. It returns rules.ErrViolation if a finding has the level error.
func (s *Session) Capture(ctx context.Context, input Input, request Request) (*Result, rules.Findings, error) {
	j := &job{Request: request, session: s}
	defer j.closeBase()
	tree, err := j.listInput(ctx, input)
	var result *Result
	if err == nil {
		result, err = j.captureTree(ctx, tree)
	}
	if tree != nil {
		defer tree.Close()
	}
	err = j.wrapError(ctx, tree, err)
	return result, j.collectFindings(), err
}

// List lists input, without arranging the tree to store. The caller may capture subsets of the tree, and must close it.
func (s *Session) List(ctx context.Context, input Input, request Request) (*Tree, rules.Findings, error) {
	j := &job{Request: request, session: s}
	defer j.closeBase()
	tree, err := j.listInput(ctx, input)
	if err == nil {
		err = tree.readErr
	}
	if err = j.wrapError(ctx, tree, err); err != nil && tree != nil {
		tree.Close()
		tree = nil
	}
	return tree, j.collectFindings(), err
}

func (j *job) listInput(ctx context.Context, input Input) (*Tree, error) {
	if err := j.prepare(ctx); err != nil {
		return nil, err
	}
	tree, err := input.list(ctx, j)
	switch {
	case err != nil:
		return tree, err
	case tree.listing.Limit != nil:
		return tree, tree.listing.Limit
	}
	return tree, j.selection.finishTree(tree, j)
}

func (j *job) prepare(ctx context.Context) (err error) {
	if err := j.validate(); err != nil {
		return err
	}
	j.requiresTaskFile = !j.Task.IsZero() || j.PreserveMtime
	if j.Task, err = taskfile.ValidateTask(j.Task); err != nil {
		return err
	}
	if j.locked, err = j.Lock.readPin(ctx); err != nil {
		return err
	}
	j.Hash = j.selectAlgorithm(j.locked)
	j.isHashDefault = j.Hash == ""
	if j.Hash, err = manifest.ParseAlgorithm(j.Hash); err != nil {
		return err
	}
	if err := j.compilePolicy(); err != nil {
		return err
	}
	if j.selection, err = newSelection(ctx, &j.Request, j.checker.ScanLimits().Exclude); err != nil {
		return err
	}
	j.findings = append(j.findings, j.session.storeFindings...)
	if err := j.findings.Err(); err != nil {
		return err
	}
	return j.openBase(ctx, j.Base)
}

func (j *job) captureTree(ctx context.Context, tree *Tree) (*Result, error) {
	selected, err := j.arrangeCandidate(ctx, tree)
	if err == nil {
		err = j.checkCandidate(ctx, selected)
	}
	if tree.readErr != nil { // Returned only now, so that the findings of the readable part are reported too.
		return nil, tree.readErr
	} else if err != nil {
		return nil, err
	}
	written, err := j.writeCandidate(ctx, selected)
	if err != nil {
		return nil, err
	}
	defer written.discard(ctx)
	return j.publishCandidate(ctx, selected, written)
}

// openBase reads the manifests of base and of its bases, unless base is zero or there is no store.
func (j *job) openBase(ctx context.Context, base manifest.Digest) (err error) {
	if base.IsZero() {
		return nil
	}
	if !j.session.hasStore() {
		return j.setBase([]manifest.Digest{base})
	}
	if j.base, err = (snapshot.Store{Path: j.session.storePath, Jobs: j.Jobs}).OpenStack(ctx, base, &j.findings); err != nil {
		return err
	}
	return j.setBase(j.base.Digests())
}

// setBase makes the last of layers the base. The new layer inherits the hash algorithm and the world-readability of the base.
func (j *job) setBase(layers []manifest.Digest) error {
	j.Base = layers[len(layers)-1]
	if len(layers) >= snapshot.MaxLayers {
		return snapshot.RefuseTooManyLayers(&j.findings)
	}
	if !j.isHashDefault && j.Hash != j.Base.Algorithm {
		return usage.Errorf("hash algorithm mismatch: the new layer would use %s, its base %s uses %s",
			j.Hash, j.Base.Hex(), j.Base.Algorithm)
	}
	j.Hash = j.Base.Algorithm
	if !j.session.hasStore() {
		return nil
	}
	info, err := os.Stat(snapshot.Store{Path: j.session.storePath}.GetSnapshotPath(j.Base))
	j.WorldReadable = j.WorldReadable || err == nil && info.Mode().Perm()&0o005 == 0o005
	return err
}

func (j *job) closeBase() {
	if j.base != nil {
		j.base.Close()
	}
}

// wrapError adds the findings that err implies, and returns an error if a finding has the level error.
func (j *job) wrapError(ctx context.Context, tree *Tree, err error) error {
	if tree != nil && tree.wrapError != nil {
		err = tree.wrapError(ctx, err, &j.findings)
	}
	if _, isLimit := errors.AsType[*model.LimitError](err); isLimit {
		j.findings.Finalize(&err)
	}
	if err == nil {
		return j.findings.Err()
	}
	return err
}

func (j *job) collectFindings() rules.Findings {
	j.findings.AddGitWarnings(j.session.takeGitWarnings())
	for index := range j.findings {
		j.findings[index].Path = j.formatDisplayPath(j.findings[index].Path)
	}
	return j.findings
}

func (j *job) formatDisplayPath(path string) string {
	if j.DisplayPrefix != "" && (path == "." || path == "") {
		return j.DisplayPrefix
	}
	return relpath.Join(j.DisplayPrefix, path)
}
