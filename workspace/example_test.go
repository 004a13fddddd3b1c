//go:build linux || darwin

package workspace_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/snapfreeze/snapfreeze/freeze"
	"github.com/snapfreeze/snapfreeze/workspace"
)

func must[Result any](result Result, err error) Result {
	if err != nil {
		log.Fatal(err)
	}
	return result
}

func Example() {
	ctx := context.Background()
	tempDir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(tempDir)

	task := workspace.Task{Copy: []string{"data"}, Dependencies: []workspace.Dependency{{Source: "dependencies", Target: "kit"}}}
	snapshot := must(workspace.Capture(ctx, "../testdata/sample-task", tempDir+"/store", workspace.CaptureOptions{Task: task}))
	defer func() { must(freeze.Remove(ctx, snapshot.Path, freeze.RemoveOptions{})) }()

	// For each run: reset the workspace, run, collect.
	staged := must(workspace.Stage(ctx, snapshot.Path, tempDir+"/workspace", workspace.StageOptions{Exact: true}))
	target := must(workspace.Prepare(ctx, staged.Path, "out/result.json", workspace.PrepareOptions{Leaf: workspace.LeafFile}))
	must(0, os.WriteFile(target.Path, []byte(`{"total": 42}`), 0o600))
	for _, artifact := range must(workspace.Collect(ctx, staged.Path, workspace.CollectOptions{From: "out", Inline: true})).Artifacts {
		fmt.Println(artifact.Name, artifact.MIMEType, string(artifact.Content))
	}
	// Output: result.json application/json {"total": 42}
}

// A run's changes become a layer, and the hidden tests are applied on it.
func ExampleStageLayers() {
	ctx := context.Background()
	tempDir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(tempDir)
	capture := func(source string, options workspace.CaptureOptions) string {
		return must(workspace.Capture(ctx, source, tempDir+"/store", options)).Path
	}
	task := capture("../testdata/sample-task", workspace.CaptureOptions{Task: workspace.Task{Copy: []string{"data"}}})
	hidden := capture("../testdata/sample-task", workspace.CaptureOptions{Task: workspace.Task{Copy: []string{"tests"}}})

	run := must(workspace.Stage(ctx, task, tempDir+"/run", workspace.StageOptions{Exact: true, GitInit: true})).Path
	must(0, os.WriteFile(run+"/answer.txt", []byte("42\n"), 0o600))
	must(workspace.Patch(ctx, task, run, workspace.PatchOptions{Output: os.Stdout}))
	work := capture(run, workspace.CaptureOptions{Changes: workspace.ChangesOptions{From: task}})

	grading := must(workspace.StageLayers(ctx, []string{work, hidden}, tempDir+"/grading", workspace.StageOptions{Exact: true}))
	for _, entry := range must(os.ReadDir(grading.Path)) {
		fmt.Println(entry.Name())
	}
	for _, snapshot := range []string{work, hidden, task} {
		must(freeze.Remove(ctx, snapshot, freeze.RemoveOptions{}))
	}
	// Output:
	// diff --git a/answer.txt b/answer.txt
	// new file mode 100644
	// index 0000000000000000000000000000000000000000..d81cc0710eb6cf9efd5b920a8453e1e07157b6cd
	// --- /dev/null
	// +++ b/answer.txt
	// @@ -0,0 +1 @@
	// +42
	// answer.txt
	// data
	// tests
}
