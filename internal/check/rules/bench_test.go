package rules_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
)

func BenchmarkCheckMillionFiles(b *testing.B) {
	builder := model.NewBuilder()
	for n := range 1_000_000 {
		_, _, err := builder.Add(fmt.Sprintf("package%05d/module_%02d.py", n/100, n%100), model.File)
		require.NoError(b, err)
	}
	listed := &model.Tree{Root: builder.Finish()}
	checker, err := rules.Compile(rules.Policy{}, rules.ForAudit)
	require.NoError(b, err)
	for b.Loop() {
		findings, err := checker.Check(b.Context(), listed)
		require.NoError(b, err)
		require.Empty(b, findings)
	}
}
