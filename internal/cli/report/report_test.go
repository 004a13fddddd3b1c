package report_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/internal/cli/report"
)

func newResult(path string, count int) *report.Result {
	finding := audit.Finding{Rule: audit.Setuid, Severity: audit.Error, Path: path, Message: "is setuid", Hint: "clear the bit"}
	return &report.Result{Findings: slices.Repeat(audit.Findings{finding}, count), FindingsAreResult: true}
}

func TestNamesAreEscapedInEveryFormat(t *testing.T) {
	result := newResult("a\n::error::\x1b[2J,\xff", 1)
	var plain, annotations, object, sarif bytes.Buffer
	require.NoError(t, report.Text{Stdout: &plain, Stderr: io.Discard}.Write(result))
	require.NoError(t, report.WriteGitHub(&annotations, result))
	require.NoError(t, report.WriteJSON(&object, result))
	require.NoError(t, report.WriteSARIF(&sarif, io.Discard, result, "v1"))
	for _, output := range []string{plain.String(), annotations.String(), object.String(), sarif.String()} {
		require.NotContains(t, output, "\x1b")
		require.NotContains(t, output, "\n::")
		require.True(t, utf8.ValidString(output), output)
	}
	require.True(t, json.Valid(object.Bytes()))
	require.True(t, json.Valid(sarif.Bytes()))
	require.Contains(t, object.String(), `"path_raw":"a%0A::error::%1B[2J,%FF"`)
}

func TestFindingsAreTruncatedUnlessAllIsSet(t *testing.T) {
	var short, full strings.Builder
	require.NoError(t, report.Text{Stdout: &short, Stderr: io.Discard}.Write(newResult("a", 13)))
	require.NoError(t, report.Text{Stdout: &full, Stderr: io.Discard, All: true}.Write(newResult("a", 13)))
	require.Equal(t, 10, strings.Count(short.String(), "error: a"))
	require.Contains(t, short.String(), "3 more setuid findings")
	require.Equal(t, 13, strings.Count(full.String(), "error: a"))
}

func TestJoinedErrorsArePrintedOnSeparateLines(t *testing.T) {
	var stderr strings.Builder
	report.Text{Stderr: &stderr}.WriteError(errors.Join(errors.New("a"), errors.Join(errors.New("b"), errors.New("c"))))
	require.Equal(t, "snapfreeze: a\nsnapfreeze: b\nsnapfreeze: c\n", stderr.String())
}

func TestSARIFKeepsErrorsWhenTruncated(t *testing.T) {
	result := newResult("a", 25_002)
	for i := range 25_000 {
		result.Findings[i].Severity = audit.Warn
	}
	var log, stderr strings.Builder
	require.NoError(t, report.WriteSARIF(&log, &stderr, result, "v1"))
	require.Equal(t, 25_000, strings.Count(log.String(), `"ruleId"`))
	require.Equal(t, 2, strings.Count(log.String(), `"level":"error"`))
	require.Contains(t, log.String(), "only 25000 of 25002 findings")
	require.Contains(t, stderr.String(), "only 25000 of 25002 findings")
}
