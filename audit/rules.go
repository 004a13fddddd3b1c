package audit

import "github.com/snapfreeze/snapfreeze/policy"

// Rule is declared and documented in package policy.
type Rule = policy.Rule

// Rule ids. Package policy has the complete list.
const (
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
)
