package relpath

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

const (
	// maxSuggestions limits the unmatched patterns that get a suggestion; maxSearchedPaths limits the paths searched for each.
	maxSuggestions   = 20
	maxSearchedPaths = 20_000
)

// SuggestCorrection returns the start of the hint for an unmatched pattern, or "" if no path is similar.
func SuggestCorrection(pattern string, list Lister) string {
	typed, isAnchored := trimAnchors(pattern), strings.Contains(pattern, "/")
	paths := listShallowestPaths(list)
	isLiteralMatch := func(path string) bool {
		_, name := Split(path)
		return path == typed || !isAnchored && name == typed
	}
	if escaped := EscapeGlob(pattern); escaped != pattern && slices.ContainsFunc(paths, isLiteralMatch) {
		return "to match that name literally, write " + text.QuoteShell(escaped) + "; "
	}
	corrected := ""
	if isAnchored {
		corrected = correctComponents(typed, list)
	}
	if corrected == "" {
		corrected = EscapeGlob(findSimilarPath(typed, paths))
	}
	if corrected == "" {
		return ""
	}
	// The two forms look identical, so the hint shows their code points.
	if isNormalizationVariant(typed, corrected) {
		return fmt.Sprintf("it differs from %+q only in Unicode normalization (NFC and NFD): the pattern is %+q. Otherwise, ",
			corrected, typed)
	}
	return "did you mean " + text.QuoteShell("./"+corrected) + "? Otherwise, "
}

// isNormalizationVariant reports whether typed differs from the end of path only in Unicode normalization.
func isNormalizationVariant(typed, path string) bool {
	return !strings.HasSuffix(path, typed) && strings.HasSuffix("/"+norm.NFC.String(path), "/"+norm.NFC.String(typed))
}

// listShallowestPaths lists about maxSearchedPaths paths, breadth first.
func listShallowestPaths(list Lister) []string {
	paths := []string{""}
	for index := 0; index < len(paths) && len(paths) < maxSearchedPaths; index++ {
		for _, name := range list(paths[index]) {
			paths = append(paths, Join(paths[index], name))
		}
	}
	return paths[1:]
}

// correctComponents replaces each component of pattern that matches nothing by a similar name in its directory.
// It returns "" if no name is similar, or if the correction cannot be verified.
func correctComponents(pattern string, list Lister) string {
	components, dir := strings.Split(pattern, "/"), ""
	for index, component := range components {
		if component == "**" {
			if corrected := strings.Join(components, "/"); corrected != pattern {
				return corrected
			}
			return ""
		}
		names := list(dir)
		matchIndex := slices.IndexFunc(names, func(name string) bool { return MatchGlob(component, name) })
		if matchIndex >= 0 {
			dir = Join(dir, names[matchIndex])
			continue
		}
		name := findSimilarPath(component, names)
		if name == "" {
			return ""
		}
		components[index], dir = EscapeGlob(name), Join(dir, name)
	}
	return strings.Join(components, "/")
}

// findSimilarPath returns the first element of paths whose base name is most similar to the base name of typed, or "".
func findSimilarPath(typed string, paths []string) string {
	names := make([]string, len(paths))
	for index, path := range paths {
		_, names[index] = Split(path)
	}
	_, typedName := Split(typed)
	if name, found := usage.FindSimilar(typedName, names); found {
		return paths[slices.Index(names, name)]
	}
	return ""
}
