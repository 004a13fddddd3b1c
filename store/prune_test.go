//go:build linux || darwin

package store_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/freeze"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	engine "github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/store"
	"github.com/snapfreeze/snapfreeze/workspace"
)

// runPrune checks that a dry run changes nothing and predicts the result.
func (s *testStore) runPrune(options store.PruneOptions) store.Pruned {
	s.t.Helper()
	before := testkit.DescribeTree(s.t, s.path)
	options.Options, options.DryRun = s.newOptions(), true
	predicted, err := s.Prune(s.t.Context(), options)
	require.NoError(s.t, err)
	require.Equal(s.t, before, testkit.DescribeTree(s.t, s.path))
	options.DryRun = false
	actual, err := s.Prune(s.t.Context(), options)
	require.NoError(s.t, err)
	require.Equal(s.t, predicted, actual)
	return actual
}

func (s *testStore) stageWorkspace(snapshotPath, name string) string {
	s.t.Helper()
	_, err := workspace.Stage(s.t.Context(), snapshotPath, s.dir+"/"+name, workspace.StageOptions{})
	require.NoError(s.t, err)
	return s.dir + "/" + name
}

func TestPruneDeletesLayersBeforeBasesAndFreesTheirFiles(t *testing.T) {
	s := newTestStore(t)
	before := testkit.DescribeTree(t, s.path)
	base := s.captureEntries(workspace.CaptureOptions{}, "shared=1")
	middle := s.captureEntries(workspace.CaptureOptions{On: base.Path}, "a=2")
	top := s.captureEntries(workspace.CaptureOptions{On: middle.Path}, "b=3")

	_, err := s.Prune(t.Context(), store.PruneOptions{})
	require.ErrorIs(t, err, fs.ErrInvalid)
	require.Equal(t, store.Pruned{Paths: []string{top.Path, middle.Path, base.Path}}, s.runPrune(store.PruneOptions{}))
	for path, description := range testkit.DescribeTree(t, s.path) {
		if _, existed := before[path]; !existed {
			require.True(t, strings.HasPrefix(path, disk.ObjectsDirName) && strings.HasPrefix(description, "d"), path)
		}
	}
	_, err = s.Verify(t.Context(), s.newOptions())
	require.NoError(t, err)
}

func TestPruneRetainsAChangesLayerForItsGracePeriod(t *testing.T) {
	s := newTestStore(t)
	base := s.captureEntries(workspace.CaptureOptions{}, "a=bug")
	dest := testkit.CreateTree(t, s.stageWorkspace(base.Path, "ws"), "a=fix")
	captureAged := func(age time.Duration) string {
		layer, err := workspace.Capture(t.Context(), dest, s.path, workspace.CaptureOptions{Changes: workspace.ChangesOptions{From: base.Path}})
		require.NoError(t, err)
		if age > 0 {
			require.NoError(t, os.Chtimes(layer.Path+".manifest", time.Time{}, time.Now().Add(-age)))
		}
		return layer.Path
	}
	captureAged(23 * time.Hour)
	require.Empty(t, s.runPrune(store.PruneOptions{Force: true}).Paths)
	captureAged(25 * time.Hour)
	require.Empty(t, s.runPrune(store.PruneOptions{Grace: new(26 * time.Hour)}).Paths)
	captureAged(0)
	require.Empty(t, s.runPrune(store.PruneOptions{}).Paths, "a capture restarts the grace period")
	require.Equal(t, []string{captureAged(25 * time.Hour), base.Path}, s.runPrune(store.PruneOptions{}).Paths)

	s.captureEntries(workspace.CaptureOptions{}, "a=bug")
	require.Equal(t, []string{captureAged(0), base.Path}, s.runPrune(store.PruneOptions{Grace: new(time.Duration(0))}).Paths)
}

func TestPruneRefusesAnotherStoresLockFile(t *testing.T) {
	s := newTestStore(t)
	require.NoError(t, os.WriteFile(s.lockPath, []byte(strings.Repeat("a", 64)+" other\n"), 0o644))
	_, err := s.Prune(t.Context(), store.PruneOptions{Options: s.newOptions()})
	require.ErrorIs(t, err, policy.ErrViolation)
	require.Equal(t, []string{s.pinned.Path}, s.runPrune(store.PruneOptions{Force: true}).Paths)
	require.Len(t, testkit.DescribeTree(t, s.path), 1, "only the store's root remains")
}

func TestPruneDeletesOnlySnapshots(t *testing.T) {
	s := newTestStore(t)
	name := func(digit string) string { return strings.Repeat(digit, 64) }
	testkit.CreateTree(t, s.path, name("1")+"/log=x", name("2")+"/log=x", name("3")+"=file", name("4")+"->"+name("1"),
		name("5")+".manifest=notes", "notes.txt=x")
	require.NoError(t, os.Chmod(s.path+"/"+name("2"), 0o555))
	before := testkit.DescribeTree(t, s.path)
	require.Equal(t, store.Pruned{}, s.runPrune(store.PruneOptions{Force: true}))
	require.Equal(t, before, testkit.DescribeTree(t, s.path))
}

func TestPruneAndRemoveRetainEditedFiles(t *testing.T) {
	for name, edit := range map[string]func(t *testing.T, dir string){
		"edited": func(t *testing.T, dir string) { editFile(t, dir+"/a", "new") },
		"read-only again": func(t *testing.T, dir string) {
			t.Helper()
			editFile(t, dir+"/a", "new")
			require.NoError(t, os.Chmod(dir+"/a", 0o400))
		},
		"frozen again": func(t *testing.T, dir string) {
			t.Helper()
			_, err := freeze.Thaw(t.Context(), filepath.Dir(dir), freeze.ThawOptions{})
			require.NoError(t, err)
			editFile(t, dir+"/a", "new")
			_, err = freeze.Freeze(t.Context(), filepath.Dir(dir), freeze.Options{})
			require.NoError(t, err)
		},
		"appended":  func(t *testing.T, dir string) { editFile(t, dir+"/a", "old and new") },
		"added":     func(t *testing.T, dir string) { replaceFile(t, dir, "notes") },
		"replaced":  func(t *testing.T, dir string) { replaceFile(t, dir, "a") },
		"task file": func(t *testing.T, dir string) { editFile(t, dir+"/../.snapfreeze-task.json", "{") },
		"bad manifest": func(t *testing.T, dir string) {
			editFile(t, dir+"/a", "new")
			editFile(t, filepath.Dir(dir)+".manifest", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestStore(t)
			base := s.captureEntries(workspace.CaptureOptions{}, "base=2")
			layer := s.captureEntries(workspace.CaptureOptions{On: base.Path}, "d/a=old")
			edit(t, layer.Path+"/d")
			before := testkit.DescribeTree(t, layer.Path)

			_, err := freeze.Remove(t.Context(), layer.Path, freeze.RemoveOptions{})
			require.Error(t, err)
			pruned := s.runPrune(store.PruneOptions{})
			require.Equal(t, []string{"warn snapshot-edited " + layer.Digest.Hex()}, listFindings(pruned.Findings))
			require.Equal(t, before, testkit.DescribeTree(t, layer.Path))
			require.True(t, name == "task file" || len(pruned.Paths) == 0, "the base is retained too")

			require.Contains(t, s.runPrune(store.PruneOptions{Force: true}).Paths, layer.Path)
		})
	}
}

// replaceFile writes a new read-only file, as sed -i does.
func replaceFile(t *testing.T, dir, name string) {
	t.Helper()
	require.NoError(t, os.Chmod(dir, 0o700))
	require.NoError(t, os.RemoveAll(dir+"/"+name))
	require.NoError(t, os.WriteFile(dir+"/"+name, []byte("new"), 0o400))
}

func TestPruneDeletesAThawedSnapshotWithoutEdits(t *testing.T) {
	s := newTestStore(t)
	thawed := s.captureEntries(workspace.CaptureOptions{}, "d/a=1")
	_, err := freeze.Thaw(t.Context(), thawed.Path, freeze.ThawOptions{})
	require.NoError(t, err)
	require.Equal(t, store.Pruned{Paths: []string{thawed.Path}}, s.runPrune(store.PruneOptions{}))
}

func TestPruneRetainsTheBackupsOfEdits(t *testing.T) {
	s := newTestStore(t)
	editFile(t, s.pinned.Path+"/pinned", "edited")
	s.captureEntries(workspace.CaptureOptions{}, "pinned=1")
	replaceFile(t, s.pinned.Path, "notes")
	s.captureEntries(workspace.CaptureOptions{}, "pinned=1")
	require.NoError(t, os.Chmod(s.pinned.Path, 0o700))
	s.captureEntries(workspace.CaptureOptions{}, "pinned=1")

	pruned := s.runPrune(store.PruneOptions{})
	require.Len(t, pruned.Paths, 1, "the backup whose only damage is a directory's write bit")
	require.Len(t, pruned.Findings, 2)
	require.Len(t, s.runPrune(store.PruneOptions{Force: true}).Paths, 2)
}

func TestReferenceRetainsUntilReleasedOrForced(t *testing.T) {
	s := newTestStore(t)
	base := s.captureEntries(workspace.CaptureOptions{}, "a=2")
	layer := s.captureEntries(workspace.CaptureOptions{On: base.Path}, "b=3")
	cachedLayer := testkit.CreateTree(t, s.path+"/"+engine.CachedLayerPrefix+layer.Digest.Hex()+"-key", "tree/b=3")
	dest := s.stageWorkspace(layer.Path, "runs/ws")
	opened, err := state.OpenWorkspace(dest, 0)
	require.NoError(t, err)
	opened.Root.Close()
	reference := engine.Reference{RecordDir: opened.RecordDir, Workspace: dest, Paths: []string{cachedLayer}}
	require.NoError(t, engine.SetReference(t.Context(), reference, nil))

	require.Equal(t, store.Pruned{}, s.runPrune(store.PruneOptions{Force: true}))
	_, err = freeze.Remove(t.Context(), layer.Path, freeze.RemoveOptions{Force: true})
	require.ErrorIs(t, err, policy.ErrViolation)

	require.NoError(t, os.Rename(s.dir+"/runs", s.dir+"/renamed"))
	pruned := s.runPrune(store.PruneOptions{})
	require.Empty(t, pruned.Paths)
	require.Len(t, pruned.Findings, 1)
	require.Equal(t, policy.WorkspaceMissing, pruned.Findings[0].Rule)
	require.Contains(t, pruned.Findings[0].Message, dest)

	require.Equal(t, store.Pruned{Paths: []string{layer.Path, base.Path, cachedLayer}}, s.runPrune(store.PruneOptions{Force: true}))
	require.Equal(t, store.Pruned{}, s.runPrune(store.PruneOptions{}))
}

func TestPruneRetainsSnapshotsPublishedByOpenStore(t *testing.T) {
	const snapshotCount = 8 // Exceeds the number of snapshots that a Store keeps locked.
	s := newTestStore(t)
	writer, err := engine.Create(t.Context(), s.path, 0, false)
	require.NoError(t, err)
	for index := range snapshotCount {
		pending, err := writer.WriteTree(t.Context(),
			engine.Tree{Root: &model.Entry{Kind: model.Dir}, Algorithm: model.BLAKE3, Files: disk.Source{Root: writer.Root}})
		require.NoError(t, err)
		require.NoError(t, pending.AddFile(t.Context(), "index", fmt.Append(nil, index)))
		_, err = pending.Publish(t.Context())
		require.NoError(t, err)
	}
	require.Empty(t, s.runPrune(store.PruneOptions{}).Paths)
	writer.Close(t.Context())
	require.Len(t, s.runPrune(store.PruneOptions{}).Paths, snapshotCount)
}

func TestBackupIsRetainedAfterSnapshotDeletion(t *testing.T) {
	s := newTestStore(t)
	unpinned := s.captureEntries(workspace.CaptureOptions{}, "a=old")
	replaceFile(t, unpinned.Path, "notes")
	editFile(t, unpinned.Path+"/a", "new")
	require.NoError(t, os.Chmod(unpinned.Path+"/a", 0o400))
	require.NoError(t, os.Chmod(unpinned.Path, 0o500))
	s.captureEntries(workspace.CaptureOptions{}, "a=old")

	require.Equal(t, []string{unpinned.Path}, s.runPrune(store.PruneOptions{}).Paths)
	pruned := s.runPrune(store.PruneOptions{})
	require.Empty(t, pruned.Paths)
	require.Len(t, pruned.Findings, 2, "the saved directory and the saved file")
}

func TestPruneDeletesASnapshotThatAPowerFailureEmptied(t *testing.T) {
	s := newTestStore(t)
	damaged := s.captureEntries(workspace.CaptureOptions{}, "a=old")
	editFile(t, damaged.Path+"/a", "")
	require.NoError(t, os.Chmod(damaged.Path+"/a", 0o400))
	require.Equal(t, store.Pruned{Paths: []string{damaged.Path}}, s.runPrune(store.PruneOptions{}))
}
