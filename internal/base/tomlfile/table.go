package tomlfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// Table is a decoded TOML table. Its getters take a lower-case key, and return the zero value if the key is absent.
type Table struct {
	// Label, if set, precedes the key in the errors of this table and of tables obtained from it, as in `task "a"`.
	Label string

	document *document
	path     []pathElement
	values   map[string]any
}

// pathElement is a key in the file's letter case. index selects an element of an array of tables, or is -1.
type pathElement struct {
	key   string
	index int
}

// ListKeys returns the table's keys in lower case, sorted. Two keys that differ only in letter case are an error.
func (t *Table) ListKeys() ([]string, error) {
	keys := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(t.values)) {
		lower := strings.ToLower(key)
		if other, found := keys[lower]; found {
			return nil, t.WrapError(key, fmt.Errorf("is set twice, as %q and %q", other, key))
		}
		keys[lower] = key
	}
	return slices.Sorted(maps.Keys(keys)), nil
}

// CheckKeys returns an error if the table has a duplicate key, or a key that is not in valid.
func (t *Table) CheckKeys(valid ...string) error {
	keys, err := t.ListKeys()
	for _, key := range keys {
		if !slices.Contains(valid, key) {
			return t.WrapError(key, usage.NewUnknownError("key", key, valid))
		}
	}
	return err
}

// findKey returns key in the file's letter case, or key unchanged if it is absent.
func (t *Table) findKey(key string) string {
	if _, found := t.values[key]; !found {
		for spelling := range t.values {
			if strings.ToLower(spelling) == key {
				return spelling
			}
		}
	}
	return key
}

// Has reports whether the table contains key.
func (t *Table) Has(key string) bool { return t.values[t.findKey(key)] != nil }

// GetString returns a string value, or an integer in decimal.
func (t *Table) GetString(key string) (string, error) {
	switch value := t.values[t.findKey(key)].(type) {
	case nil:
		return "", nil
	case string:
		return value, nil
	case int64:
		return strconv.FormatInt(value, 10), nil
	}
	return "", t.WrapError(key, errors.New("expected a quoted string or an integer"))
}

// GetStrings returns an array of strings. A scalar value yields one element, and an empty array yields a non-nil slice.
func (t *Table) GetStrings(key string) ([]string, error) {
	switch value := t.values[t.findKey(key)].(type) {
	case nil:
		return nil, nil
	case string, int64:
		scalar, err := t.GetString(key)
		return []string{scalar}, err
	case []any:
		if elements, ok := convertArray[string](value); ok {
			return elements, nil
		}
		return nil, t.WrapError(key, errors.New("expected only quoted strings in the array"))
	}
	return nil, t.WrapError(key, errors.New("expected a quoted string, an integer or an array of strings"))
}

// GetStringMap returns a table of strings. Its keys keep their letter case.
func (t *Table) GetStringMap(key string) (map[string]string, error) {
	table, err := t.GetTable(key)
	if err != nil || len(table.values) == 0 {
		return nil, err
	}
	result := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(table.values)) {
		if result[name], err = table.GetString(name); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// GetTable returns the table at key, which is empty if key is absent.
func (t *Table) GetTable(key string) (*Table, error) {
	values, isTable := t.values[t.findKey(key)].(map[string]any)
	if !isTable && t.Has(key) {
		return nil, t.WrapError(key, fmt.Errorf("expected a table, as in [%s]", t.formatKey(key)))
	}
	return t.newChild(key, -1, values), nil
}

// GetTables returns the array of tables at key.
func (t *Table) GetTables(key string) ([]*Table, error) {
	array, isArray := t.values[t.findKey(key)].([]any)
	elements, ok := convertArray[map[string]any](array)
	if t.Has(key) && (!isArray || !ok) {
		return nil, t.WrapError(key, fmt.Errorf("expected tables that each start with [[%s]]", t.formatKey(key)))
	}
	var tables []*Table
	for index, values := range elements {
		tables = append(tables, t.newChild(key, index, values))
	}
	return tables, nil
}

func (t *Table) newChild(key string, index int, values map[string]any) *Table {
	path := append(slices.Clone(t.path), pathElement{t.findKey(key), index})
	return &Table{Label: t.Label, document: t.document, path: path, values: values}
}

func convertArray[Element any](array []any) (elements []Element, ok bool) {
	elements = make([]Element, len(array))
	for i, value := range array {
		if elements[i], ok = value.(Element); !ok {
			return nil, false
		}
	}
	return elements, true
}

// formatKey returns the dotted path of key, or of the table itself if key is empty.
func (t *Table) formatKey(key string) string {
	var keys []string
	for _, element := range t.path {
		keys = append(keys, element.key)
	}
	return strings.ToLower(strings.Trim(strings.Join(append(keys, key), "."), "."))
}

// WrapError returns "FILE:LINE: KEY: err", or nil if err is nil. If key is empty or absent, LINE is the line of the table.
// Finding the line parses the file several times, so do not call it for errors that are then discarded.
func (t *Table) WrapError(key string, err error) error {
	if err == nil {
		return nil
	}
	path := t.path
	if t.Has(key) {
		path = t.newChild(key, -1, nil).path
	}
	location := fmt.Sprintf("%s:%d", t.document.name, t.document.findLine(path))
	parts := slices.DeleteFunc([]string{location, t.Label, t.formatKey(key), err.Error()},
		func(part string) bool { return part == "" })
	return usage.Errorf("%s", strings.Join(parts, ": "))
}
