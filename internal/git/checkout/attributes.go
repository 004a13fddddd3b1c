package checkout

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/git/ignore"
)

const (
	attributesFileName = ".gitattributes"
	// maxAttributesBytes is the size above which git ignores a .gitattributes file.
	maxAttributesBytes = 100 << 20
)

// The values of an attribute written as "name" and as "-name". They cannot collide with "name=value", which has no space.
const (
	valueSet   = " set"
	valueUnset = " unset"
)

// attributes maps a name to its value. An unspecified attribute has the value "".
type attributes map[string]string

type assignment struct{ name, value string }

type attributeRule struct {
	pattern     *ignore.Patterns
	assignments []assignment
}

// attributeFile is a parsed .gitattributes file.
type attributeFile struct {
	rules  []attributeRule
	macros map[string][]assignment
	// affectsCheckout is false if no line selects LFS or a conversion, as in most files.
	affectsCheckout bool
}

// binaryMacro is git's only built-in macro, without the attributes that do not affect a checkout.
var binaryMacro = []assignment{{"text", valueUnset}}

// parseAttributeFile skips each line that git skips: comments, and negated or malformed patterns.
func parseAttributeFile(ctx context.Context, content string) *attributeFile {
	file := &attributeFile{macros: map[string][]assignment{}}
	for line := range strings.Lines(strings.TrimPrefix(content, "\ufeff")) {
		pattern, fields := splitAttributeLine(line)
		assignments := make([]assignment, len(fields))
		for index, field := range fields {
			parsed := parseAssignment(field)
			assignments[index] = parsed
			file.affectsCheckout = file.affectsCheckout || parsed == assignment{"filter", "lfs"} ||
				selectConversions(attributes{parsed.name: parsed.value}) != 0
		}
		if name, isMacro := strings.CutPrefix(pattern, "[attr]"); isMacro && name != "" {
			file.macros[name] = assignments
		} else if pattern != "" && pattern[0] != '!' {
			if parsed, err := ignore.LoadPatterns(ctx, []string{pattern}, nil); err == nil {
				file.rules = append(file.rules, attributeRule{parsed, assignments})
			}
		}
	}
	return file
}

func splitAttributeLine(line string) (pattern string, fields []string) {
	const blanks = " \t\r\n"
	line = strings.TrimLeft(line, blanks)
	fields = strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(blanks, r) })
	if len(fields) == 0 || line[0] == '#' {
		return "", nil
	}
	if quoted, err := strconv.QuotedPrefix(line); err == nil && line[0] == '"' {
		pattern, _ = strconv.Unquote(quoted) // QuotedPrefix validated it.
		return pattern, strings.Fields(line[len(quoted):])
	}
	return fields[0], fields[1:]
}

func parseAssignment(field string) assignment {
	name, value, hasValue := strings.Cut(field, "=")
	switch {
	case field[0] == '-':
		return assignment{name[1:], valueUnset}
	case field[0] == '!':
		return assignment{name[1:], ""}
	case hasValue:
		return assignment{name, value}
	}
	return assignment{name, valueSet}
}

// attributeScope is the chain of .gitattributes files that apply to a directory, innermost first.
type attributeScope struct {
	file *attributeFile
	// prefixLength is the length of the path of the file's directory, with its slash.
	prefixLength int
	parent       *attributeScope
	// macros contains the macros of the root .gitattributes, the only file in which git accepts them.
	macros map[string][]assignment
}

// addFile returns the scope of the directory dir, which contains file. s may be nil.
func (s *attributeScope) addFile(dir string, file *attributeFile) *attributeScope {
	if dir == "" {
		return &attributeScope{file: file, macros: file.macros}
	}
	inner := &attributeScope{file: file, prefixLength: len(dir) + 1, parent: s}
	if s != nil {
		inner.macros = s.macros
	}
	return inner
}

// evaluateAttributes returns the attributes of the file at path. A later line and a deeper file take precedence.
func (s *attributeScope) evaluateAttributes(path string) (result attributes) {
	for scope := s; scope != nil; scope = scope.parent {
		for _, rule := range slices.Backward(scope.file.rules) {
			if !rule.pattern.Match("", path[scope.prefixLength:], false) {
				continue
			}
			if result == nil {
				result = attributes{}
			}
			s.assignUnspecifiedAttributes(result, rule.assignments)
		}
	}
	return result
}

func (s *attributeScope) assignUnspecifiedAttributes(result attributes, assignments []assignment) {
	for _, next := range slices.Backward(assignments) {
		if _, isAssigned := result[next.name]; isAssigned {
			continue
		}
		result[next.name] = next.value
		if next.value != valueSet {
			continue
		}
		if macro, found := s.macros[next.name]; found {
			s.assignUnspecifiedAttributes(result, macro)
		} else if next.name == "binary" {
			s.assignUnspecifiedAttributes(result, binaryMacro)
		}
	}
}
