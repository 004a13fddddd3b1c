//go:build linux || darwin

package store_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/store"
	"github.com/snapfreeze/snapfreeze/workspace"
)

// testStore is a store with one pinned snapshot, which is named "pinned".
type testStore struct {
	*store.Store
	t                   *testing.T
	dir, path, lockPath string
	pinned              workspace.Captured
}

func newTestStore(t *testing.T) *testStore {
	t.Helper()
	t.Parallel()
	dir := testkit.TempDir(t)
	s := &testStore{t: t, dir: dir, path: dir + "/store", lockPath: dir + "/suite.lock"}
	s.pinned = s.captureEntries(workspace.CaptureOptions{Lock: workspace.LockOptions{Path: s.lockPath, Name: "pinned"}}, "pinned=1")
	var err error
	s.Store, err = store.Open(s.path)
	require.NoError(t, err)
	return s
}

// captureEntries captures a new directory with entries, in the syntax of testkit.CreateTree.
func (s *testStore) captureEntries(options workspace.CaptureOptions, entries ...string) workspace.Captured {
	s.t.Helper()
	captured, err := workspace.Capture(s.t.Context(), testkit.CreateTree(s.t, testkit.TempDir(s.t), entries...), s.path, options)
	require.NoError(s.t, err)
	return captured
}

func (s *testStore) newOptions() store.Options { return store.Options{Locks: []string{s.lockPath}} }

// listFindings returns "SEVERITY RULE PATH" for each finding.
func listFindings(findings policy.Findings) (lines []string) {
	for _, finding := range findings {
		lines = append(lines, string(finding.Severity)+" "+string(finding.Rule)+" "+finding.Path)
	}
	return lines
}

func editFile(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.Chmod(path, 0o600))
	require.NoError(t, os.WriteFile(path, []byte(content), 0))
}

func TestOpenRefusesAMissingStore(t *testing.T) {
	_, err := store.Open(testkit.TempDir(t) + "/missing")
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestListSortsNamedSnapshotsFirst(t *testing.T) {
	s := newTestStore(t)
	base := s.captureEntries(workspace.CaptureOptions{}, "f=1")
	layer := s.captureEntries(workspace.CaptureOptions{On: base.Path, Lock: workspace.LockOptions{Path: s.lockPath, Name: "layer"}}, "g=22")

	listing, err := s.List(t.Context(), s.newOptions())
	require.NoError(t, err)
	require.Len(t, listing.Snapshots, 3)
	named := listing.Snapshots[0]
	require.Equal(t, "layer", named.Name)
	require.Equal(t, base.Digest, named.Base)
	require.Equal(t, layer.Path, s.GetSnapshotPath(named.Digest))
	require.Empty(t, listing.Snapshots[2].Name)
}

func TestVerifyReportsDamageInEverySnapshotThatSharesTheFile(t *testing.T) {
	s := newTestStore(t)
	first, second := s.captureEntries(workspace.CaptureOptions{}, "a=old"), s.captureEntries(workspace.CaptureOptions{}, "b=old")
	formatExpected := func(severity string) []string {
		return []string{severity + " snapshot-damaged " + first.Digest.Hex(), severity + " snapshot-damaged " + second.Digest.Hex()}
	}
	editFile(t, first.Path+"/a", "old")
	listing, err := s.Verify(t.Context(), s.newOptions())
	require.NoError(t, err)
	require.ElementsMatch(t, formatExpected("warn"), listFindings(listing.Findings))

	editFile(t, first.Path+"/a", "new")
	listing, err = s.Verify(t.Context(), s.newOptions())
	require.ErrorIs(t, err, policy.ErrViolation)
	require.ElementsMatch(t, formatExpected("error"), listFindings(listing.Findings))
}

func TestResolveNeverReturnsADirectoryOutsideTheStore(t *testing.T) {
	s := newTestStore(t)
	gone := s.captureEntries(workspace.CaptureOptions{Lock: workspace.LockOptions{Path: s.lockPath, Name: "gone"}}, "a=1")
	testkit.RemoveTree(t, gone.Path)
	s.captureEntries(workspace.CaptureOptions{Lock: workspace.LockOptions{Path: s.lockPath, Name: "caf\u00e9"}}, "pinned=1")
	s.captureEntries(workspace.CaptureOptions{Lock: workspace.LockOptions{Path: s.lockPath, Name: gone.Digest.Hex()}}, "pinned=1")
	outside := testkit.CreateTree(t, s.dir+"/"+filepath.Base(s.pinned.Path), "solution=1")
	resolver, err := store.NewResolver(t.Context(), s.path, s.lockPath)
	require.NoError(t, err)

	for _, argument := range []string{"pinned", "cafe\u0301", s.pinned.Path, s.pinned.Path + "/", s.pinned.Digest.String(), s.pinned.Digest.Hex()} {
		path, err := resolver.Resolve(argument)
		require.NoError(t, err, argument)
		require.Equal(t, s.pinned.Path, path)
	}
	for _, argument := range []string{outside, s.dir, s.path, s.pinned.Path + "/pinned", gone.Path, gone.Digest.Hex(), ""} {
		_, err := resolver.Resolve(argument)
		require.ErrorIs(t, err, fs.ErrInvalid, argument)
	}
	_, err = resolver.Resolve("pined")
	require.ErrorContains(t, err, `did you mean "pinned"?`)
	_, err = resolver.Resolve("gone")
	require.ErrorIs(t, err, fs.ErrNotExist)
}
