// Package usage creates the errors for invalid arguments and options. They match fs.ErrInvalid.
package usage

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/xrash/smetrics"
	"golang.org/x/text/unicode/norm"
)

const (
	// minSimilarity is the lowest Jaro-Winkler score at which a candidate is suggested as a correction.
	minSimilarity = 0.8
	// maxListedValues is the maximum number of valid values that an error message lists.
	maxListedValues = 8
	// maxComparedBytes bounds the cost of comparing an untrusted value.
	maxComparedBytes = 256
)

type invalidError struct{ message string }

func (e invalidError) Error() string        { return e.message }
func (e invalidError) Is(target error) bool { return target == fs.ErrInvalid }

// Errorf returns an error that matches fs.ErrInvalid.
func Errorf(format string, args ...any) error { return invalidError{fmt.Sprintf(format, args...)} }

// NewUnknownError returns the error for a value of parameter that is not in valid.
// The message suggests a similar valid value or, if none is similar, lists valid unless it has over maxListedValues elements.
func NewUnknownError[Value ~string](parameter string, value Value, valid []Value) error {
	if similar, found := FindSimilar(value, valid); found {
		return Errorf("unknown %s %q; did you mean %q?", parameter, value, similar)
	}
	if len(valid) > maxListedValues {
		return Errorf("unknown %s %q", parameter, value)
	}
	return Errorf("unknown %s %q; expected one of %q", parameter, value, valid)
}

// FindSimilar returns the candidate with the highest similarity to value, and whether it is a plausible correction.
// Letter case, Unicode normalization and leading dashes are ignored.
func FindSimilar[Value ~string](value Value, candidates []Value) (similar Value, found bool) {
	normalize := func(value Value) string {
		return norm.NFC.String(strings.ToLower(strings.TrimLeft(string(value[:min(len(value), maxComparedBytes)]), "-")))
	}
	normalized, bestScore := normalize(value), -1.0
	for _, candidate := range candidates {
		if score := smetrics.JaroWinkler(normalized, normalize(candidate), 0.7, 4); score > bestScore {
			similar, bestScore = candidate, score
		}
	}
	return similar, bestScore >= minSimilarity
}
