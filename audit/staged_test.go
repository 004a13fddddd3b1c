package audit_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func TestStagedReportsOnlyNewFindings(t *testing.T) {
	t.Parallel()
	dir := testkit.CreateTree(t, testkit.TempDir(t), "file=1", "old->../out", "link->file")
	listFindings := func(options audit.StagedOptions) (findings []string) {
		t.Helper()
		gittest.Run(t, dir, "", "add", "-A")
		report, err := audit.Staged(t.Context(), dir, options)
		require.ErrorIs(t, err, report.Findings.Err())
		for _, finding := range report.Findings {
			findings = append(findings, finding.Path+" "+string(finding.Rule))
		}
		return findings
	}
	gittest.Run(t, dir, "", "init")
	require.Equal(t, []string{"old symlink-escapes"}, listFindings(audit.StagedOptions{}))
	gittest.Run(t, dir, "", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "first")
	require.Empty(t, listFindings(audit.StagedOptions{}))
	require.Equal(t, []string{"old symlink-escapes"}, listFindings(audit.StagedOptions{WholeIndex: true}))

	require.NoError(t, os.Remove(dir+"/link"))
	testkit.CreateTree(t, dir, "link=file", "new->../out", audit.RepoPolicyName+"=rules.symlink-escapes='off'")
	require.Equal(t, []string{".snapfreeze.toml policy-changed", "link symlink-destroyed"}, listFindings(audit.StagedOptions{}))
	require.Equal(t, []string{"link symlink-destroyed", "new symlink-escapes"},
		listFindings(audit.StagedOptions{IgnoreRepoPolicy: true}))
}
