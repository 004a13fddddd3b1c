package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/tree"
)

// Findings collects the findings of one call.
type Findings []Finding

// Add appends a finding, unless level is Off. It panics for an undefined rule.
func (f *Findings) Add(rule Rule, level Severity, path, message, hint string) {
	if rule.Description() == "" {
		panic("rule " + string(rule) + " is not defined in package policy")
	}
	if level != Off {
		*f = append(*f, Finding{Rule: rule, Severity: level, Path: cmp.Or(path, "."), Message: message, Hint: hint})
	}
}

// AddViolation adds a finding with the severity Error, and returns ErrViolation.
func (f *Findings) AddViolation(rule Rule, path, message, hint string) error {
	f.Add(rule, Error, path, message, hint)
	return ErrViolation
}

// Err returns ErrViolation if any finding is an error.
func (f Findings) Err() error { return policy.Findings(f).Err() }

// RequirePin calls AddViolation with DigestMismatch for path, unless pin is zero or matches actual.
func (f *Findings) RequirePin(pin, actual tree.Digest, path, hint string) error {
	if pin.IsZero() || pin.Accepts(actual) {
		return nil
	}
	return f.AddViolation(DigestMismatch, path,
		fmt.Sprintf("should have the digest %s, but has %s", pin, cmp.Or(actual.String(), "none, since it does not exist")), hint)
}

// wrapViolation converts ErrViolation to a ViolationError with the error-level findings. It returns any other err as is.
func (f Findings) wrapViolation(err error) error {
	isViolation := err == ErrViolation || errors.Unwrap(err) == ErrViolation //nolint:errorlint // A joined error has other causes.
	if f.Err() == nil || !isViolation {
		return err
	}
	isWarning := func(finding Finding) bool { return finding.Severity != Error }
	return &ViolationError{Findings: slices.DeleteFunc(slices.Clone(f), isWarning)}
}

// Finalize post-processes the findings and the error *err of a call; *err may be nil. It converts an error about a
// rejected root or path to a finding, sorts the findings, and sets *err if any finding is an error.
func (f *Findings) Finalize(err *error) {
	if link, ok := errors.AsType[*model.RootLinkError](*err); ok {
		hint := "name a real directory; this symlink is dangling"
		if link.Real != "" {
			hint = "if the target is the intended directory, name its real path: " + text.QuoteShell(link.Real)
		}
		*err = f.AddViolation(RootSymlink, "", text.QuoteName(link.Link)+" is a symlink", hint)
	} else if home, ok := errors.AsType[*model.ProtectedError](*err); ok {
		*err = f.AddViolation(RootProtected, "", text.QuoteName(home.Path)+" is your home directory or one of its ancestors",
			"name a directory that contains only the tree to change")
	} else if component, ok := errors.AsType[*model.ComponentError](*err); ok {
		*err = f.AddTypeViolation(component.Path, component.Actual, component.Expected)
	} else if limit, ok := errors.AsType[*model.LimitError](*err); ok {
		*err = f.addLimitViolation(limit)
	}
	slices.SortFunc(*f, func(a, b Finding) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(a.Rule, b.Rule),
			strings.Compare(a.Message, b.Message))
	})
	*f = slices.Compact(*f)
	if *err == nil {
		*err = f.Err()
	}
	*err = f.wrapViolation(*err)
}

// AddTypeViolation calls AddViolation for a path whose entry has the kind actual instead of expected.
func (f *Findings) AddTypeViolation(path string, actual, expected model.Kind) error {
	rule := TargetType
	if actual == model.Link {
		rule = TargetSymlink
	}
	return f.AddViolation(rule, path, fmt.Sprintf("is a %s where a %s is needed", actual, expected),
		"delete it, or name another path")
}
