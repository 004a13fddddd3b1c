package rules

import (
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// The resource limits of one check. They scale with max-entries if its value is above the default.
const (
	// maxFindingBytes limits the total text size of the errors and, separately, of the warnings.
	maxFindingBytes = 64 << 20
	// MaxLinkSteps bounds the path components resolved, beyond FreeStepsPerLink for each symlink.
	MaxLinkSteps = 20_000_000
	// FreeStepsPerLink is the number of steps per symlink that do not count toward MaxLinkSteps.
	FreeStepsPerLink = 64
)

// limitUsage is the amount of each limit that a check has used.
type limitUsage struct {
	// scale multiplies the limits.
	scale                    int64
	errorBytes, warningBytes int64
	linkSteps                int64
	unlistedWarnings         int64
	// exceeded is set once the check must stop with an error.
	exceeded *model.LimitError
}

// tryReserve reports whether a finding of this size is within the limit. Excess warnings are only counted; excess
// errors stop the check.
func (s *limitUsage) tryReserve(level Severity, bytes int) bool {
	switch {
	case level == Warn && s.warningBytes/s.scale < maxFindingBytes:
		s.warningBytes += int64(bytes)
		return true
	case level == Warn:
		s.unlistedWarnings++
	case level == Error && s.errorBytes/s.scale < maxFindingBytes:
		s.errorBytes += int64(bytes)
		return true
	case level == Error && s.exceeded == nil:
		s.exceeded = &model.LimitError{Excess: text.FormatSize(maxFindingBytes*s.scale) + " of errors, so the rest was not checked"}
	}
	return false
}

// addLinkSteps counts the steps of resolving one symlink.
func (s *limitUsage) addLinkSteps(steps int) {
	s.linkSteps += int64(steps) - FreeStepsPerLink
	if s.linkSteps/s.scale > MaxLinkSteps {
		s.exceeded = &model.LimitError{Excess: text.FormatCount(MaxLinkSteps*s.scale, "step",
			"steps") + " of link chains, so the rest was not checked"}
	}
}

// addLimitViolation calls AddViolation for a tree that exceeds a limit that scales with max-entries.
func (f *Findings) addLimitViolation(limit *model.LimitError) error {
	return f.AddViolation(TooManyEntries, "", limit.Error(), raiseEntriesHint)
}

const raiseEntriesHint = "exclude unneeded paths, or raise --max-entries"
