package checksums_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/checksums"
)

const sampleSum = "a075a19dc72979216c3e95a839798b9731c9a6ec7101deec62d244e6686a1273"

func TestProseIsSkippedButCorruptLinesAreNot(t *testing.T) {
	validLine := sampleSum + "  a\r\n"
	for _, prose := range []string{"Checksums (SHA-256):", "=====", "Built from commit " + sampleSum[:40]} {
		var findings rules.Findings
		root, err := checksums.Read(strings.NewReader(prose+"\n"+validLine), "list", checksums.B3sum, nil, &findings)
		require.NoError(t, err, prose)
		require.Equal(t, []string{"a"}, root.ListNames(""))
		require.Len(t, findings, 1)
		require.Equal(t, "skipped 1 line of list without a checksum, starting at line 1", findings[0].Message)

		_, err = checksums.Read(strings.NewReader(prose), "list", checksums.B3sum, nil, &findings)
		require.ErrorContains(t, err, "no b3sum line found")
	}
	for _, corrupt := range []string{sampleSum[1:] + "  b", "z" + sampleSum[1:] + "  b", sampleSum, "MD5 (b) = " + sampleSum[:32]} {
		_, err := checksums.Read(strings.NewReader(validLine+corrupt), "list", checksums.SHA256sum, nil, new(rules.Findings))
		require.ErrorContains(t, err, "line 2: invalid sha256sum line", corrupt)
	}
}

func FuzzChecksums(f *testing.F) {
	f.Add(sampleSum + "  ./a b\r\n\\" + sampleSum + " *d/\\n\nSHA256 (x) = " + sampleSum)
	f.Fuzz(func(t *testing.T, list string) {
		root, err := checksums.Read(strings.NewReader(list), "list", checksums.SHA256sum, []string{"/dir"}, new(rules.Findings))
		if err != nil {
			return
		}
		var written bytes.Buffer
		require.NoError(t, checksums.Write(&written, root, checksums.SHA256sum))
		reread, err := checksums.Read(&written, "list", checksums.SHA256sum, []string{"/dir"}, new(rules.Findings))
		require.NoError(t, err)
		require.Empty(t, compare.Comparison{}.ListChanges(root, reread))
	})
}
