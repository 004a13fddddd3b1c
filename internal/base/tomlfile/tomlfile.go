// Package tomlfile decodes the TOML configuration files: the policy file and the suite file.
// Keys are case-insensitive. Every error matches fs.ErrInvalid, and names the file, the line and the key.
package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

type document struct {
	name string
	data []byte
}

// Read returns the root table of a file of at most maxBytes. Errors use name as the file's name.
// A byte-order mark, UTF-16 with a byte-order mark, and CRLF are accepted.
func Read(source io.Reader, name string, maxBytes int64) (*Table, error) {
	data, err := io.ReadAll(io.LimitReader(text.StripBOM(source), maxBytes+1))
	if err != nil {
		return nil, usage.Errorf("cannot read %s: %v", name, err)
	}
	if int64(len(data)) > maxBytes {
		return nil, usage.Errorf("%s: file size exceeds the limit of %s", name, text.FormatSize(maxBytes))
	}
	root := &Table{document: &document{name: name, data: data}}
	if err := toml.Unmarshal(data, &root.values); err != nil {
		return nil, root.document.wrapSyntaxError(err)
	}
	return root, nil
}

func (d *document) wrapSyntaxError(err error) error {
	decodeError, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return usage.Errorf("%s: %v", d.name, err)
	}
	lineNumber, column := decodeError.Position()
	lines := bytes.Split(d.data, []byte("\n"))
	line := lines[min(lineNumber, len(lines))-1]
	message := strings.TrimPrefix(err.Error(), "toml: ")
	// The library reports only the first byte of a multi-byte character.
	if character, size := utf8.DecodeRune(line[min(column-1, len(line)):]); size > 1 {
		message = fmt.Sprintf("unexpected character %#U", character)
		if unicode.IsSpace(character) {
			message = fmt.Sprintf("%U is a no-break space or another non-ASCII space; replace it with an ASCII space", character)
		}
	}
	return usage.Errorf("%s:%d: %s, in %.80q", d.name, lineNumber, message, bytes.Trim(line, " \t\r"))
}

// findLine returns the line of the expression that defines the value at path. The decoder keeps no positions,
// so this bisects for the shortest prefix of the document that contains the value.
func (d *document) findLine(path []pathElement) int {
	starts := regexp.MustCompile(`(?m)^[ \t]*(\[|([\w.\- \t]|"[^"\n]*"|'[^'\n]*')+=)`).FindAllIndex(d.data, -1)
	if len(starts) == 0 {
		return 1
	}
	index := sort.Search(len(starts)-1, func(i int) bool {
		var prefix map[string]any
		return toml.Unmarshal(d.data[:starts[i+1][0]], &prefix) == nil && containsPath(prefix, path)
	})
	return 1 + bytes.Count(d.data[:starts[index][0]], []byte("\n"))
}

func containsPath(table map[string]any, path []pathElement) bool {
	for _, element := range path {
		value, found := table[element.key]
		if array, _ := value.([]any); element.index >= 0 {
			if found = element.index < len(array); found {
				value = array[element.index]
			}
		}
		if !found {
			return false
		}
		table, _ = value.(map[string]any)
	}
	return true
}
