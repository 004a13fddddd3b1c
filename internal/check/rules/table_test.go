package rules

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/policy"
)

// readManualTable returns the cells of each row of the manual's table whose first heading is heading.
func readManualTable(t *testing.T, heading string) (rows [][]string) {
	t.Helper()
	manual, err := os.ReadFile("../../../docs/policy.md")
	require.NoError(t, err)
	_, rest, found := strings.Cut(string(manual), "\n| "+heading+" |")
	require.True(t, found, heading)
	body, _, _ := strings.Cut(strings.TrimSpace(rest), "\n\n")
	for _, line := range strings.Split(body, "\n")[2:] {
		rows = append(rows, strings.Split(strings.Trim(line, "| "), " | "))
	}
	return rows
}

var presets = []Preset{Snapshot, Artifacts, Repo}

// listRules returns every constant of the type Rule.
func listRules(t *testing.T) (ids []Rule) {
	t.Helper()
	source, err := os.ReadFile("../../../policy/ids.go")
	require.NoError(t, err)
	for _, constant := range regexp.MustCompile(`Rule = "(.*)"`).FindAllStringSubmatch(string(source), -1) {
		ids = append(ids, Rule(constant[1]))
	}
	return ids
}

// formatSeverity returns the manual's description of rule's severity, which is empty for a command's own errors and notices.
func formatSeverity(rule Rule) string {
	base := Artifacts.Defaults().Rules[rule]
	if base != "" && new(Policy).SetRule(string(rule), "off") != nil {
		return "always error"
	}
	description := string(base)
	for _, preset := range presets {
		if level := preset.Defaults().Rules[rule]; level != base {
			description += fmt.Sprintf("; `%s`: %s", preset, level)
		}
	}
	for operation, command := range []string{"audit", "audit --git", "freeze", "capture", "collect"} {
		if level, found := definitions[rule].byOperation[Operation(operation)]; found {
			description += fmt.Sprintf("; `%s`: %s", command, level)
		}
		if level, found := definitions[rule].fixedFor[Operation(operation)]; found {
			description += fmt.Sprintf("; `%s`: always %s", command, level)
		}
	}
	return description
}

func TestManualListsEveryRule(t *testing.T) {
	expected, listed := map[Rule]string{}, map[Rule]string{}
	for _, rule := range listRules(t) {
		expected[rule] = formatSeverity(rule)
	}
	for _, row := range slices.Concat(readManualTable(t, "rule"), readManualTable(t, "id")) {
		for id := range strings.SplitSeq(row[0], ", ") {
			listed[Rule(strings.Trim(id, "`"))] = strings.Join(row[2:], "")
		}
	}
	require.Equal(t, expected, listed, "the tables of docs/policy.md must agree with the rule definitions")
}

func TestManualListsEveryKey(t *testing.T) {
	rows := readManualTable(t, "key")
	require.Len(t, rows, len(policy.ListKeys())-1, "docs/policy.md must have a row for each key except preset")
	for column, preset := range presets {
		var listed Policy
		for _, row := range rows {
			name, cell := strings.Split(row[0], "`")[1], strings.Trim(row[1+column], "`")
			switch {
			case name == "suite":
				require.Equal(t, "none", cell)
			case new(Policy).Set(name) != nil: // Only a list can be empty.
				require.NoError(t, listed.Set(name, cell), name)
			case cell != "none" && cell != "any":
				require.NoError(t, listed.Set(name, strings.Fields(cell)...), name)
			}
		}
		// Marshaling makes a nil list equal to an empty one.
		expected, err := toml.Marshal(newPresetSettings(preset, ForAudit).values)
		require.NoError(t, err)
		actual, err := toml.Marshal(Policy{}.With(listed))
		require.NoError(t, err)
		require.Equal(t, string(expected), string(actual), preset)
	}
}

func TestRowsAreComplete(t *testing.T) {
	require.Len(t, definitions, len(table), "table has a duplicate rule id")
	for _, rule := range table {
		require.Equal(t, rule.check != nil, rule.kinds != 0, "%s: check and kinds require each other", rule.id)
	}
	for _, rule := range listRules(t) {
		require.Regexp(t, `^[A-Z].*\.$`, rule.Description(), rule)
	}
}

func TestUnknownRuleNeverPasses(t *testing.T) {
	checker, err := Compile(Policy{}, ForAudit)
	require.NoError(t, err)
	require.Panics(t, func() { checker.GetLevel("unknown", "a") })
	require.Panics(t, func() { new(Findings).Add("unknown", Off, "a", "message", "hint") })
	_, err = Compile(Policy{Rules: map[Rule]Severity{"unknown": Off}}, ForAudit)
	require.ErrorIs(t, err, fs.ErrInvalid)
}
