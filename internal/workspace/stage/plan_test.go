//go:build linux

package stage_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/internal/workspace/stage"
	"github.com/snapfreeze/snapfreeze/workspace"
)

func TestPlanChangesNothingUntilItIsApplied(t *testing.T) {
	dir := testkit.CreateTree(t, testkit.TempDir(t), "src/a=1", "ws/a=2", "ws/junk=3")
	captured, err := workspace.Capture(t.Context(), dir+"/src", dir+"/store", workspace.CaptureOptions{})
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir+"/ws", 0o500))
	before := testkit.DescribeTree(t, dir)
	request := stage.Request{Paths: []string{captured.Path}, Dest: dir + "/ws", Mode: stage.ModeExact, Force: true}

	plan, err := stage.PlanStage(t.Context(), request, new(rules.Findings))
	require.NoError(t, err)
	require.Equal(t, compare.Changes{{Kind: compare.Modified, Path: "a"}, {Kind: compare.Removed, Path: "junk"}}, plan.Changes)
	plan.Close()
	require.Equal(t, before, testkit.DescribeTree(t, dir))

	plan, err = stage.PlanStage(t.Context(), request, new(rules.Findings))
	require.NoError(t, err)
	defer plan.Close()
	require.NoError(t, stage.ApplyPlan(t.Context(), plan))
	require.Equal(t, testkit.DescribeContent(t, dir+"/src"), testkit.DescribeContent(t, dir+"/ws"))
}
