//go:build linux || darwin

package scan_test

import (
	"crypto/sha256"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func scanEntries(t *testing.T, job scan.Job, entries ...string) (*model.Entry, rules.Findings, error) {
	t.Helper()
	root, err := disk.Open(testkit.CreateTree(t, testkit.TempDir(t), entries...), 0)
	require.NoError(t, err)
	defer root.Close()
	var findings rules.Findings
	rootEntry, err := scan.Run(t.Context(), disk.Source{Root: root}, job, &findings)
	return rootEntry, findings, err
}

func TestHashesOnlyATreeWithinItsLimits(t *testing.T) {
	checker, err := rules.Compile(rules.Policy{MaxFileSize: new(rules.Limit(3))}, rules.ForRecords)
	require.NoError(t, err)
	job := scan.Job{Checker: checker, Hash: model.SHA256}
	rootEntry, _, err := scanEntries(t, job, "d/f=abc")
	require.NoError(t, err)
	require.EqualValues(t, sha256.Sum256([]byte("abc")), rootEntry.Lookup("d/f").Sum)

	rootEntry, findings, err := scanEntries(t, job, "d/f=abc", "large=abcd")
	require.ErrorIs(t, err, rules.ErrViolation)
	require.ErrorIs(t, findings.Err(), rules.ErrViolation)
	require.False(t, rootEntry.ContainsMatch(func(entry *model.Entry) bool { return entry.Hashed }))
}

func TestReadsOnlyFilesWithExpectedSize(t *testing.T) {
	expected, _, err := scanEntries(t, scan.Job{Hash: model.BLAKE3}, "same-size=a", "grown=a")
	require.NoError(t, err)
	rootEntry, _, err := scanEntries(t, scan.Job{Hash: model.BLAKE3, Expected: expected}, "same-size=b", "grown=ab", "new=a")
	require.NoError(t, err)
	for name, hashed := range map[string]bool{"same-size": true, "grown": false, "new": false} {
		require.Equal(t, hashed, rootEntry.FindChild(name).Hashed, name)
	}
}
