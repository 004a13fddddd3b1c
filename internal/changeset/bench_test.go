//go:build linux

package changeset_test

import (
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/changeset"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func BenchmarkPatchOfSymlinkChain(b *testing.B) {
	for _, linkCount := range []int{1000, 10_000} {
		before := changeset.Operand{Path: testkit.CreateTree(b, b.TempDir(), "d/e/f=")}
		after := changeset.Operand{Path: testkit.CreateTree(b, b.TempDir(), "d/e/f=", "k0->../nowhere")}
		for index := 1; index < linkCount; index++ {
			require.NoError(b, os.Symlink(fmt.Sprint("k", index-1, "/../../d/e"), fmt.Sprint(after.Path, "/k", index)))
		}
		b.Run(fmt.Sprint(linkCount), func(b *testing.B) {
			for b.Loop() {
				changes, err := changeset.Open(b.Context(), before, after, changeset.Options{Purpose: changeset.ForPatch}, new(rules.Findings))
				require.NoError(b, err)
				require.NoError(b, changes.WritePatch(b.Context(), io.Discard, 1<<20))
				changes.Close()
			}
		})
	}
}
