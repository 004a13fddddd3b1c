package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// definition contains a rule's description and default severity.
type definition struct {
	// severity is empty for the errors and notices of individual commands, which a policy cannot configure.
	severity Severity
	byPreset map[Preset]Severity
	// isFixed marks a rule that is always an error.
	isFixed     bool
	description string
}

// definitions lists every rule. To add one, add a constant, a row here, its check to internal/check/rules/table.go,
// a test, and a line to docs/policy.md.
var definitions = map[Rule]definition{
	SymlinkForbidden: {severity: Error, description: "A symlink is outside the directories that may contain symlinks."},
	SymlinkAbsolute:  {severity: Error, description: "A symlink has an absolute target."},
	SymlinkEscapes:   {severity: Error, description: "A symlink resolves outside the tree."},
	SymlinkDangling:  {severity: Warn, description: "A symlink's target does not exist."},
	SymlinkLoop:      {severity: Warn, description: "A symlink is part of a loop."},
	SymlinkDestroyed: {severity: Error, description: "A commit replaces a symlink with a file that contains its target."},
	SymlinkBroken:    {severity: Error, description: "A symlink resolved before a commit, and no longer does."},
	HardlinkEscapes: {
		severity: Error, byPreset: map[Preset]Severity{Repo: Warn},
		description: "A file has hard links outside the tree.",
	},
	MountPoint:     {severity: Error, description: "Another filesystem is mounted below the root."},
	OpenForWriting: {severity: Error, description: "A process has a file open for writing."},
	Setuid:         {severity: Warn, description: "A file is setuid or setgid, or has capabilities."},
	GitDirectory: {
		severity: Off, byPreset: map[Preset]Severity{Snapshot: Warn},
		description: "The tree contains a git repository's history.",
	},
	FileTooLarge:       {severity: Error, description: "A file is larger than max-file-size."},
	TooManyFiles:       {severity: Error, description: "A tree contains more files than max-files."},
	TreeTooLarge:       {severity: Error, description: "A tree is larger than max-total-size."},
	TooManyEntries:     {severity: Error, description: "A tree exceeds max-entries, or a limit that scales with it."},
	ExtensionForbidden: {severity: Error, description: "A file's extension is not allowed."},
	NameCollision: {
		severity: Warn, byPreset: map[Preset]Severity{Repo: Error},
		description: "Two names differ only in letter case or Unicode normalization.",
	},
	NameUnportable:  {severity: Warn, description: "A name has control characters, or is invalid on some systems."},
	EmbeddedPath:    {severity: Warn, description: "A text file contains the source's absolute path."},
	ImportEscapes:   {severity: Error, description: "A file makes Python import from an absolute path."},
	TaskFile:        {severity: Error, description: "A tree that is not a snapshot contains a task file."},
	GitIncomplete:   {severity: Error, description: "The content of a submodule or an LFS pointer is missing."},
	SolutionLeak:    {severity: Error, description: "A file that a run can read has the content of a solution file."},
	SolutionMissing: {severity: Error, description: "No solution pattern matches in a task."},
	TestsMissing:    {severity: Error, description: "No tests pattern matches in a task."},
	LockOutdated:    {severity: Error, description: "A line of the lock file does not match the suite."},
	GitUnstaged:     {severity: Error, description: "A task directory has changes that are not in git's index."},
	NestedArchive:   {severity: Error, description: "An archive inside an archive could not be read."},

	SpecialFile:       {severity: Error, isFixed: true, description: "An entry is a FIFO, a socket or a device."},
	PathTooLong:       {severity: Error, isFixed: true, description: "A path or a symlink's target is too long."},
	TooDeep:           {severity: Error, isFixed: true, description: "An entry exceeds the depth limit."},
	ArchiveUnsafePath: {severity: Error, isFixed: true, description: "An archive's entry is not safe to extract."},

	RootSymlink:    {description: "The root is a symlink."},
	RootProtected:  {description: "The root is the home directory or one of its ancestors."},
	DigestMismatch: {description: "The content does not have the expected digest."},
	PathEscapes:    {description: "A path resolves outside its root."},
	PathMissing:    {description: "A path does not exist."},
	PathUndecided:  {description: "A path traverses a symlink loop or a file."},
	PathsOverlap:   {description: "Two paths that must be disjoint overlap."},
	TargetSymlink:  {description: "A destination path is a symlink."},
	TargetType:     {description: "A destination path has the wrong file type."},
	TargetExists:   {description: "A destination path exists with other content."},
	NotAWorkspace:  {description: "The directory was not created by stage."},
	Unreadable:     {description: "An entry is not readable, or changed while it was read."},
	SnapshotInUse:  {description: "Another snapshot or a workspace references this snapshot."},

	Unchecked:          {description: "Part of the input was not checked."},
	PolicyChanged:      {description: "A commit changes the policy file."},
	PolicyUnmatched:    {description: "A waiver or a subtree of the policy matches nothing."},
	SnapshotDamaged:    {description: "A snapshot no longer matches its manifest."},
	OwnerShutOut:       {description: "The owner has no access to the workspace."},
	ChangeOmitted:      {description: "A change was omitted from a patch, a layer or a workspace."},
	PatternUnmatched:   {description: "A pattern matches no path."},
	StackMismatch:      {description: "The workspace was not staged from the given snapshot."},
	WorkspaceMissing:   {description: "A workspace that references a snapshot was not found."},
	SnapshotEdited:     {description: "A stored file was made writable, edited or added."},
	MetadataNotApplied: {description: "An mtime, a mode or an owner is not the expected one."},
	ContentConversion:  {description: "Another tool would convert or misread the bytes of a file."},
	InputSuspicious:    {description: "The input was accepted, but is probably not the intended one."},
}

// Description returns one sentence that specifies what the rule detects, or "" for an unknown rule.
func (r Rule) Description() string { return definitions[r].description }

// getPresetSeverities returns the severity of each rule that a policy may name.
func getPresetSeverities(preset Preset) map[Rule]Severity {
	severities := make(map[Rule]Severity, len(definitions))
	for rule, definition := range definitions {
		if definition.severity != "" {
			severities[rule] = cmp.Or(definition.byPreset[preset], definition.severity)
		}
	}
	return severities
}

// validateSeverity returns an error unless a policy may set rule to severity.
func validateSeverity(rule Rule, severity Severity) error {
	if definitions[rule].severity == "" {
		return usage.NewUnknownError("rule", rule, slices.Sorted(maps.Keys(getPresetSeverities(Snapshot))))
	}
	if valid := []Severity{Error, Warn, Off}; !slices.Contains(valid, severity) {
		return usage.NewUnknownError("level", severity, valid)
	}
	if severity != Error && definitions[rule].isFixed {
		return usage.Errorf("rule %s is always an error; exclude the path instead", rule)
	}
	return nil
}
