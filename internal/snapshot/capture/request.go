package capture

import (
	"cmp"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
)

// Request contains the settings of one capture. workspace.CaptureOptions documents the fields common to both types.
type Request struct {
	Task             taskfile.Task
	DependenciesOnly bool
	// Base is the parent snapshot. A session without a store only records it.
	Base manifest.Digest
	// RetainPaths are paths that ReplacePaths must not remove from the layers below.
	RetainPaths, ReplacePaths []string
	Ignore, IgnoreFiles       []string
	PreserveMtime             bool

	Policy         rules.Policy
	AllowUnmatched bool
	// SkipPatternCheck accepts patterns that match nothing, without a warning. See Tree.UnmatchedExcludes.
	SkipPatternCheck bool
	// DisplayPrefix is prepended to the source's paths in findings, and when waivers are matched.
	DisplayPrefix string

	Expect, ExpectDependencies manifest.Digest
	Lock                       Lock

	Hash          manifest.Algorithm
	WorldReadable bool
	Jobs          int
}

func (r *Request) validate() error {
	switch {
	case r.DependenciesOnly && len(r.Task.Dependencies) == 0:
		return usage.Errorf("--dependencies-only requires --dependency")
	case r.DependenciesOnly && len(r.Task.Copy) > 0:
		return usage.Errorf("--dependencies-only and --copy are mutually exclusive")
	case len(r.ReplacePaths) > 0 && len(r.Task.Copy) > 0:
		return usage.Errorf("--replace-path and --copy are mutually exclusive")
	case len(r.ReplacePaths) > 0 && len(r.Task.Dependencies) > 0:
		return usage.Errorf("--replace-path and --dependency are mutually exclusive")
	}
	return r.Lock.validate()
}

// selectAlgorithm returns the hash algorithm of r if set, or else the algorithm of a pin or of the base.
func (r *Request) selectAlgorithm(locked manifest.Digest) manifest.Algorithm {
	return cmp.Or(r.Hash, r.Expect.Algorithm, r.ExpectDependencies.Algorithm, locked.Algorithm, r.Base.Algorithm)
}
