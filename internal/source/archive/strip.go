package archive

import (
	"fmt"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// stripState tracks the leading components that Source.Strip removes.
type stripState struct {
	// firstPrefix is the stripped prefix of the first member below the root.
	firstPrefix         string
	hasMultiplePrefixes bool
	skippedDirCount     int
}

// splitName splits name after Source.Strip components.
func (l *lister) splitName(name string) (prefix, rest string) {
	rest = name
	for count := 0; count < l.source.Strip && rest != ""; count++ {
		_, rest, _ = strings.Cut(rest, "/")
		rest = strings.TrimLeft(rest, "/")
	}
	return name[:len(name)-len(rest)], rest
}

// resolveName returns the path in the tree for a member's name, and whether that name resolves inside the root.
func (l *lister) resolveName(name string) (path string, isInside bool) {
	trimmed := name
	if !strings.HasPrefix(name, ".//") {
		trimmed = strings.TrimPrefix(name, "./") // Avoids an allocation in Clean.
	}
	path, isInside = relpath.Clean(trimmed)
	if !isInside || l.source.Strip <= 0 {
		return path, isInside
	}
	_, rest := l.splitName(name)
	return relpath.Clean(rest)
}

// checkStrippedMember reports whether h, whose stripped name is path, is omitted from the tree.
// It warns once if members from different directories are merged into the root.
func (l *lister) checkStrippedMember(h *header, path string) (isSkipped bool, err error) {
	switch {
	case path != "":
		rawPrefix, _ := l.splitName(h.name)
		prefix, _ := relpath.Clean(rawPrefix)
		if l.firstPrefix == "" {
			l.firstPrefix = strings.Clone(prefix) + "/"
		} else if first := l.firstPrefix[:len(l.firstPrefix)-1]; prefix != first && !l.hasMultiplePrefixes {
			l.hasMultiplePrefixes = true
			l.addWarning(fmt.Sprintf("--strip-components %d merges the directories %s and %s",
				l.source.Strip, quoteMemberName(first), quoteMemberName(prefix)),
				"lower --strip-components, or create the archive from one directory")
		}
		return false, nil
	case h.kind == model.Dir: // The root counts as a member; its parent directories do not.
		l.skippedDirCount++
		return l.skippedDirCount < l.source.Strip, nil
	}
	if _, name := relpath.Split(h.name); h.kind == model.File && (strings.HasPrefix(name, "._") || name == ".DS_Store") {
		return true, nil // macOS adds these metadata files as siblings of the archived directory.
	}
	return false, fmt.Errorf("--strip-components %d removes the whole name of this %s; use a lower value",
		l.source.Strip, h.kind)
}
