package capture

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/git/checkout"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
)

const (
	maxGitWorkers = 16
	// maxNamedConversions is the maximum number of files listed in the warning about .gitattributes.
	maxNamedConversions = 20
)

// Commit is the Input for Dir's subtree of a commit.
type Commit struct {
	Dir, Revision string
	Fetch         bool
	// Resolved, if its CommitID is set, is used without resolving Dir and Revision. Its TreeID is not used.
	Resolved git.Subtree
}

func (c Commit) list(ctx context.Context, j *job) (_ *Tree, err error) {
	repo := git.Repo{Dir: c.Dir, Fetch: c.Fetch, Warnings: &j.session.gitWarnings}
	subtree := c.Resolved
	if subtree.CommitID == "" {
		subtree, err = repo.ResolveSubtree(ctx, c.Revision)
	}
	if missing, ok := errors.AsType[*git.NotInCommitError](err); ok {
		return nil, j.findings.AddViolation(rules.PathMissing, "", text.Sanitize(missing.Error()),
			"name a directory that the commit contains, or the repository's root")
	} else if err != nil {
		return nil, err
	}
	listing, err := repo.ListTree(ctx, subtree.CommitID, j.getLimitsWithoutExcludes(), checkout.ListPathspecs(subtree.Prefix)...)
	if err != nil {
		return nil, err
	} else if listing.Limit != nil {
		return nil, listing.Limit
	}
	tree, err := j.listCheckout(ctx, checkout.Request{Repo: repo, Root: listing.Root, Prefix: subtree.Prefix, CommitID: subtree.CommitID})
	if err != nil {
		return nil, err
	}
	tree.CommitID, tree.name = subtree.CommitID, subtree.CommitID
	tree.listing.Unsafe = append(tree.listing.Unsafe, listing.Unsafe...)
	return tree, nil
}

// GitTree is the Input for the directory Prefix of the index or of a commit. It adds no label.
type GitTree struct {
	Repo git.Repo
	// Root is the repository's full tree as git lists it, without sizes. It is not modified.
	Root   *model.Entry
	Prefix string
}

func (g GitTree) list(ctx context.Context, j *job) (*Tree, error) {
	return j.listCheckout(ctx, checkout.Request{Repo: g.Repo, Root: g.Root, Prefix: g.Prefix})
}

func (j *job) listCheckout(ctx context.Context, request checkout.Request) (*Tree, error) {
	subtree := request.Root.Lookup(request.Prefix)
	if j.PreserveMtime {
		return nil, usage.Errorf("--preserve-mtime and --rev are mutually exclusive: git records no mtimes")
	} else if !subtree.IsDir() {
		return nil, j.findings.AddViolation(rules.PathMissing, "", "git has no directory "+text.QuoteName(request.Prefix), "add it with git add")
	}
	if j.Jobs == 0 { // A worker and its git process alternate, so one worker for each core leaves cores idle.
		j.Jobs = min(2*runtime.GOMAXPROCS(0), maxGitWorkers)
	}
	request.Limits, request.Skip, request.FindStored = j.getLimitsWithoutExcludes(), j.selection.skipAndRecord, j.findStoredBlobs
	// Adding the missing content when the rule is not an error would make the digest depend on the fetched objects.
	request.ShouldFill = func(path string) bool { return j.checker.GetLevel(rules.GitIncomplete, path) == rules.Error }
	listed, err := j.session.blobs.List(ctx, request)
	if err != nil {
		return nil, err
	}
	for _, missing := range listed.Missing {
		addIncomplete(&j.findings, j.checker.GetLevel(rules.GitIncomplete, missing.Path), missing)
	}
	j.addConversionWarning(listed.Converted)
	j.checker.CheckTaskFile(listed.Tree.Root, &j.findings)
	return &Tree{
		Root: listed.Tree.Root, name: request.Prefix, listing: listed.Tree, files: j.session.blobs, blobs: j.session.blobs,
		release: listed.Close, wrapError: wrapCorruptObjectError,
		listNames: func(dir string) []string {
			return slices.Concat(subtree.ListNames(dir), listed.Tree.Root.ListNames(dir))
		},
	}, nil
}

func addIncomplete(findings *rules.Findings, level rules.Severity, missing checkout.Missing) {
	hint := "omit it with --exclude " + text.QuoteShell("./"+relpath.EscapeGlob(missing.Path))
	switch {
	case missing.FetchCommand != "":
		hint = "fetch it with " + missing.FetchCommand + ", or " + hint
	case level == rules.Error:
		hint = "capture a checkout instead of --rev, or " + hint
	default:
		hint = "its content is captured only if the severity of git-incomplete is error"
	}
	findings.Add(rules.GitIncomplete, level, missing.Path, missing.Message, hint)
}

func wrapCorruptObjectError(_ context.Context, err error, findings *rules.Findings) error {
	if corrupt, ok := errors.AsType[*checkout.CorruptObjectError](err); ok {
		addIncomplete(findings, rules.Error, corrupt.Missing)
		return rules.ErrViolation
	}
	return err
}

func (j *job) addConversionWarning(paths []string) {
	if len(paths) == 0 {
		return
	}
	var names []string
	for _, path := range paths[:min(len(paths), maxNamedConversions)] {
		names = append(names, text.QuoteName(path))
	}
	if remaining := len(paths) - len(names); remaining > 0 {
		names = append(names, "and "+text.FormatCount(remaining, "more file", "more files"))
	}
	j.findings.Add(rules.ContentConversion, rules.Warn, "",
		".gitattributes would change the bytes at checkout (eol=crlf, working-tree-encoding or ident) in "+
			strings.Join(names, ", "),
		"the snapshot has the committed bytes; if the task needs the converted ones, capture a checkout instead")
}
