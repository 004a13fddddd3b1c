package rules

import "github.com/snapfreeze/snapfreeze/policy"

type (
	// Policy is [policy.Policy].
	Policy = policy.Policy
	// Subtree is [policy.Subtree].
	Subtree = policy.Subtree
	// Waiver is [policy.Waiver].
	Waiver = policy.Waiver
	// Preset is [policy.Preset].
	Preset = policy.Preset
	// Limit is [policy.Limit].
	Limit = policy.Limit
	// Rule is [policy.Rule].
	Rule = policy.Rule
	// Severity is [policy.Severity].
	Severity = policy.Severity
	// Finding is [policy.Finding].
	Finding = policy.Finding
	// ViolationError is [policy.ViolationError].
	ViolationError = policy.ViolationError
)

// ErrViolation is policy.ErrViolation.
var ErrViolation = policy.ErrViolation

// The constants of package policy.
const (
	Snapshot            = policy.Snapshot
	Artifacts           = policy.Artifacts
	Repo                = policy.Repo
	NoLimit             = policy.NoLimit
	DefaultMaxTotalSize = policy.DefaultMaxTotalSize
	DefaultMaxEntries   = policy.DefaultMaxEntries
	Error               = policy.Error
	Warn                = policy.Warn
	Off                 = policy.Off
	Allowed             = policy.Allowed

	SymlinkForbidden   = policy.SymlinkForbidden
	SymlinkAbsolute    = policy.SymlinkAbsolute
	SymlinkEscapes     = policy.SymlinkEscapes
	SymlinkDangling    = policy.SymlinkDangling
	SymlinkLoop        = policy.SymlinkLoop
	SymlinkDestroyed   = policy.SymlinkDestroyed
	SymlinkBroken      = policy.SymlinkBroken
	HardlinkEscapes    = policy.HardlinkEscapes
	MountPoint         = policy.MountPoint
	OpenForWriting     = policy.OpenForWriting
	Setuid             = policy.Setuid
	GitDirectory       = policy.GitDirectory
	FileTooLarge       = policy.FileTooLarge
	TooManyFiles       = policy.TooManyFiles
	TreeTooLarge       = policy.TreeTooLarge
	TooManyEntries     = policy.TooManyEntries
	ExtensionForbidden = policy.ExtensionForbidden
	NameCollision      = policy.NameCollision
	NameUnportable     = policy.NameUnportable
	EmbeddedPath       = policy.EmbeddedPath
	ImportEscapes      = policy.ImportEscapes
	TaskFile           = policy.TaskFile
	GitIncomplete      = policy.GitIncomplete
	SolutionLeak       = policy.SolutionLeak
	SolutionMissing    = policy.SolutionMissing
	TestsMissing       = policy.TestsMissing
	LockOutdated       = policy.LockOutdated
	GitUnstaged        = policy.GitUnstaged
	NestedArchive      = policy.NestedArchive
	SpecialFile        = policy.SpecialFile
	PathTooLong        = policy.PathTooLong
	TooDeep            = policy.TooDeep
	ArchiveUnsafePath  = policy.ArchiveUnsafePath
	RootSymlink        = policy.RootSymlink
	RootProtected      = policy.RootProtected
	DigestMismatch     = policy.DigestMismatch
	PathEscapes        = policy.PathEscapes
	PathMissing        = policy.PathMissing
	PathUndecided      = policy.PathUndecided
	PathsOverlap       = policy.PathsOverlap
	TargetSymlink      = policy.TargetSymlink
	TargetType         = policy.TargetType
	TargetExists       = policy.TargetExists
	NotAWorkspace      = policy.NotAWorkspace
	Unreadable         = policy.Unreadable
	SnapshotInUse      = policy.SnapshotInUse
	Unchecked          = policy.Unchecked
	PolicyChanged      = policy.PolicyChanged
	PolicyUnmatched    = policy.PolicyUnmatched
	SnapshotDamaged    = policy.SnapshotDamaged
	OwnerShutOut       = policy.OwnerShutOut
	ChangeOmitted      = policy.ChangeOmitted
	PatternUnmatched   = policy.PatternUnmatched
	StackMismatch      = policy.StackMismatch
	WorkspaceMissing   = policy.WorkspaceMissing
	SnapshotEdited     = policy.SnapshotEdited
	MetadataNotApplied = policy.MetadataNotApplied
	ContentConversion  = policy.ContentConversion
	InputSuspicious    = policy.InputSuspicious
)
