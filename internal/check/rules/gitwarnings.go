package rules

import "github.com/snapfreeze/snapfreeze/internal/base/text"

// AddGitWarnings adds a warning for each line that a successful git command printed on stderr.
func (f *Findings) AddGitWarnings(lines []string) {
	for _, line := range lines {
		f.Add(InputSuspicious, Warn, "", "git printed: "+text.Sanitize(line), "check the repository and git's configuration")
	}
}
