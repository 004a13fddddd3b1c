package policy

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/tomlfile"
)

// MaxFileBytes is the size limit of a policy file.
const MaxFileBytes = 256 << 10

// Read parses a TOML policy file. Its errors start with name, the line and the key.
func Read(source io.Reader, name string) (Policy, error) {
	root, err := tomlfile.Read(source, name, MaxFileBytes)
	if err != nil {
		return Policy{}, err
	}
	return DecodeTable(root)
}

// DecodeTable reads a policy from a table of another file format of this module, such as a task of a suite file.
// The table may also contain otherKeys, which the caller reads; any other key is an error.
func DecodeTable(table *tomlfile.Table, otherKeys ...string) (Policy, error) {
	policy, err := decodeSettings(table, append([]string{"tree", "allow"}, otherKeys...))
	if err != nil {
		return Policy{}, err
	}
	if policy.Trees, err = decodeTables(table, "tree", decodeSubtree); err != nil {
		return Policy{}, err
	}
	if policy.Allow, err = DecodeWaivers(table); err != nil {
		return Policy{}, err
	}
	return policy, nil
}

// DecodeWaivers decodes the [[allow]] tables of table. It ignores the other keys.
func DecodeWaivers(table *tomlfile.Table) ([]Waiver, error) {
	return decodeTables(table, "allow", decodeWaiver)
}

// decodeSettings reads the keys and the [rules] table.
func decodeSettings(table *tomlfile.Table, otherKeys []string) (policy Policy, err error) {
	if err := table.CheckKeys(slices.Concat(listKeyNames(), []string{"rules"}, otherKeys)...); err != nil {
		return policy, err
	}
	for _, name := range listKeyNames() {
		values, err := table.GetStrings(name)
		if values != nil {
			err = table.WrapError(name, policy.Set(name, values...))
		}
		if err != nil {
			return policy, err
		}
	}
	rules, err := table.GetTable("rules")
	if err != nil {
		return policy, err
	}
	ids, err := rules.ListKeys()
	for _, id := range ids {
		level, err := rules.GetString(id)
		if err != nil {
			return policy, err
		}
		if err := policy.SetRule(id, level); err != nil {
			return policy, rules.WrapError(id, err)
		}
	}
	return policy, err
}

func decodeTables[T any](parent *tomlfile.Table, key string, decode func(*tomlfile.Table) (T, error)) ([]T, error) {
	tables, err := parent.GetTables(key)
	var values []T
	for _, table := range tables {
		value, err := decode(table)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, err
}

func decodeSubtree(table *tomlfile.Table) (subtree Subtree, err error) {
	if subtree.Policy, err = decodeSettings(table, []string{"path"}); err != nil {
		return subtree, err
	}
	if subtree.Path, err = table.GetString("path"); err != nil {
		return subtree, err
	}
	if subtree.Path == "" {
		return subtree, table.WrapError("", errors.New(`needs a path, such as path = "tasks/*"`))
	}
	return subtree, table.WrapError("", subtree.validate())
}

func decodeWaiver(table *tomlfile.Table) (Waiver, error) {
	fields := []string{"rule", "path", "reason"}
	for _, name := range listKeyNames() {
		if table.Has(name) {
			return Waiver{}, table.WrapError(name,
				fmt.Errorf("a waiver has only the keys %q; put the policy's keys above its first table", fields))
		}
	}
	rule, ruleErr := table.GetString("rule")
	path, pathErr := table.GetString("path")
	reason, reasonErr := table.GetString("reason")
	if err := errors.Join(table.CheckKeys(fields...), ruleErr, pathErr, reasonErr); err != nil {
		return Waiver{}, err
	}
	waiver := Waiver{Rule: Rule(strings.ToLower(rule)), Path: path, Reason: reason}
	if err := validateWaivable(waiver.Rule); err != nil {
		return waiver, table.WrapError("rule", err)
	}
	return waiver, table.WrapError("", waiver.Check())
}
