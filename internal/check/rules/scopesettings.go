package rules

import "slices"

// getSettings returns the settings that apply to the entry at path.
func (c *Checker) getSettings(path string) *settings {
	current := &c.settings
	for end := range len(path) {
		if path[end] != '/' {
			continue
		}
		if inner := c.enterSubtree(current, path[:end]); inner != nil {
			current = inner
		}
	}
	return current
}

// RequiresGitmodules reports whether a gitlink at path must be listed in .gitmodules.
func (c *Checker) RequiresGitmodules(path string) bool {
	return c.getSettings(path).requiresGitmodules()
}

// MayRequireGitmodules reports whether RequiresGitmodules is true for any path.
func (c *Checker) MayRequireGitmodules() bool {
	return c.requiresGitmodules() ||
		slices.ContainsFunc(c.subtrees, func(sub subtree) bool { return sub.standaloneSettings.requiresGitmodules() })
}

func (s *settings) requiresGitmodules() bool {
	return s.values.Preset == Snapshot || s.values.Rules[GitIncomplete] != ""
}

// HasSubtreeSymlinkDirectories reports whether a subtree of the policy sets the symlinks-under that applies to path.
func (c *Checker) HasSubtreeSymlinkDirectories(path string) bool {
	return c.getSettings(path).linkBase != ""
}
