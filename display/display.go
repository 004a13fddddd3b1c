// Package display formats values for a terminal or a CI log, as the snapfreeze command does.
// The paths that the other packages return are raw bytes from an untrusted tree: escape them before printing.
package display

import (
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
)

// Sanitize escapes control characters, bidi characters, invalid UTF-8, and "##[", which starts a CI command.
func Sanitize(message string) string { return text.Sanitize(message) }

// QuoteName escapes a file name as [Sanitize] does, and doubles backslashes, so distinct names produce distinct results.
func QuoteName(name string) string { return text.QuoteName(name) }

// QuoteShell quotes value as one argument of a shell command.
func QuoteShell(value string) string { return text.QuoteShell(value) }

// EscapePath encodes path as a manifest and the JSON key path_raw do: "%" and each byte outside 0x21-0x7E as %XX.
func EscapePath(path string) string { return manifest.Escape(path) }

// FormatSize formats a byte count with a binary unit, as in "1.5 MiB".
func FormatSize(bytes int64) string { return text.FormatSize(bytes) }

// FormatCount formats count with its noun, as in "1,024 files".
func FormatCount[N int | int64](count N, singular, plural string) string {
	return text.FormatCount(count, singular, plural)
}

// FormatUnknown returns the message for a value of parameter that is not in valid. It suggests a similar valid value.
func FormatUnknown[Value ~string](parameter string, value Value, valid []Value) string {
	return usage.NewUnknownError(parameter, value, valid).Error()
}
