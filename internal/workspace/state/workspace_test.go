//go:build linux

package state

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/git/gittest"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// saveRecord makes the existing directory dest a workspace, and lets edit change its metadata.
func saveRecord(t *testing.T, dest string, edit func(*Metadata)) (recordDir string) {
	t.Helper()
	record, err := Open(t.Context(), dest, 0, true)
	require.NoError(t, err)
	defer record.Close(t.Context())
	record.InitRecord(gittest.Open(t, dest))
	edit(&record.Metadata)
	require.NoError(t, record.Save())
	record.RemoveOrphans(t.Context())
	return record.Dir.Path
}

func readRecord(t *testing.T, path string) (*Metadata, error) {
	t.Helper()
	workspace, err := OpenWorkspace(path, 0)
	if err != nil {
		return nil, err
	}
	workspace.Root.Close()
	return workspace.Record, nil
}

func TestOpenWorkspaceReturnsStackAndOptions(t *testing.T) {
	dest := testkit.CreateTree(t, t.TempDir(), "ws/") + "/ws"
	record, err := readRecord(t, dest)
	require.NoError(t, err)
	require.Nil(t, record)

	digest := manifest.New(manifest.BLAKE3, [32]byte{1})
	layers, options := []Layer{{Digest: digest, Path: "/store/\xff"}}, Options{GitInit: true, Mounts: true, Mtime: "now"}
	saveRecord(t, dest, func(m *Metadata) { m.SetStack(append(layers, layers...), options) })
	saveRecord(t, dest, func(m *Metadata) { m.SetStack(layers, options) }) // The shorter record overwrites the longer one.
	record, err = readRecord(t, dest)
	require.NoError(t, err)
	require.Equal(t, layers, record.Layers)
	require.Equal(t, options, record.Options)
	require.True(t, record.HasLayer(digest))
	require.False(t, record.HasLayer(manifest.New(manifest.BLAKE3, [32]byte{2})))

	require.NoError(t, os.Rename(dest, dest+"-old"))
	require.NoError(t, os.Mkdir(dest, 0o700))
	record, err = readRecord(t, dest)
	require.NoError(t, err)
	require.Nil(t, record, "a new directory with the same name must not be a workspace")
}

func TestOpenWorkspaceRefusesUnmountedOverlay(t *testing.T) {
	dir := testkit.CreateTree(t, t.TempDir(), "recorded/", "marked/"+MountPointMarker+"=", "copy/"+MountPointMarker+"=")
	saveRecord(t, dir+"/recorded", func(m *Metadata) { m.Overlay = &Overlay{Run: "run-1"} })
	for _, name := range []string{"recorded", "marked"} {
		_, err := readRecord(t, filepath.Join(dir, name))
		require.ErrorIs(t, err, ErrNotMounted, name)
	}
	saveRecord(t, dir+"/copy", func(*Metadata) {})
	_, err := readRecord(t, dir+"/copy")
	require.NoError(t, err, "a marker that a run created in a copy must be ignored")
}

func TestFindEnclosingWorkspace(t *testing.T) {
	dir := testkit.CreateTree(t, t.TempDir(), "ws/sub/", "marked/"+MountPointMarker+"=", "plain/")
	saveRecord(t, dir+"/ws", func(*Metadata) {})
	for path, expected := range map[string]string{"ws": "ws", "ws/sub/missing/x": "ws", "marked/x": "marked", "plain/x": "", "ws2": ""} {
		workspace, found := FindEnclosingWorkspace(filepath.Join(dir, path))
		require.Equal(t, expected != "", found, path)
		require.Equal(t, expected, strings.TrimPrefix(workspace, dir+"/"), path)
	}
}

func TestRecordIsHiddenFromGit(t *testing.T) {
	dir := testkit.CreateTree(t, t.TempDir(), "ws/")
	gittest.Run(t, dir, "", "init", "-q")
	saveRecord(t, dir+"/ws", func(*Metadata) {})
	require.Empty(t, gittest.Run(t, dir, "", "status", "--porcelain"))
}

func TestRemoveOrphansRetainsRenamedOverlay(t *testing.T) {
	dir := testkit.CreateTree(t, t.TempDir(), "overlay/", "deleted/", "other/")
	overlayRecord := saveRecord(t, dir+"/overlay", func(m *Metadata) { m.Overlay = &Overlay{Run: "run-1"} })
	deletedRecord := saveRecord(t, dir+"/deleted", func(m *Metadata) { m.Overlay = &Overlay{Run: "run-1"} })
	require.NoError(t, os.Rename(dir+"/overlay", dir+"/renamed"))
	require.NoError(t, os.Remove(dir+"/deleted"))
	saveRecord(t, dir+"/other", func(*Metadata) {})
	require.DirExists(t, overlayRecord)
	require.NoDirExists(t, deletedRecord)
}

func TestRecordOfPreviousRelease(t *testing.T) {
	const sample = `{"name":"copy","identities":[{"inode":11002260,"born":1799306557350760755,"handle":"lOGnAO5aQsk="}],` +
		`"attributes":{"mode":448,"uid":0,"gid":0,"flags":524288,"allocation":[0,0,0,0,0,0,0]},"uid":0,"gid":0,` +
		`"git_init":true,"overlay":null,"finished":1799306557352739567,"owner":null,"time":951146539,"blocks":8}`
	var metadata Metadata
	require.NoError(t, json.Unmarshal([]byte(sample), &metadata))
	require.Equal(t, ".snapfreeze-workspace-6f5a6034e770acbf", formatRecordDirName(string(metadata.Name)))
	require.True(t, metadata.GitInit)
	require.True(t, metadata.HasLayer(manifest.New(manifest.BLAKE3, [32]byte{1})), "an empty Layers must match any digest")
	encoded, err := json.Marshal(metadata)
	require.NoError(t, err)
	require.JSONEq(t, sample, string(encoded))
}
