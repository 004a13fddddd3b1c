package relpath

// Set is a set of paths, each of which also covers the paths below it. The zero Set is empty.
type Set struct{ members, parents map[string]bool }

// NewSet returns the set of paths. The root path, "", covers every path.
func NewSet(paths ...string) Set {
	set := Set{members: map[string]bool{}, parents: map[string]bool{}}
	for _, path := range paths {
		set.members[path] = true
		for isRecorded := false; path != "" && !isRecorded; {
			path, _ = Split(path)
			isRecorded, set.parents[path] = set.parents[path], true
		}
	}
	return set
}

// Has reports whether path itself is a member.
func (s Set) Has(path string) bool { return s.members[path] }

// Covers reports whether path is a member, or is below a member.
func (s Set) Covers(path string) bool {
	for !s.members[path] && path != "" && len(s.members) > 0 {
		path, _ = Split(path)
	}
	return s.members[path]
}

// CoversIn reports whether the set covers the entry name in dir. It joins dir and name only if a member is below dir.
func (s Set) CoversIn(dir, name string) bool {
	return s.Covers(dir) || s.parents[dir] && s.members[Join(dir, name)]
}

// HasDescendant reports whether a member is below path.
func (s Set) HasDescendant(path string) bool { return s.parents[path] }

// Map relocates each path at or below a key, by replacing that prefix with the key's value.
type Map map[string]string

// Apply returns the relocated path.
func (m Map) Apply(path string) string {
	for prefix := path; prefix != "" && len(m) > 0; prefix, _ = Split(prefix) {
		if moved, found := m[prefix]; found {
			return moved + path[len(prefix):]
		}
	}
	return path
}
