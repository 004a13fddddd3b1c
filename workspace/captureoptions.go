package workspace

import (
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/tree"
)

// Task selects the paths to capture, and is recorded in the snapshot. Paths are relative, without "..".
// A Task is limited to 1,000 dependencies and a total size of 1 MiB.
type Task struct {
	// Copy lists the paths to capture. If it is empty, every path is captured.
	Copy []string
	// Dependencies lists the files and directories that may contain symlinks, and that stage can mount.
	Dependencies []Dependency
	// Labels records the snapshot's provenance.
	Labels map[string]string
}

// Dependency is a file or directory of the source that is staged at Target in the workspace.
type Dependency struct {
	Source string
	// Target defaults to Source.
	Target string
}

// CaptureOptions are the settings of Capture, CaptureRevision and CaptureArchive.
type CaptureOptions struct {
	Task Task
	// DependenciesOnly captures only Task.Dependencies.
	DependenciesOnly bool
	// ReplacePaths, if set, captures only the paths that its patterns match. Staging the snapshot first removes every match from
	// the layers below. It is mutually exclusive with Task.Copy, Task.Dependencies and Changes.
	ReplacePaths []string
	// Ignore has patterns in .gitignore syntax, and IgnoreFiles the paths of pattern files. An unmatched pattern is not an error.
	// A capture skips the paths that they match; a capture of changes skips the additions that they match.
	Ignore, IgnoreFiles []string
	// PreserveMtime records each entry's mtime, clamped to the time of the capture, so that stage restores it.
	// Use it for a prebuilt task, and never for a run's output.
	PreserveMtime bool

	Policy policy.Policy
	// AllowUnmatched turns a pattern of Policy.Exclude, ReplacePaths or Changes.Only that matches nothing
	// from an error into a warning.
	AllowUnmatched bool

	// On is the base of the new snapshot: a snapshot's path or, if Lock.Path is set, a name in that file.
	// The store must contain it.
	On string
	// Changes, if its From is set, captures only the differences between the source and that snapshot.
	Changes ChangesOptions

	// Expect and ExpectDependencies, if set, are the expected digests. A snapshot with a different digest is not published.
	Expect, ExpectDependencies tree.Digest
	Lock                       LockOptions

	Hash tree.Algorithm
	// WorldReadable makes the snapshot readable by every user, even if it is reused.
	// A layer on a world-readable base is always world-readable.
	WorldReadable bool
	// StripComponents is the number of leading components to remove from each name in an archive, as in tar.
	StripComponents int
	// Fetch lets git download the objects that are missing from a partial clone.
	Fetch bool
	// Jobs is the number of workers; 0 selects a default.
	Jobs int
}

// ChangesOptions make a capture a changes layer, which contains only the differences between the source, a workspace, and its
// base. An omitted or excluded path counts as unchanged. The layer is durable when the capture returns.
type ChangesOptions struct {
	// From is the base, in the syntax of CaptureOptions.On.
	From string
	// Only, if set, captures only the changes that its patterns match.
	Only []string
	// Gitignore and Mounts are as in DiffOptions.
	Gitignore, Mounts bool
	// SkipInvalid omits, with a warning, each change that violates the policy.
	SkipInvalid bool
}

// LockOptions name a lock file, and the snapshot's line in it. Concurrent captures preserve each other's lines.
type LockOptions struct {
	// Path is the lock file. It is created if Name is set and it is missing.
	Path string
	// Name, if set, is added to the file. If the file already contains Name, the capture must produce that digest.
	Name string
	// Update replaces the digest of Name in the lock file, instead of requiring a match.
	Update bool
}

// Captured is the result of a capture. After an error, only Findings is set.
type Captured struct {
	Path, ManifestPath string
	Digest             tree.Digest
	// DependenciesDigest is the digest of the snapshot's dependencies directory, if it has one.
	DependenciesDigest tree.Digest
	// Reused is set if the store already had an intact copy of the snapshot.
	Reused bool
	// Ignored lists the topmost paths that were omitted because of Ignore, IgnoreFiles or Changes.Gitignore.
	Ignored  []string
	Findings policy.Findings
}
