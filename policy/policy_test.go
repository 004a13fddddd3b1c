package policy_test

import (
	"io/fs"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/policy"
)

func TestSizeFormats(t *testing.T) {
	for value, expected := range map[string]policy.Limit{
		"10MiB": 10 << 20, "10 MB": 10e6, "10mb": 10e6, "500k": 500e3, "1.5G": 1.5e9, "1048576": 1 << 20, " 1Ki ": 1024,
		"4.1M": 4_100_000, "2.01k": 2010, "0": 0, "None": policy.NoLimit, "9007199254740993": 9007199254740993,
	} {
		var parsed policy.Policy
		require.NoError(t, parsed.Set("max-file-size", value), value)
		require.Equal(t, expected, *parsed.MaxFileSize, value)
	}
	for _, value := range []string{"", "-1", "1,5G", "1.5", "MB", "10 apples", "9EiB", "1.2.3k"} {
		require.ErrorIs(t, new(policy.Policy).Set("max-file-size", value), fs.ErrInvalid, value)
	}
}

func FuzzLimit(f *testing.F) {
	for _, seed := range []string{"10MiB", "1.5 G", "1,000", "none"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		var parsed, again policy.Policy
		_ = parsed.Set("max-files", value)
		if parsed.Set("max-file-size", value) == nil {
			require.NoError(t, again.Set("max-file-size", strconv.FormatInt(int64(*parsed.MaxFileSize), 10)))
			require.Equal(t, parsed.MaxFileSize, again.MaxFileSize)
		}
	})
}

const tables = `preset = "repo"
max-files = 1_000
exclude = ["a", 'b']
[rules]
setuid = "error"
[[tree]]
path = "tasks/*"
[tree.rules]
setuid = "off"
`

func TestEquivalentPolicyFiles(t *testing.T) {
	expected := policy.Policy{
		Preset: policy.Repo, MaxFiles: new(policy.Limit(1000)), Exclude: []string{"a", "b"}, Rules: map[policy.Rule]policy.Severity{policy.Setuid: policy.Error},
		Trees: []policy.Subtree{{Path: "tasks/*", Policy: policy.Policy{Rules: map[policy.Rule]policy.Severity{policy.Setuid: policy.Off}}}},
	}
	for _, file := range []string{
		tables, "\ufeff" + strings.ReplaceAll(tables, "\n", " \r\n\r\n"), strings.NewReplacer("preset", "Preset", "repo", "REPO", "rules", "Rules").Replace(tables),
		"preset='repo'\nmax-files='1,000'\nexclude=['a','b']\nrules.setuid='error'\ntree=[{path='tasks/*', rules={setuid='off'}}]",
	} {
		parsed, err := policy.Read(strings.NewReader(file), "p.toml")
		require.NoError(t, err, file)
		require.Equal(t, expected, parsed, file)
	}
}

func TestPolicyErrorsNameTheLineAndKey(t *testing.T) {
	for file, expected := range map[string]string{
		"\nmax_files = 1":                   `p.toml:2: max_files: unknown key "max_files"; did you mean "max-files"?`,
		"[rule]":                            `p.toml:1: rule: unknown key "rule"; did you mean "rules"?`,
		"[rules]\nsetuid = 'warning'":       `p.toml:2: rules.setuid: unknown level "warning"; did you mean "warn"?`,
		"[rules]\nspecial-file = 'off'":     "p.toml:2: rules.special-file: rule special-file is always an error",
		"preset = 'snapshots'":              `p.toml:1: preset: unknown preset "snapshots"; did you mean "snapshot"?`,
		"\nmax-files\u00a0= 1":              "p.toml:2: U+00A0 is a no-break space",
		"preset = \u201crepo\u201d":         "p.toml:1: unexpected character U+201C",
		"suite = '../suite.toml'":           "p.toml:1: suite: expected a file path relative to",
		"[[tree]]\npath = 'a'\nsuite = 'b'": "must not set suite",
		"exclude = [\n'a',\n'b',\n]\n[[tree]]\npath = 'a'\n[[tree]]\npath = 'b'\nmax-files = 'x'\npreset = 'repo'": "p.toml:9: tree.max-files: invalid count",
		"\ntree = [{path = 'a', zzz = 1}]\npreset = 'repo'":                                                        `p.toml:2: tree.zzz: unknown key "zzz"`,
		"max-files = -1":                      "p.toml:1: max-files: ",
		"max-files = true":                    "p.toml:1: max-files: expected a quoted string",
		"max-file-size = 10MB":                `p.toml:1: `,
		"max-files = 1\nmax-files = 2":        "p.toml:2: ",
		"max-files = 1\nMAX-FILES = 2":        "max-files: is set twice",
		"exclude = ['[']":                     "p.toml:1: exclude: pattern",
		"\n\n[[tree]]\npreset = 'snapshot'":   "p.toml:3: tree: needs a path",
		"[tree]\npath = 'a'":                  "p.toml:1: tree: expected tables that each start with [[tree]]",
		"[[tree]]\npath = 'a'\nexcludes = []": `p.toml:3: tree.excludes: unknown key "excludes"; did you mean "exclude"?`,
	} {
		_, err := policy.Read(strings.NewReader(file), "p.toml")
		require.ErrorIs(t, err, fs.ErrInvalid, file)
		require.ErrorContains(t, err, expected)
	}
}

func FuzzPolicy(f *testing.F) {
	f.Add(tables)
	f.Add("tree=[{path='a', rules={setuid='off'}}]")
	f.Fuzz(func(t *testing.T, file string) {
		parsed, err := policy.Read(strings.NewReader(file), "p.toml")
		if err != nil {
			require.ErrorIs(t, err, fs.ErrInvalid)
			return
		}
		require.NoError(t, parsed.Validate())
	})
}

func TestWithAppendsExcludes(t *testing.T) {
	base := policy.Policy{Exclude: []string{"solutions"}, AllowTarget: []string{"/a"}}
	merged := base.With(policy.Policy{Exclude: []string{".git"}, AllowTarget: []string{"/b"}})
	require.Equal(t, []string{"solutions", ".git"}, merged.Exclude)
	require.Equal(t, []string{"/b"}, merged.AllowTarget)
	require.Equal(t, []string{"solutions"}, base.Exclude)
}

func TestDefaultsReturnsACopy(t *testing.T) {
	modified := policy.Snapshot.Defaults()
	modified.SymlinksUnder[0], *modified.MaxFiles = ".", 0
	defaults := policy.Snapshot.Defaults()
	require.Equal(t, []string{"dependencies"}, defaults.SymlinksUnder)
	require.Equal(t, policy.NoLimit, *defaults.MaxFiles)
}
