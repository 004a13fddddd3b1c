package pack

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// whiteoutPrefix starts the name of a member that, in an OCI image layer, deletes a file of a lower layer.
const whiteoutPrefix = ".wh."

// WorkspaceRequest contains the options of pack --workspace.
type WorkspaceRequest struct {
	// Prefix is a clean relative path.
	Prefix  string
	Owner   *copier.Owner
	GitInit bool
	Mtime   snapshot.MtimeMode
	// Checker decides which symlink targets are allowed.
	Checker *rules.Checker
}

// WithWorkspaceTar checks stack, and calls write with the Tar of the tree that stage would create.
func WithWorkspaceTar(ctx context.Context, stack *snapshot.Stack, request WorkspaceRequest, findings *rules.Findings,
	write func(Tar) error,
) error {
	*findings = slices.Concat(*findings, findWhiteoutNames(stack.Tree, request.Prefix), findRemovals(stack.Tasks()))
	if err := cmp.Or(stack.CheckLinks(ctx, request.Checker, nil, findings), findings.Err()); err != nil {
		return err
	}
	if request.GitInit {
		if err := gitinit.CheckStack(stack, findings); err != nil {
			return err
		}
	}
	mtimes, err := stack.PlanMtimes(ctx, request.Mtime)
	if err != nil {
		return err
	}
	warnings, err := mtimes.SetStartTimeExcluding(ctx, listAmbiguousSeconds(stack.Tree, mtimes))
	if *findings = append(*findings, warnings...); err != nil {
		return err
	}
	tar := Tar{
		Tree: stack.Tree, Files: stack.Files(), Algorithm: stack.Algorithm(), Prefix: request.Prefix,
		Mode: stack.GetMode, Mtime: mtimes.GetMtime,
	}
	if request.Owner != nil {
		tar.UID, tar.GID = request.Owner.UID, max(0, copier.ResolveGID(request.Owner))
	}
	if request.GitInit {
		err = writeWithRepository(ctx, stack, tar, write)
	} else {
		err = write(tar)
	}
	if err != nil {
		return err
	}
	return mtimes.WaitUntilPast(ctx)
}

// listAmbiguousSeconds returns the current second if a Python source gets a current mtime. The tar's destination is unknown,
// and may have bytecode of the previously graded source, which Python validates only by size and second.
func listAmbiguousSeconds(tree *model.Entry, mtimes *snapshot.Mtimes) []int64 {
	for cursor := range tree.All() {
		if strings.HasSuffix(cursor.Name, ".py") && mtimes.IsCurrent(cursor.Path(), cursor.Entry) {
			return []int64{time.Now().Unix()}
		}
	}
	return nil
}

func findWhiteoutNames(tree *model.Entry, prefix string) (findings rules.Findings) {
	const message = "has a name that starts with " + whiteoutPrefix + ", which in an image layer deletes a file of a lower layer"
	if strings.Contains("/"+prefix, "/"+whiteoutPrefix) {
		findings.Add(rules.NameUnportable, rules.Error, "", "the prefix "+message, "use another --prefix")
	}
	for cursor := range tree.All() {
		if strings.HasPrefix(cursor.Name, whiteoutPrefix) {
			findings.Add(rules.NameUnportable, rules.Error, cursor.Path(), message, "rename it, or capture with --exclude")
		}
	}
	return findings
}

func findRemovals(tasks snapshot.Tasks) (findings rules.Findings) {
	if tasks.HasReplacePatterns() || slices.ContainsFunc(tasks, func(task taskfile.File) bool { return len(task.Removed) > 0 }) {
		findings.Add(rules.ChangeOmitted, rules.Warn, "",
			"the stack removes paths, which a tar cannot represent, so it needs an empty destination",
			"extract it into an empty directory, not over an earlier workspace")
	}
	return findings
}
