package policy

import (
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// Waiver accepts the findings of Rule at and below the paths that match the glob Path; "." is the entire tree.
// All three fields are required. Such findings are still returned, with the severity [Allowed], and do not cause an error.
type Waiver struct {
	Rule         Rule
	Path, Reason string
}

// Check returns an error if a field is missing or invalid, or if the rule cannot be waived.
func (w Waiver) Check() error {
	switch err := validateWaivable(w.Rule); {
	case err != nil:
		return err
	case w.Path == "":
		return usage.Errorf(`the waiver for %s needs a path, such as "assets/*.bin", or "." for the entire tree`, w.Rule)
	case strings.TrimSpace(w.Reason) == "":
		return usage.Errorf(`the waiver for %s needs a reason, as in reason = "generated, and reviewed"`, w.Rule)
	case relpath.IsRootPattern(w.Path):
		return nil
	}
	_, err := relpath.ParseGlobs([]string{w.Path})
	return err
}

func validateWaivable(rule Rule) error {
	switch definition, known := definitions[rule]; {
	case rule == "":
		return usage.Errorf(`a waiver needs a rule, such as "file-too-large"`)
	case !known:
		return validateSeverity(rule, Off)
	case definition.isFixed:
		return usage.Errorf("rule %s is always an error and cannot be waived; exclude the path instead", rule)
	case definition.severity == "":
		return usage.Errorf("%s is not a policy rule and cannot be waived; follow the fix in its finding", rule)
	case rule == TooManyEntries:
		return usage.Errorf("rule %s leaves part of a tree unchecked and cannot be waived; raise max-entries instead", rule)
	}
	return nil
}
