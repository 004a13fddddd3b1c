package audit

import "github.com/snapfreeze/snapfreeze/policy"

type (
	// Finding is [policy.Finding].
	Finding = policy.Finding
	// Findings is [policy.Findings].
	Findings = policy.Findings
	// Severity is [policy.Severity].
	Severity = policy.Severity
	// ViolationError is [policy.ViolationError].
	ViolationError = policy.ViolationError
)

// ErrViolation matches the error of a call that has at least one finding with the severity Error.
var ErrViolation = policy.ErrViolation

// The severities.
const (
	Error   = policy.Error
	Warn    = policy.Warn
	Off     = policy.Off
	Allowed = policy.Allowed
)
