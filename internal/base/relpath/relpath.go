// Package relpath handles slash-separated paths relative to a tree's root. The root's own path is "".
package relpath

import (
	"slices"
	"strings"
)

// Join appends name to the relative path dir.
func Join(dir, name string) string {
	if dir == "" || name == "" {
		return dir + name
	}
	return dir + "/" + name
}

// Split returns the parent directory and the last component of path. It is the inverse of Join.
func Split(path string) (dir, name string) {
	slash := strings.LastIndexByte(path, '/')
	return path[:max(slash, 0)], path[slash+1:]
}

// IsWithin reports whether path is dir or is below it.
func IsWithin(path, dir string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return found && (rest == "" || rest[0] == '/' || dir == "" || dir == "/")
}

// Clean removes the empty and "." components of a relative path. It reports
// false for an absolute path, and for a path that contains a ".." component or a NUL.
func Clean(path string) (string, bool) {
	if strings.HasPrefix(path, "/") || strings.IndexByte(path, 0) >= 0 {
		return "", false
	}
	isClean := true
	for name := range strings.SplitSeq(path, "/") {
		if name == ".." {
			return "", false
		}
		isClean = isClean && name != "" && name != "."
	}
	if isClean {
		return path, true
	}
	names := slices.DeleteFunc(strings.Split(path, "/"), func(name string) bool { return name == "" || name == "." })
	return strings.Join(names, "/"), true
}
