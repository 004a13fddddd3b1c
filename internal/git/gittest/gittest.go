// Package gittest runs real git and lists temporary trees, for the tests of the packages that write git's formats.
package gittest

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// NewCommand returns a git command for dir that ignores the configuration and the environment of the user.
func NewCommand(dir, input string, args ...string) *exec.Cmd {
	command := exec.Command("git", args...)
	command.Dir, command.Stdin = dir, strings.NewReader(input)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}
	return command
}

// Run runs git and returns its stdout and stderr. The test fails if git fails.
func Run(t testing.TB, dir, input string, args ...string) string {
	t.Helper()
	output, err := NewCommand(dir, input, args...).CombinedOutput()
	require.NoError(t, err, "git %q: %s", args, output)
	return string(output)
}

// Open opens dir, and closes the directory when the test ends.
func Open(t testing.TB, dir string) *disk.Root {
	t.Helper()
	root, err := disk.Open(dir, 0)
	require.NoError(t, err)
	t.Cleanup(root.Close)
	return root
}

// List returns the entries of dir, with BLAKE3 hashes if hashed is set, and their content.
func List(t testing.TB, dir string, hashed bool) (*model.Entry, source.Files) {
	t.Helper()
	files := disk.Source{Root: Open(t, dir)}
	tree, err := files.List(t.Context(), source.Request{
		Hash:       &content.Job{Algorithm: model.BLAKE3},
		ShouldHash: func(_, _ *model.Entry, _ int64) bool { return hashed },
	})
	require.NoError(t, err)
	return tree.Root, files
}
