package capture

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/changeset"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

func (j *job) compilePolicy() error {
	checker, err := rules.Compile(j.Policy, rules.ForCapture)
	if err == nil {
		j.checker = checker.WithDisplayPaths(j.formatDisplayPath)
	}
	return err
}

// allowInnerSymlinks permits symlinks in every directory, unless the policy restricts their location.
// A symlink that escapes the tree is still refused.
func (j *job) allowInnerSymlinks() error {
	if j.Policy.SymlinksUnder != nil || j.Policy.Preset == rules.Artifacts {
		return nil
	}
	j.Policy.SymlinksUnder = []string{"."}
	return j.compilePolicy()
}

// checkCandidate applies the policy to c as it will appear in a workspace, and then to its files' content.
func (j *job) checkCandidate(ctx context.Context, c *candidate) error {
	if changes := c.input.changes; changes != nil && changes.before == nil {
		return nil
	}
	task := c.layout.Task
	// A directory with --label commit=ID is not a commit; a snapshot or a pack with that label came from a commit.
	if c.input.CommitID != "" || task.Changes != "" || task.HasCommit() && c.taskFile == nil {
		if err := j.allowInnerSymlinks(); err != nil {
			return err
		}
	}
	j.checker.LinksUnder = task.ListTargets()
	if j.base != nil {
		j.checker.LinksUnder = append(j.checker.LinksUnder, j.base.Targets()...)
	}
	below, merged, err := j.mergeWithBase(ctx, c)
	if err != nil {
		return err
	}
	findings, err := j.checkLayout(ctx, c, c.layout, below, merged)
	j.findings = append(j.findings, findings...)
	if err == nil && findings.Err() == nil && len(task.Dependencies) > 0 {
		err = j.checkStoredDependencies(ctx, c)
	}
	if err = cmp.Or(err, j.findings.Err(), c.input.readErr); err != nil {
		return err
	}
	return j.checkImports(ctx, c)
}

// mergeWithBase returns the base tree, and the result of applying c to it. Both are nil if there is no base tree.
func (j *job) mergeWithBase(ctx context.Context, c *candidate) (below, merged *model.Entry, err error) {
	if j.base != nil {
		merged, _, err = j.base.Apply(ctx, c.layout) // Staging reports the warnings.
		return j.base.Tree, merged, j.base.WrapCorruptionError(ctx, err, &j.findings)
	}
	if changes := c.input.changes; changes != nil {
		return changes.before, c.layout.ApplyTo(changes.before), nil
	}
	return nil, nil, nil
}

// checkLayout returns the findings of one arrangement of c, with the input's paths.
func (j *job) checkLayout(ctx context.Context, c *candidate, layout *snapshot.Layout, below, merged *model.Entry,
) (findings rules.Findings, err error) {
	toSource := func(path string) string { return c.toSource.Apply(layout.ToStored.Apply(path)) }
	checker := j.checker.WithDisplayPaths(func(path string) string { return j.formatDisplayPath(toSource(path)) })
	listing := c.input.listing
	if listing.Root = layout.Tree; below == nil {
		findings, err = checker.Check(ctx, &listing)
	} else {
		findings, err = changeset.CheckLayer(ctx, checker, below, merged, layout, listing)
	}
	for index := range findings {
		findings[index].Path = toSource(findings[index].Path)
	}
	return findings, err
}

// checkStoredDependencies repeats the rules that depend on depth, since a dependency is stored one level deeper.
func (j *job) checkStoredDependencies(ctx context.Context, c *candidate) error {
	findings, err := j.checkLayout(ctx, c, &snapshot.Layout{Tree: c.stored}, nil, nil)
	j.findings = append(j.findings, slices.DeleteFunc(findings, func(finding rules.Finding) bool {
		return err == nil && !slices.Contains([]rules.Rule{rules.SymlinkEscapes, rules.TooDeep, rules.PathTooLong}, finding.Rule)
	})...)
	return err
}

// checkImports checks the files of c that extend Python's import path.
func (j *job) checkImports(ctx context.Context, c *candidate) error {
	for cursor := range c.stored.All() {
		if cursor.Kind == model.File && rules.IsImportPathFile(cursor.Name) {
			if err := j.checkImportFile(ctx, c, cursor.Path(), cursor.Entry); err != nil {
				return err
			}
		}
	}
	return j.findings.Err()
}

// checkImportFile streams file to the rule. A file that is read to its end gets its hash, which the write step then
// verifies, so the checked bytes are the stored bytes. The rule stops early only at binary content or at a finding.
func (j *job) checkImportFile(ctx context.Context, c *candidate, path string, file *model.Entry) error {
	pipeReader, pipeWriter := io.Pipe()
	readErr := make(chan error, 1)
	go func() {
		err := pool.Run(ctx, 1, func(w *pool.Worker) error {
			reader := c.openFiles().NewReader()
			defer reader.Close()
			dir, _ := relpath.Split(path)
			return source.Read(w, reader, dir, file, content.Transfer{Job: &content.Job{Algorithm: j.Hash}, Tee: pipeWriter})
		})
		pipeWriter.CloseWithError(err)
		readErr <- err
	}()
	checkErr := j.checker.CheckImports(c.toSource.Apply(path), pipeReader, &j.findings)
	_ = pipeReader.Close() // Close always returns nil.
	if err := <-readErr; err != nil && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	return checkErr
}

// newEmbeddedPathCheck returns a callback that reports each small file that contains the input's absolute path.
func (j *job) newEmbeddedPathCheck(c *candidate) func(dir, name string, content []byte) {
	paths := c.input.absolutePaths
	if len(paths) == 0 {
		return nil
	}
	var mutex sync.Mutex
	return func(dir, name string, content []byte) {
		index := slices.IndexFunc(paths, func(path string) bool { return rules.EmbedsPath(content, path) })
		if index < 0 {
			return
		}
		mutex.Lock()
		defer mutex.Unlock()
		path := c.toSource.Apply(relpath.Join(dir, name))
		j.findings.Add(rules.EmbeddedPath, j.checker.GetLevel(rules.EmbeddedPath, path), path,
			"contains the source's path, "+text.QuoteName(paths[index])+", so in a workspace it still refers to the source",
			"make the path relative, or mount the workspace at that path in the sandbox")
	}
}
