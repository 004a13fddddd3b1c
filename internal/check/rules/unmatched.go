package rules

import (
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// CheckPatternsMatched returns a usage error that names each pattern of trackers that matched nothing.
// If allowUnmatched is set, it returns a pattern-unmatched warning for each instead. list is passed to Tracker.FindUnmatched.
func CheckPatternsMatched(allowUnmatched bool, list relpath.Lister, trackers ...*relpath.Tracker) (Findings, error) {
	const maxNamedPatterns = 20
	var warnings Findings
	var messages []string
	for _, tracker := range trackers {
		for _, unmatched := range tracker.FindUnmatched(list) {
			if allowUnmatched {
				warnings.Add(PatternUnmatched, Warn, "", unmatched.Message, "correct the pattern, if it should match")
			} else if len(messages) < maxNamedPatterns {
				messages = append(messages, unmatched.Message+"; "+unmatched.Hint)
			}
		}
	}
	if len(messages) > 0 {
		return nil, usage.Errorf("%s", strings.Join(messages, ". "))
	}
	return warnings, nil
}
