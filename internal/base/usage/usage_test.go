package usage_test

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

func TestNewUnknownErrorSuggestsOnlySimilarValue(t *testing.T) {
	err := usage.NewUnknownError("preset", "REPPO", []string{"snapshot", "repo", "artifacts"})
	require.ErrorIs(t, err, fs.ErrInvalid)
	require.EqualError(t, err, `unknown preset "REPPO"; did you mean "repo"?`)
	require.EqualError(t, usage.NewUnknownError("flag", "--digest", []string{"--quiet", "--hash"}),
		`unknown flag "--digest"; expected one of ["--quiet" "--hash"]`)
}
