//go:build linux

package e2e

import "testing"

// In a tree of many directories each worker gets its own descriptor table, and must still process chunks of large files.
func TestWorkersShareLargeFiles(t *testing.T) {
	requirePrograms(t, "b3sum")
	newFixture(t).runShell(`
		for n in $(seq 100); do mkdir -p t/$n; echo $n > t/$n/small; done
		for n in 50 60 70 99; do head -c 6000001 /dev/urandom > t/$n/large; done
		snapfreeze digest t --format b3sum --jobs 4 > list
		(cd t; b3sum --check --quiet ../list)
		sequential=$(snapfreeze digest t --jobs 1)
		test "$(snapfreeze freeze t --jobs 4)" = "$sequential"
		snapfreeze verify t --jobs 4 --digest "$sequential"`)
}
