package git

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

const exampleID = "1111111111111111111111111111111111111111"

func newReader(output string) *bufio.Reader { return bufio.NewReader(strings.NewReader(output)) }

func TestCraftedTreesAreUnsafe(t *testing.T) {
	var output string
	for _, record := range []string{"120000 blob\ta", "040000 tree\ta", "100644 blob\ta/b", "100644 blob\t../c", "100644 blob\td//e"} {
		output += strings.Replace(record, "\t", " "+exampleID+"\t", 1) + "\x00"
	}
	listed, err := parseTree(newReader(output), model.ScanLimits{MaxEntries: 100})
	require.NoError(t, err)
	require.Len(t, listed.Unsafe, 4)
	_, err = parseTree(newReader(output[:len(output)-1]), model.ScanLimits{MaxEntries: 100})
	require.Error(t, err)
}

func TestChangesAreLimited(t *testing.T) {
	output := strings.Repeat(":100644 000000 "+exampleID+" "+exampleID+" D\x00a\x00", 3)
	_, err := parseChanges(newReader(output), 3)
	require.NoError(t, err)
	_, err = parseChanges(newReader(output), 2)
	require.EqualError(t, err, "contains over 2 changes from HEAD")
}

// formatIndex formats a tree as ls-files --stage does.
func formatIndex(root *model.Entry) (output string) {
	for at := range root.All() {
		mode := map[model.Kind]string{model.File: fmt.Sprintf("100%o", at.Mode), model.Link: "120000", model.Dir: "160000"}[at.Kind]
		if at.Kind != model.Dir || at.Incomplete && len(at.Children()) == 0 {
			output += fmt.Sprintf("%s %s 0\t%s\x00", mode, appendID(nil, at.Entry), at.Path())
		}
	}
	return output
}

func FuzzGitOutput(f *testing.F) {
	f.Add("100644 " + exampleID + " 0\ta/b\x00120000 " + exampleID + " 2\tc\x00")
	f.Add("040000 tree " + exampleID + "\ta\x00")
	f.Add(":100644 000000 " + exampleID + " " + exampleID + " D\x00a\x00")
	f.Add(exampleID + " blob 3\n")
	f.Fuzz(func(t *testing.T, output string) {
		_, _ = parseTree(newReader(output), model.ScanLimits{MaxEntries: 1000})
		_, _ = parseChanges(newReader(output), 1000)
		_ = parseObjectHeader(newReader(output), new(model.Entry))
		listed, _, err := parseIndex(newReader(output), 1000)
		if err != nil || len(output) > 500 {
			return
		}
		written := formatIndex(listed.Root)
		reparsed, _, err := parseIndex(newReader(written), 1000)
		require.NoError(t, err)
		require.Equal(t, written, formatIndex(reparsed.Root))
	})
}
