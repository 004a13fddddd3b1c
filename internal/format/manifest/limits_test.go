package manifest_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func TestDigestRoundTripsThroughJSON(t *testing.T) {
	bare, err := manifest.Parse(strings.Repeat("0", 64))
	require.NoError(t, err)
	for _, before := range []manifest.Digest{{}, bare, manifest.New(manifest.SHA256, model.Sum{1}), manifest.New("", model.Sum{2})} {
		encoded, err := json.Marshal(before)
		require.NoError(t, err)
		require.Equal(t, `"`+before.String()+`"`, string(encoded))
		after := manifest.New("", model.Sum{9})
		require.NoError(t, json.Unmarshal(encoded, &after))
		require.Equal(t, before, after)
	}
	require.ErrorIs(t, json.Unmarshal([]byte(`"blake3:12"`), new(manifest.Digest)), fs.ErrInvalid)
}

func TestIncompleteManifestIsNotWritten(t *testing.T) {
	for problem, entry := range map[string]model.Entry{
		"was not hashed": {}, "is a FIFO": {Kind: model.FIFO}, "was not read": {Kind: model.Dir, Incomplete: true},
	} {
		listed := manifest.Manifest{Root: (&model.Entry{Kind: model.Dir}).WithEntry("d/x", &entry)}
		var written bytes.Buffer
		_, err := listed.Write(&written)
		require.ErrorContains(t, err, "d/x "+problem)
		require.Zero(t, written.Len())
		require.True(t, listed.Digest().IsZero())
	}
	unsized := manifest.Manifest{Root: (&model.Entry{Kind: model.Dir}).WithEntry("x", &model.Entry{Hashed: true, Size: -1})}
	_, err := unsized.Write(new(bytes.Buffer))
	require.ErrorContains(t, err, "x has no known size")
}

func TestDiffersErrorContainsChanges(t *testing.T) {
	changes := compare.Changes{{Kind: compare.Modified, Path: "a\n"}, {Kind: compare.Added, Path: "b"}}
	var differs *compare.DiffersError
	require.ErrorAs(t, changes.Err(), &differs)
	require.Equal(t, changes, differs.Changes)
	require.ErrorIs(t, differs, compare.ErrDiffers)
	require.EqualError(t, differs, `the trees differ: modified a\x0a, and 1 more change`)
}

func TestExcludeLinesAreLimited(t *testing.T) {
	read := func(count int) error {
		lines := []byte("snapfreeze-manifest 1 blake3\n")
		for n := range count {
			lines = fmt.Appendf(lines, "exclude %07d\n", n)
		}
		_, _, err := manifest.Read(bytes.NewReader(append(lines, "end 0\n"...)), "m")
		return err
	}
	require.NoError(t, read(10_001))
	_, err := relpath.ParseGlobs(strings.Fields(strings.Repeat("a ", 10_001)))
	require.ErrorContains(t, err, "10000 patterns")

	testkit.RequireSlowTests(t)
	require.ErrorContains(t, read(1_000_001), "line 1000002: there are over 1000000 exclude lines")
}
