//go:build linux || darwin

package suite_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/store"
	"github.com/snapfreeze/snapfreeze/suite"
)

// BenchmarkAPI times lock, export and import on the suite.toml in the directory that SNAPFREEZE_BENCH_TREE names,
// or on the sample suite.
func BenchmarkAPI(b *testing.B) {
	ctx, tempDir, suiteDir := b.Context(), testkit.TempDir(b), os.Getenv("SNAPFREEZE_BENCH_TREE")
	if suiteDir == "" {
		suiteDir = tempDir + "/sample"
		require.NoError(b, os.CopyFS(suiteDir, os.DirFS("testdata/sample")))
	}
	storePath, exportPath, importPath := tempDir+"/store", tempDir+"/export.tar.zst", tempDir+"/imported"
	options := store.Options{Locks: []string{suite.GetLockPath(suiteDir + "/suite.toml")}}
	// Each step reads the previous step's output.
	for _, step := range []struct {
		name, outputPath string
		call             func() error
	}{
		{"lock", storePath, func() error {
			_, err := suite.Lock(ctx, suiteDir+"/suite.toml", storePath, suite.LockOptions{})
			return err
		}},
		{"export", exportPath, func() error {
			opened, err := store.Open(storePath)
			if err == nil {
				_, err = opened.Export(ctx, store.ExportOptions{Options: options, OutputPath: exportPath})
			}
			return err
		}},
		{"import", importPath, func() error {
			_, err := store.Import(ctx, importPath, store.ImportOptions{Options: options, From: exportPath})
			return err
		}},
	} {
		b.Run(step.name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				testkit.RemoveTree(b, step.outputPath)
				b.StartTimer()
				require.NoError(b, step.call())
			}
		})
	}
}
