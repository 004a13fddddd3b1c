package workspace_test

import (
	"fmt"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
	"github.com/snapfreeze/snapfreeze/workspace"
)

func TestStagedScriptsRunDuringConcurrentForks(t *testing.T) {
	dir := testkit.TempDir(t)
	captured, err := workspace.Capture(t.Context(), testkit.CreateTree(t, dir+"/t", "run*=#!/bin/sh\n"), dir+"/store", workspace.CaptureOptions{})
	require.NoError(t, err)
	var runners sync.WaitGroup
	for runner := range 16 {
		runners.Go(func() {
			for round := range testkit.GetRoundCount(12, 1000) {
				dest := fmt.Sprint(dir, "/ws-", runner, "-", round)
				_, err := workspace.Stage(t.Context(), captured.Path, dest, workspace.StageOptions{})
				assert.NoError(t, err)
				assert.NoError(t, exec.Command(dest+"/run").Run())
			}
		})
	}
	runners.Wait()
}
