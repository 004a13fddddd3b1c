package relpath

import "github.com/snapfreeze/snapfreeze/internal/base/usage"

// IsRootPattern reports whether pattern selects the entire tree, as "." and "**" do.
func IsRootPattern(pattern string) bool {
	clean, inside := Clean(pattern)
	return pattern != "" && inside && (clean == "" || clean == "**")
}

// ParseAnchoredGlob validates and canonicalizes pattern, and anchors it at the root even if it has no slash.
func ParseAnchoredGlob(pattern string) (Globs, error) {
	if clean, inside := Clean(pattern); inside && clean != "" {
		pattern = "./" + clean
	}
	return ParseGlobs([]string{pattern})
}

// ParseDirectoryGlobs anchors every pattern at the root, and skips empty ones.
// matchesRoot reports whether any pattern satisfies IsRootPattern; globs contains the remaining patterns.
func ParseDirectoryGlobs(patterns []string) (globs Globs, matchesRoot bool, err error) {
	var anchored []string
	for _, pattern := range patterns {
		switch clean, inside := Clean(pattern); {
		case pattern == "":
		case !inside:
			return nil, false, usage.Errorf("pattern %q must be relative to the root, without ..", pattern)
		case IsRootPattern(pattern):
			matchesRoot = true
		default:
			anchored = append(anchored, "./"+clean)
		}
	}
	globs, err = ParseGlobs(anchored)
	return globs, matchesRoot, err
}
