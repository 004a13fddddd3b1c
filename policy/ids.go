package policy

// Rule identifies a kind of finding. Its value is the id that docs/policy.md lists.
type Rule string

// The rules whose severity a policy may set.
const (
	SymlinkForbidden   Rule = "symlink-forbidden"
	SymlinkAbsolute    Rule = "symlink-absolute"
	SymlinkEscapes     Rule = "symlink-escapes"
	SymlinkDangling    Rule = "symlink-dangling"
	SymlinkLoop        Rule = "symlink-loop"
	SymlinkDestroyed   Rule = "symlink-destroyed"
	SymlinkBroken      Rule = "symlink-broken"
	HardlinkEscapes    Rule = "hardlink-escapes"
	MountPoint         Rule = "mount-point"
	OpenForWriting     Rule = "open-for-writing"
	Setuid             Rule = "setuid"
	GitDirectory       Rule = "git-directory"
	FileTooLarge       Rule = "file-too-large"
	TooManyFiles       Rule = "too-many-files"
	TreeTooLarge       Rule = "tree-too-large"
	TooManyEntries     Rule = "too-many-entries"
	ExtensionForbidden Rule = "extension-forbidden"
	NameCollision      Rule = "name-collision"
	NameUnportable     Rule = "name-unportable"
	EmbeddedPath       Rule = "embedded-path"
	ImportEscapes      Rule = "import-escapes"
	TaskFile           Rule = "task-file"
	GitIncomplete      Rule = "git-incomplete"
	SolutionLeak       Rule = "solution-leak"
	SolutionMissing    Rule = "solution-missing"
	TestsMissing       Rule = "tests-missing"
	LockOutdated       Rule = "lock-outdated"
	GitUnstaged        Rule = "git-unstaged"
	NestedArchive      Rule = "nested-archive"
)

// The rules that are always errors.
const (
	SpecialFile       Rule = "special-file"
	PathTooLong       Rule = "path-too-long"
	TooDeep           Rule = "too-deep"
	ArchiveUnsafePath Rule = "archive-unsafe-path"
)

// The errors of individual commands.
const (
	RootSymlink    Rule = "root-symlink"
	RootProtected  Rule = "root-protected"
	DigestMismatch Rule = "digest-mismatch"
	PathEscapes    Rule = "path-escapes"
	PathMissing    Rule = "path-missing"
	PathUndecided  Rule = "path-undecided"
	PathsOverlap   Rule = "paths-overlap"
	TargetSymlink  Rule = "target-symlink"
	TargetType     Rule = "target-type"
	TargetExists   Rule = "target-exists"
	NotAWorkspace  Rule = "not-a-workspace"
	Unreadable     Rule = "unreadable"
	SnapshotInUse  Rule = "snapshot-in-use"
)

// The notices. They are warnings where the command can continue.
const (
	Unchecked          Rule = "unchecked"
	PolicyChanged      Rule = "policy-changed"
	PolicyUnmatched    Rule = "policy-unmatched"
	SnapshotDamaged    Rule = "snapshot-damaged"
	OwnerShutOut       Rule = "owner-shut-out"
	ChangeOmitted      Rule = "change-omitted"
	PatternUnmatched   Rule = "pattern-unmatched"
	StackMismatch      Rule = "stack-mismatch"
	WorkspaceMissing   Rule = "workspace-missing"
	SnapshotEdited     Rule = "snapshot-edited"
	MetadataNotApplied Rule = "metadata-not-applied"
	ContentConversion  Rule = "content-conversion"
	InputSuspicious    Rule = "input-suspicious"
)
