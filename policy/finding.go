package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// Severity is the level of a rule or a finding.
type Severity string

// The severities. A finding is never Off. It is Allowed if a [Waiver] accepts it; a policy cannot set that severity.
const (
	Error Severity = "error"
	Warn  Severity = "warn"
	Off   Severity = "off"

	Allowed Severity = "allowed"
)

// Finding is one violation of a rule.
type Finding struct {
	Rule     Rule
	Severity Severity
	// Path contains the raw bytes of the path from the root. The root itself is ".".
	Path string
	// Message describes the violation, and Hint the fix. File names in both are escaped.
	Message, Hint string
}

// Findings is sorted by path. One call returns at most 64 MiB of errors, and at most 64 MiB of warnings.
type Findings []Finding

// Err returns [ErrViolation] if any finding is an error.
func (f Findings) Err() error {
	if slices.ContainsFunc(f, func(finding Finding) bool { return finding.Severity == Error }) {
		return ErrViolation
	}
	return nil
}

// ErrViolation matches the error of a call that has at least one finding with the severity [Error].
var ErrViolation = errors.New("policy violation")

// ViolationError is the [ErrViolation] that a call returns.
type ViolationError struct {
	// Findings contains the call's findings with the severity Error, sorted by path.
	Findings []Finding
}

func (e *ViolationError) Error() string {
	if len(e.Findings) == 0 {
		return ErrViolation.Error()
	}
	first := e.Findings[0]
	message := fmt.Sprintf("%v: %s: %s [%s]", ErrViolation, text.QuoteName(first.Path), first.Message, first.Rule)
	if remaining := len(e.Findings) - 1; remaining > 0 {
		message += ", and " + text.FormatCount(remaining, "more error", "more errors")
	}
	return message
}

func (e *ViolationError) Unwrap() error { return ErrViolation }
