package workspace

import (
	"cmp"
	"context"
	"io"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/capture"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/store"
	"github.com/snapfreeze/snapfreeze/tree"
)

// Capture copies the directory source into a frozen snapshot in the store at storePath, named by its digest.
// It does not modify source, and fails if source changes during the call. Concurrent captures may share a store.
func Capture(ctx context.Context, source, storePath string, options CaptureOptions) (Captured, error) {
	if options.StripComponents != 0 {
		return Captured{}, usage.Errorf("--strip-components requires --archive")
	}
	return runCapture(ctx, storePath, options, capture.Directory{Path: source}, capture.WorkspaceChanges{Dir: source})
}

// CaptureRevision captures dir's subtree of the commit revision, as [Capture] does. The default limit is 2,000,000 entries.
// It stores the blobs' exact bytes, with submodules and LFS objects, and adds the label "commit".
func CaptureRevision(ctx context.Context, dir, revision, storePath string, options CaptureOptions) (Captured, error) {
	switch {
	case options.StripComponents != 0:
		return Captured{}, usage.Errorf("--strip-components requires --archive")
	case options.Changes.From != "":
		return Captured{}, usage.Errorf("--rev and --changes-from are mutually exclusive; use --on to store a commit as a layer")
	}
	input := capture.Commit{Dir: dir, Revision: revision, Fetch: options.Fetch}
	return runCapture(ctx, storePath, options.withDefaultEntryLimit(), input, capture.WorkspaceChanges{})
}

// CaptureArchive captures source, a zip or an optionally compressed tar, as [Capture] does. The default limit is 2,000,000
// entries. Size limits count decompressed bytes. CaptureArchive never uses source after it returns: if ctx is canceled, it
// waits for a pending read.
func CaptureArchive(ctx context.Context, source io.Reader, storePath string, options CaptureOptions) (Captured, error) {
	input := capture.Archive{Reader: source, StripComponents: options.StripComponents}
	return runCapture(ctx, storePath, options.withDefaultEntryLimit(), input, capture.WorkspaceChanges{Archive: &input})
}

// withDefaultEntryLimit lowers the default entry limit, for a source in which a few bytes can describe millions of entries.
func (o CaptureOptions) withDefaultEntryLimit() CaptureOptions {
	if o.Policy.MaxEntries == nil && o.Policy.Preset != policy.Artifacts {
		o.Policy.MaxEntries = new(policy.Limit(model.DefaultMaxRecords))
	}
	return o
}

// runCapture captures input as a snapshot or, if options.Changes is set, as a changes layer.
func runCapture(ctx context.Context, storePath string, options CaptureOptions, input capture.Input,
	changes capture.WorkspaceChanges,
) (result Captured, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer findings.Finalize(&err)
	if storePath == "" {
		return result, usage.Errorf("--store must not be empty")
	}
	if err := options.Changes.validate(); err != nil {
		return result, err
	}
	request := options.buildRequest()
	if request.Base, err = resolveBase(ctx, storePath, options.Lock.Path, options.On); err != nil {
		return result, err
	}
	if changes.From, err = resolveBase(ctx, storePath, options.Lock.Path, options.Changes.From); err != nil {
		return result, err
	} else if !changes.From.IsZero() {
		changes.Only, changes.Gitignore = options.Changes.Only, options.Changes.Gitignore
		changes.Mounts, changes.SkipInvalid = options.Changes.Mounts, options.Changes.SkipInvalid
		input = changes
	}
	session, err := capture.NewSession(ctx, storePath)
	if err != nil {
		return result, err
	}
	defer session.Close(ctx)
	captured, captureFindings, err := session.Capture(ctx, input, request)
	if *findings = captureFindings; err != nil {
		return result, err
	}
	result.Path, result.ManifestPath = captured.Path, snapshot.GetManifestPath(captured.Path)
	result.Digest, result.DependenciesDigest = captured.Digest, captured.DependenciesDigest
	result.Reused, result.Ignored = captured.Reused, captured.Ignored
	return result, nil
}

func (o ChangesOptions) validate() error {
	if o.From == "" && (len(o.Only) > 0 || o.Gitignore || o.Mounts || o.SkipInvalid) {
		return usage.Errorf("--only, --gitignore, --mounts and --skip-invalid require --changes-from")
	}
	return nil
}

func (o CaptureOptions) buildRequest() capture.Request {
	task := taskfile.Task{Copy: o.Task.Copy, Labels: o.Task.Labels}
	for _, dependency := range o.Task.Dependencies {
		task.Dependencies = append(task.Dependencies, taskfile.Dependency(dependency))
	}
	return capture.Request{
		Task: task, DependenciesOnly: o.DependenciesOnly, ReplacePaths: o.ReplacePaths,
		Ignore: o.Ignore, IgnoreFiles: o.IgnoreFiles, PreserveMtime: o.PreserveMtime,
		Policy: o.Policy, AllowUnmatched: o.AllowUnmatched,
		Expect: o.Expect, ExpectDependencies: o.ExpectDependencies, Lock: capture.Lock(o.Lock),
		Hash: o.Hash, WorldReadable: o.WorldReadable, Jobs: o.Jobs,
	}
}

// resolveBase returns the digest of the snapshot that argument identifies, which the store must contain.
// With a lock file, argument may be a name. An empty argument returns the zero Digest.
func resolveBase(ctx context.Context, storePath, lockPath, argument string) (base tree.Digest, err error) {
	if argument == "" {
		return base, nil
	}
	path := argument
	if lockPath != "" {
		resolver, err := store.NewResolver(ctx, storePath, lockPath)
		if err != nil {
			return base, err
		}
		if path, err = resolver.Resolve(argument); err != nil {
			return base, err
		}
	}
	if path, err = disk.ResolvePath(path); err != nil {
		return base, err
	}
	if base = cmp.Or(snapshot.ClassifyPath(ctx, path).Digest, snapshot.ParseDirName(path)); base.IsZero() {
		return base, usage.Errorf("the base %s is not a snapshot in a store; capture it first", argument)
	}
	return base, snapshot.Store{Path: storePath}.CheckPresent(base)
}
