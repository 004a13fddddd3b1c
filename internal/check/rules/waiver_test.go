package rules

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWaiverCoversOneRuleAtItsPaths(t *testing.T) {
	checker, err := Compile(Policy{Allow: []Waiver{{Rule: FileTooLarge, Path: "lib/data", Reason: "fixtures"}}}, ForCapture)
	require.NoError(t, err)
	require.Equal(t, Allowed, checker.GetLevel(FileTooLarge, "lib/data/big"))
	require.Equal(t, Error, checker.GetLevel(FileTooLarge, "lib/database"))
	require.Equal(t, Error, checker.GetLevel(SymlinkEscapes, "lib/data/big"))

	stored := checker.WithDisplayPaths(func(path string) string { return strings.TrimPrefix(path, "dependencies/") })
	require.Equal(t, Allowed, stored.GetLevel(FileTooLarge, "dependencies/lib/data/big"))
	require.Equal(t, Error, checker.GetLevel(FileTooLarge, "dependencies/lib/data/big"))
}

func TestInvalidWaiversInTheGoAPI(t *testing.T) {
	valid := Waiver{Rule: FileTooLarge, Path: "big", Reason: "a fixture"}
	for cause, policy := range map[string]Policy{
		"needs a reason":        {Allow: []Waiver{{Rule: FileTooLarge, Path: "big", Reason: " "}}},
		"needs a path":          {Allow: []Waiver{{Rule: FileTooLarge, Path: "", Reason: "a fixture"}}},
		"needs a rule":          {Allow: []Waiver{{Rule: "", Path: "big", Reason: "a fixture"}}},
		"always an error":       {Allow: []Waiver{{Rule: TooDeep, Path: "big", Reason: "a fixture"}}},
		"must not have waivers": {Trees: []Subtree{{Path: "tasks", Policy: Policy{Allow: []Waiver{valid}}}}},
		"level":                 {Rules: map[Rule]Severity{FileTooLarge: Allowed}},
	} {
		_, err := Compile(policy, ForAudit)
		require.ErrorIs(t, err, fs.ErrInvalid, cause)
		require.ErrorContains(t, err, cause)
	}
}
