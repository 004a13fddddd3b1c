package model

import "fmt"

// Package disk returns these errors, and package rules converts them to findings.

// RootLinkError reports that the root Link is a symlink. Real is its resolved path, or "" if it is dangling.
type RootLinkError struct{ Link, Real string }

func (e *RootLinkError) Error() string { return e.Link + " is a symlink" }

// ProtectedError reports that Path must not be modified: it is the home directory or one of its ancestors.
type ProtectedError struct{ Path string }

func (e *ProtectedError) Error() string {
	return e.Path + " is the home directory or one of its ancestors"
}

// ComponentError reports that Path, a component of a path below a root, has the wrong file type.
type ComponentError struct {
	Path             string
	Actual, Expected Kind
}

func (e *ComponentError) Error() string {
	return fmt.Sprintf("%s is a %s, not a %s", e.Path, e.Actual, e.Expected)
}
