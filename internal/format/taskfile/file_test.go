package taskfile

import (
	"encoding/json"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
)

func TestEncodeUsesMinimalJSONEscaping(t *testing.T) {
	task := Task{Labels: map[string]string{"k": "\"\\\n\x01\x7f<&\u2028é/"}}
	require.Equal(t, `{"copy":[],"dependencies":[],"labels":{"k":"\"\\\n\u0001`+"\x7f<&\u2028é/"+`"},"version":1}`+"\n", string(File{Task: task}.Encode())) //nolint:testifylint // The bytes matter.
}

func TestEachFileHasTheOldestPossibleVersion(t *testing.T) {
	base := manifest.New(manifest.BLAKE3, [32]byte{1})
	for version, files := range map[string][]File{
		`"version":1`: {{Task: Task{Copy: []string{"a"}}}},
		`"version":2`: {{Base: base, Removed: []string{"\xff"}}},
		`"version":3`: {{Base: base, Changes: ByRun}, {Replace: relpath.Globs{"tests"}, Retain: relpath.Globs{"tests/answer"}}, {Mtimes: []int64{1<<62 + 1}}},
	} {
		for _, expected := range files {
			require.Contains(t, string(expected.Encode()), version)
			actual, _, err := Parse(expected.Encode())
			require.NoError(t, err)
			expected.Labels = map[string]string{}
			require.Equal(t, expected, actual)
		}
	}
}

func TestMalformedFilesNameTheCause(t *testing.T) {
	base := `"base":"blake3:` + strings.Repeat("ab", 32) + `",`
	for file, expected := range map[string]string{
		``:                              "empty",
		`{"version":4,"new":1}`:         "unknown version 4",
		`{"version":1} x`:               "text follows",
		`{` + base + `"version":1}`:     "require version 2",
		`{"version":2}`:                 "require version 1",
		`{"changes":"run","version":3}`: `require "base"`,
		`{` + base + `"changes":"x","version":3}`: `"changes" must be`,
		`{"replace":["../a"],"version":3}`:        `"replace"`,
	} {
		_, _, err := Parse([]byte(file))
		require.ErrorContains(t, err, expected, file)
		require.NotErrorIs(t, err, fs.ErrInvalid, file)
	}
}

func FuzzTask(f *testing.F) {
	f.Add(`{"copy":["b","./a/"],"dependencies":[{"source":"n","target":"a/n"}],"labels":{"k":"\u0000"},"version":1}`)
	f.Add("\ufeff{\"version\": 1}\r\n")
	f.Add(`{"base":"blake3:` + strings.Repeat("ab", 32) + `","copy":[],"dependencies":[],"labels":{},"removed":["a/b","\udcff"],"version":2}`)
	f.Add(`{"base":null,"changes":null,"copy":[],"dependencies":[],"labels":{},"mtimes":[1,2],"removed":[],"replace":["tests/"],"version":3}`)
	f.Fuzz(func(t *testing.T, file string) {
		task, _, err := Parse([]byte(file))
		if err != nil {
			return
		}
		written := task.Encode()
		require.True(t, json.Valid(written))
		again, _, err := Parse(written)
		require.NoError(t, err)
		require.Equal(t, written, again.Encode())
	})
}
