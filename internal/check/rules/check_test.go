package rules_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func newRepoChecker(t *testing.T) *rules.Checker {
	t.Helper()
	checker, err := rules.Compile(rules.Policy{Preset: rules.Repo}, rules.ForRecords)
	require.NoError(t, err)
	return checker
}

// newLinkTree returns count symlinks, each with the target that getTarget returns.
func newLinkTree(t *testing.T, count int, getTarget func(n int) string) *model.Tree {
	t.Helper()
	builder := model.NewBuilder()
	for n := range count {
		link, _, err := builder.Add(fmt.Sprintf("%06d", n), model.Link)
		require.NoError(t, err)
		link.SetTarget(getTarget(n))
	}
	return &model.Tree{Root: builder.Finish()}
}

func TestCaseInsensitiveSymlinkEscapes(t *testing.T) {
	for target, escapes := range map[string]bool{
		"d/UP/../out": true, "D/up/../out": true, "d/e\u0301/../out": true, "d/\u00c9/../out": true,
		"d/UP/d": false, "d/other/../out": false,
	} {
		dir := testkit.CreateTree(t, testkit.TempDir(t)+"/root", "d/up->..", "d/\u00e9->..", "e->"+target)
		_, err := audit.Dir(t.Context(), dir, audit.Options{Policy: rules.Policy{Preset: rules.Repo}})
		if !escapes {
			require.NoError(t, err, target)
			continue
		}
		var violation *rules.ViolationError
		require.ErrorAs(t, err, &violation, target)
		require.ErrorIs(t, err, rules.ErrViolation)
		require.Len(t, violation.Findings, 1)
		require.Regexp(t, `: e: where letter case .* \[symlink-escapes\]$`, err.Error())
	}
}

func TestCheckSymlinkNamedGit(t *testing.T) {
	dir := testkit.CreateTree(t, testkit.TempDir(t), "dependencies/.git->x")
	_, err := audit.Dir(t.Context(), dir, audit.Options{})
	require.ErrorContains(t, err, "dependencies/.git: is a symlink named .git")
}

func TestEqualInodeNumbersOnTwoDevices(t *testing.T) {
	root := &model.Entry{Kind: model.Dir}
	for device, dir := range []string{"one", "two"} {
		root = root.WithEntry(dir, &model.Entry{Kind: model.Dir, Stamp: model.Stamp{Device: uint32(device), Inode: 256}})
		file := &model.Entry{Stamp: model.Stamp{Device: uint32(device), Inode: 257, Links: 2}}
		root = root.WithEntry(dir+"/a", file).WithEntry(dir+"/b", file)
	}
	found, err := newRepoChecker(t).Check(t.Context(), &model.Tree{Root: root})
	require.NoError(t, err)
	require.Empty(t, found)
}

func TestCancelledCheckNeverPasses(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	findings, err := newRepoChecker(t).Check(ctx, newLinkTree(t, 1, func(int) string { return "." }))
	require.ErrorIs(t, err, context.Canceled)
	require.Error(t, findings.Err())
}

func TestFindingsAndLinkStepsAreBounded(t *testing.T) {
	testkit.RequireSlowTests(t)
	const links = 20_000
	long := strings.Repeat("x", 4000)
	dangling := newLinkTree(t, links, func(n int) string {
		if n == links-1 {
			return ".."
		}
		return long
	})
	findings, err := newRepoChecker(t).Check(t.Context(), dangling)
	require.NoError(t, err)
	require.Less(t, len(findings), links)
	require.Equal(t, rules.SymlinkEscapes, findings[len(findings)-2].Rule, "warnings must not displace an error")
	require.Contains(t, findings[len(findings)-1].Message, "more warnings than can be listed")

	for excess, target := range map[string]string{"64 MiB of errors": "/" + long, "steps of link chains": strings.Repeat("./", 2000)} {
		findings, err = newRepoChecker(t).Check(t.Context(), newLinkTree(t, links, func(int) string { return target }))
		require.ErrorIs(t, err, rules.ErrViolation)
		require.Contains(t, findings[len(findings)-1].Message, excess)
	}
}
