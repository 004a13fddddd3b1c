package sys_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

func TestLockConflicts(t *testing.T) {
	locks := map[string]func(sys.FD) (bool, error){"lock": sys.FD.TryLock, "shared": sys.FD.TryLockShared, "exclusive": sys.FD.TryLockExclusive}
	conflicts := []string{"lock lock", "shared exclusive", "exclusive shared", "exclusive exclusive"}
	dir := openTempDir(t)
	tryLock := func(kind string) (sys.FD, bool) {
		fd, err := dir.OpenDir(".")
		require.NoError(t, err)
		acquired, err := locks[kind](fd)
		require.NoError(t, err)
		return fd, acquired
	}
	for first := range locks {
		for second := range locks {
			pair := first + " " + second
			holder, acquired := tryLock(first)
			require.True(t, acquired, pair)
			contender, acquired := tryLock(second)
			require.Equal(t, !slices.Contains(conflicts, pair), acquired, pair)
			require.NoError(t, holder.Close())
			if !acquired {
				next, acquired := tryLock(first)
				require.True(t, acquired, "%s: a failed attempt must leave no lock", pair)
				require.NoError(t, next.Close())
			}
			require.NoError(t, contender.Close())
		}
	}
}
