//go:build linux

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func TestSecondImportCompletesKilledImport(t *testing.T) {
	p := newFixture(t)
	for index := range 3 {
		name := fmt.Sprint("task", index)
		testkit.CreateRandomTree(t, testkit.NewRandom(index), p.getPath(name), 30)
		p.run(0, "capture", name, "--store", "origin", "--lock", "suite.lock", "--name", name)
	}
	p.run(0, "store", "export", "origin", "--lock", "suite.lock", "-o", "export")
	arguments := []string{"store", "import", "store", "--lock", "suite.lock", "--from", "export"}
	start := time.Now()
	p.run(0, arguments...)
	duration, expected := time.Since(start), p.listNames("store")
	for round := range testkit.GetRoundCount(4, 200) {
		p.removeTrees("store")
		killed := p.startProcess("snapfreeze", arguments...)
		time.Sleep(time.Duration(testkit.NewRandom(round).Int64N(int64(duration))))
		_ = killed.Process.Kill() // The process may have exited.
		killed.wait()
		published, err := filepath.Glob(p.getPath("store/*"))
		require.NoError(t, err)
		isSnapshot := func(path string) bool {
			return len(filepath.Base(path)) == 64 && !strings.Contains(path, ".snapfreeze")
		}
		if slices.ContainsFunc(published, isSnapshot) {
			p.run(0, "store", "verify", "store")
		}
		p.run(0, arguments...)
		p.run(0, "store", "verify", "store", "--lock", "suite.lock")
		require.Equal(t, expected, p.listNames("store"), "round %d", round)
	}
}
