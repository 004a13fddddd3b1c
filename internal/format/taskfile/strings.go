package taskfile

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

func quoteAll(list []string) string {
	quoted := make([]string, len(list))
	for i, item := range list {
		quoted[i] = quoteJSON(item)
	}
	return strings.Join(quoted, ",")
}

// quoteJSON quotes a string for JSON.
// It writes a byte that is not UTF-8 as a lone surrogate, \udc80 to \udcff, as Python does for file names.
func quoteJSON(s string) string {
	quoted := []byte{'"'}
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch short := strings.IndexByte("\"\\\b\f\n\r\t", s[0]); {
		case short >= 0:
			quoted = append(quoted, '\\', `"\bfnrt`[short])
		case r < ' ':
			quoted = fmt.Appendf(quoted, `\u%04x`, r)
		case r == utf8.RuneError && size == 1:
			quoted = fmt.Appendf(quoted, `\udc%02x`, s[0])
		default:
			quoted = append(quoted, s[:size]...)
		}
		s = s[size:]
	}
	return string(append(quoted, '"'))
}

// rawPath is a JSON string whose invalid UTF-8 bytes are restored; encoding/json would replace them.
type rawPath string

func (p *rawPath) UnmarshalJSON(quoted []byte) error {
	if quoted[0] != '"' {
		return fmt.Errorf(`a list of paths must contain strings, got %.100s`, quoted)
	}
	decode := func(part []byte) {
		var decoded string
		_ = json.Unmarshal(fmt.Appendf(nil, `"%s"`, part), &decoded) // The outer decoder has validated the string.
		*p += rawPath(decoded)
	}
	const escapeLength = len(`\udc80`)
	start, end := 1, len(quoted)-1
	for at := start; at < end; at++ {
		if quoted[at] != '\\' {
			continue
		}
		code, _ := strconv.ParseUint(string(quoted[at+2:min(at+escapeLength, len(quoted))]), 16, 16)
		switch {
		case quoted[at+1] == 'u' && code >= 0xd800 && code < 0xdc00:
			at += escapeLength // With the increment below, this skips the backslash of the low surrogate.
		case quoted[at+1] == 'u' && code >= 0xdc80 && code <= 0xdcff:
			decode(quoted[start:at])
			*p += rawPath([]byte{byte(code)})
			start = at + escapeLength
		}
		at++
	}
	decode(quoted[start:end])
	return nil
}

func toStrings(paths []rawPath) (converted []string) {
	for _, path := range paths {
		converted = append(converted, string(path))
	}
	return converted
}
