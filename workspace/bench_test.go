//go:build linux || darwin

package workspace_test

import (
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/freeze"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/workspace"
)

func extractError[Result any](_ Result, err error) error { return err }

// BenchmarkAPI times each call on a copy of the tree that SNAPFREEZE_BENCH_TREE names, or on 5,000 generated entries.
func BenchmarkAPI(b *testing.B) {
	ctx, tempDir := b.Context(), testkit.TempDir(b)
	snapshot, err := workspace.Capture(ctx, selectBenchmarkTree(b, tempDir), tempDir+"/pinned", workspace.CaptureOptions{})
	require.NoError(b, err)
	manifest, _, err := digest.Load(ctx, snapshot.ManifestPath)
	require.NoError(b, err)
	var files []string
	for entry := range manifest.Entries() {
		if entry.Target == "" {
			files = append(files, entry.Path)
		}
	}
	ws, out := tempDir+"/ws", tempDir+"/out"
	reset := func() error {
		return extractError(workspace.Stage(ctx, snapshot.Path, ws, workspace.StageOptions{Exact: true}))
	}
	freezeTree := func() error { return extractError(freeze.Freeze(ctx, ws, freeze.Options{})) }
	thaw := func() error { return extractError(freeze.Thaw(ctx, ws, freeze.ThawOptions{})) }
	removeOutput := func() error { testkit.RemoveTree(b, out); return nil }
	permissive := audit.Policy{Preset: audit.Snapshot}
	require.NoError(b, reset())
	for _, c := range []struct {
		name         string
		before, call func() error
	}{
		{"audit", nil, func() error { return extractError(audit.Dir(ctx, ws, audit.Options{})) }},
		{"digest", nil, func() error { return extractError(digest.Dir(ctx, ws, digest.Options{})) }},
		{"verify", nil, func() error { return extractError(freeze.Verify(ctx, snapshot.Path, freeze.VerifyOptions{})) }},
		{"reset", nil, reset},
		{"diff", nil, func() error { return extractError(workspace.Diff(ctx, snapshot.Path, ws, workspace.DiffOptions{})) }},
		{"resolve", nil, func() error { return extractError(workspace.Resolve(ctx, ws, files, workspace.ResolveOptions{})) }},
		{"collect", nil, func() error {
			return extractError(workspace.Collect(ctx, ws, workspace.CollectOptions{Policy: permissive}))
		}},
		{"pack", nil, func() error {
			return extractError(workspace.Pack(ctx, snapshot.Path, workspace.PackOptions{Output: io.Discard}))
		}},
		{"capture", removeOutput, func() error { return extractError(workspace.Capture(ctx, ws, out, workspace.CaptureOptions{})) }},
		{"stage", removeOutput, func() error { return extractError(workspace.Stage(ctx, snapshot.Path, out, workspace.StageOptions{})) }},
		{"freeze", thaw, freezeTree},
		{"thaw", freezeTree, thaw},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if c.before != nil {
					b.StopTimer()
					require.NoError(b, c.before())
					b.StartTimer()
				}
				require.NoError(b, c.call())
			}
			b.ReportMetric(float64(len(files)), "entries")
		})
	}
}

// BenchmarkAPIEachRun times a harness's API calls for a run that added one file, on the same trees.
func BenchmarkAPIEachRun(b *testing.B) {
	ctx, tempDir := b.Context(), testkit.TempDir(b)
	task, err := workspace.Capture(ctx, selectBenchmarkTree(b, tempDir), tempDir+"/store", workspace.CaptureOptions{})
	require.NoError(b, err)
	for _, kind := range []string{"copy", "overlay"} {
		b.Run(kind, func(b *testing.B) {
			ws := tempDir + "/" + kind
			reset := func() error {
				return extractError(workspace.Stage(ctx, task.Path, ws, workspace.StageOptions{Exact: true, Overlay: kind == "overlay"}))
			}
			if err := reset(); err != nil {
				b.Skip("skipped:", err)
			}
			defer func() { require.NoError(b, extractError(workspace.Unstage(ctx, ws, workspace.UnstageOptions{}))) }()
			measure := func(name string, call func() error) {
				b.Run(name, func(b *testing.B) {
					for round := 0; b.Loop(); round++ {
						require.NoError(b, os.WriteFile(ws+"/added", fmt.Append(nil, round), 0o600))
						require.NoError(b, call())
					}
				})
			}
			measure("reset", reset)
			measure("patch", func() error {
				return extractError(workspace.Patch(ctx, task.Path, ws, workspace.PatchOptions{Output: io.Discard}))
			})
			measure("changes", func() error {
				options := workspace.CaptureOptions{Changes: workspace.ChangesOptions{From: task.Path}}
				return extractError(workspace.Capture(ctx, ws, tempDir+"/store", options))
			})
		})
	}
}

func selectBenchmarkTree(b *testing.B, tempDir string) string {
	if source := os.Getenv("SNAPFREEZE_BENCH_TREE"); source != "" {
		return source
	}
	testkit.CreateRandomTree(b, testkit.NewRandom(0), tempDir+"/source", 5000)
	return tempDir + "/source"
}
