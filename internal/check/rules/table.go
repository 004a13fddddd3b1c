package rules

import (
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// table contains the rules that have a check function, or whose severity depends on the operation.
var table = []definition{
	// The per-entry rules, in evaluation order.
	{
		id: NameUnportable, kinds: anyKind,
		check: func(_ *check, cursor *model.Cursor) (message, hint string) {
			problem := describeUnportableName(cursor.Name)
			if problem == "" {
				return "", ""
			}
			return "its name " + problem, "rename it, or disable this rule with --rule name-unportable=off"
		},
	},
	{
		id: GitDirectory, kinds: anyKind,
		byOperation: map[Operation]Severity{ForCapture: Error},
		check: func(c *check, cursor *model.Cursor) (message, hint string) {
			switch {
			case isGitName(cursor.Name) && len(cursor.Parents) == 1 && c.operation == ForAudit:
				return "git's history can leak a task's answers",
					"audit a checkout with --git or --preset repo; for a task, exclude it with --exclude " + cursor.Name
			case isGitName(cursor.Name):
				return "git's history can leak a task's answers", "exclude it with --exclude " + cursor.Name
			case cursor.Kind == model.Dir && isBareRepository(cursor.Entry):
				return bareRepositoryMessage, formatExcludeHint(cursor.Path())
			}
			return "", ""
		},
	},
	{
		id: MountPoint, kinds: anyKind,
		fixedFor: map[Operation]Severity{ForFreeze: Error},
		alsoFor:  []Operation{ForThaw, ForPrepare},
		check: func(_ *check, cursor *model.Cursor) (message, hint string) {
			if !cursor.Mount {
				return "", ""
			}
			return "another filesystem, or a bind mount, is mounted here",
				"unmount it, or " + formatExcludeHint(cursor.Path())
		},
	},
	{
		id: SpecialFile, kinds: specials,
		alsoFor: []Operation{ForDigest},
		check: func(_ *check, cursor *model.Cursor) (message, hint string) {
			return "is a " + cursor.Kind.String() + ", which has no content to hash or copy",
				"delete it, or " + formatExcludeHint(cursor.Path())
		},
	},
	{
		id: FileTooLarge, kinds: files,
		alsoFor: []Operation{ForDigest},
		check: func(c *check, cursor *model.Cursor) (message, hint string) {
			limit := *c.getScope().values.MaxFileSize
			if cursor.Size <= int64(limit) {
				return "", ""
			}
			return "is " + formatOverLimit(cursor.Size, limit), "shrink or remove it, or raise --max-file-size"
		},
	},
	{
		id: Setuid, kinds: files,
		check: func(_ *check, cursor *model.Cursor) (message, hint string) {
			if cursor.Mode&setIDBits == 0 {
				return "", ""
			}
			return "has the setuid or setgid bit",
				"clear it with chmod ug-s; frozen and copied trees never have these bits"
		},
	},
	{
		id: ExtensionForbidden, kinds: files,
		check: func(c *check, cursor *model.Cursor) (message, hint string) {
			allowed := c.getScope().extensions
			if allowed == nil || hasExtension(cursor.Name, allowed) {
				return "", ""
			}
			return "its extension is not in the allowed list: " + text.QuoteName(strings.Join(allowed, " ")),
				"remove it, or include its extension in --extensions"
		},
	},
	{
		id: SymlinkForbidden, kinds: links,
		check: func(c *check, cursor *model.Cursor) (message, hint string) {
			linkPath := cursor.Path()
			if c.isLinkAllowed(linkPath) {
				return "", ""
			}
			return "is a symlink, and " + c.getScope().formatAllowedLinkDirs(),
				"replace it with its target, or " + c.formatAllowLinkHint(linkPath)
		},
	},

	// The rules that the traversal reports directly, because they stop the traversal, share one symlink resolution, or
	// compare entries.
	{id: SymlinkAbsolute, alsoFor: []Operation{ForPatch}},
	{id: SymlinkEscapes, alsoFor: []Operation{ForPatch}},
	{
		id: HardlinkEscapes, alsoFor: []Operation{ForThaw, ForPrepare},
		fixedFor: map[Operation]Severity{ForFreeze: Error, ForCapture: Off},
	},
	{id: TooManyFiles, alsoFor: []Operation{ForDigest}},
	{id: TreeTooLarge, alsoFor: []Operation{ForDigest, ForDiff}},
	{id: TooManyEntries, alsoFor: []Operation{ForDigest, ForDiff, ForPrepare}},
	{id: PathTooLong, alsoFor: []Operation{ForDigest, ForDiff, ForThaw}},
	{id: TooDeep, alsoFor: []Operation{ForDigest, ForDiff, ForThaw}},

	// The rules that need data beyond the listing. Each command calls Checker.GetLevel and reports the findings itself.
	{id: SymlinkDestroyed, needsMoreThanListing: true},
	{id: SymlinkBroken, needsMoreThanListing: true},
	{id: OpenForWriting, needsMoreThanListing: true},
	{id: EmbeddedPath, needsMoreThanListing: true},
	{id: ImportEscapes, needsMoreThanListing: true},
	{id: TaskFile, needsMoreThanListing: true},
	{id: GitIncomplete, needsMoreThanListing: true},
	{id: SolutionLeak, needsMoreThanListing: true},
	{id: SolutionMissing, needsMoreThanListing: true},
	{id: TestsMissing, needsMoreThanListing: true},
	{id: LockOutdated, needsMoreThanListing: true},
	{id: GitUnstaged, needsMoreThanListing: true},
	{id: NestedArchive, needsMoreThanListing: true},
}
