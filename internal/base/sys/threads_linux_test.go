package sys

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func TestSmallestCgroupLimitApplies(t *testing.T) {
	mount := testkit.CreateTree(t, t.TempDir(), "a/pids.max=40\n", "a/pids.current=15\n", "a/b/pids.max=max\n", "pids/old/pids.max=9\n", "pids/old/pids.current=2\n")
	require.Equal(t, 25, countAvailableCgroupThreads(mount, "0::/a/b\n"))
	require.Equal(t, 7, countAvailableCgroupThreads(mount, "8:pids:/old\n2:cpu:/a\n0::/\n"))
	require.Equal(t, maxThreadCount, countAvailableCgroupThreads(mount, "0::/\n"))
}
