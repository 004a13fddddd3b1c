package rules

import (
	"cmp"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// VersionFindings contains the findings of one version of a tree, and the data that matches them to another version's.
type VersionFindings struct {
	// Findings has a symlink-broken finding for each unresolvable symlink. FindBrokenLinks selects the findings to report.
	Findings []FindingWithCause
	// resolvedSymlinks and brokenSymlinks map the path of each checked symlink to its blob id.
	resolvedSymlinks, brokenSymlinks map[string]model.Sum
	totals                           map[string]totals
}

// FindingWithCause is a finding, and the properties that identify it in another version.
type FindingWithCause struct {
	Finding
	unwaivedLevel Severity
	// Two findings with the same location and subject have the same cause.
	location, subject string
	// content and name, if set, each identify the finding after a move.
	content model.Sum
	name    string
	// amount is the size or count that exceeds a limit.
	amount int64
}

func (c *Checker) addCause(finding Finding, root *model.Entry, scopeTotals totals) FindingWithCause {
	result := FindingWithCause{Finding: finding, unwaivedLevel: finding.Severity, location: finding.Path}
	if finding.Severity == Allowed {
		result.unwaivedLevel = c.getUnwaivedLevel(finding.Rule, finding.Path)
	}
	entry := cmp.Or(root.Lookup(finding.Path), new(model.Entry))
	dir, name := relpath.Split(finding.Path)
	switch finding.Rule {
	case FileTooLarge:
		result.content, result.name, result.amount = entry.Sum, name, entry.Size
	case ExtensionForbidden, SymlinkForbidden:
		result.content, result.name = entry.Sum, name
	case SymlinkBroken:
		result.content = entry.Sum
	case SymlinkAbsolute, SymlinkEscapes, SymlinkDangling, SymlinkLoop:
		result.subject, result.content = entry.Target(), entry.Sum
	case NameUnportable, GitDirectory:
		result.name = name
	case NameCollision: // Which colliding name gets the finding depends on the other names.
		folded := string(appendFoldedName(nil, name))
		result.location, result.subject, result.name = dir, folded, folded
	case TreeTooLarge:
		result.name, result.amount = getScopeName(finding.Path), scopeTotals.bytes
	case TooManyFiles:
		result.name, result.amount = getScopeName(finding.Path), scopeTotals.files
	case TooManyEntries:
		result.name, result.amount = getScopeName(finding.Path), scopeTotals.entries
	default:
		result.content, result.subject = entry.Sum, finding.Message
	}
	return result
}

// getScopeName returns the same name for all subtrees, so that renaming a subtree creates no new finding. The root cannot
// be renamed.
func getScopeName(path string) string {
	if path == "." {
		return ""
	}
	return "subtree"
}

// findingKey contains the fields that must be equal for two findings to match.
type findingKey struct {
	rule              Rule
	level             Severity
	location, subject string
	content           model.Sum
}

// keyFunctions are tried in order, from the most specific.
var keyFunctions = []func(f *FindingWithCause) (key findingKey, isValid bool){
	func(f *FindingWithCause) (findingKey, bool) { // The entry is unchanged.
		return findingKey{location: f.Path, subject: f.subject, content: f.content}, true
	},
	func(f *FindingWithCause) (findingKey, bool) { // The entry was moved.
		return findingKey{content: f.content}, f.content != model.Sum{}
	},
	func(f *FindingWithCause) (findingKey, bool) { // The entry was edited.
		return findingKey{location: f.location, subject: f.subject}, true
	},
	func(f *FindingWithCause) (findingKey, bool) { // The entry was moved and edited.
		return findingKey{subject: f.name}, f.name != ""
	},
}

// FindInherited maps the index of each finding that parent also has, with the same cause and an equal or greater amount,
// to its index in parent. A finding of parent matches at most once, so a copied entry's finding is new and a moved
// entry's is inherited.
func (v *VersionFindings) FindInherited(parent *VersionFindings) map[int]int {
	inherited, isMatched := map[int]int{}, map[int]bool{}
	indexes, parentIndexes := v.sortIndexesByAmount(), parent.sortIndexesByAmount()
	for _, keyFunction := range keyFunctions {
		getKey := func(f *FindingWithCause) (findingKey, bool) {
			key, isValid := keyFunction(f)
			key.rule, key.level = f.Rule, f.unwaivedLevel
			return key, isValid
		}
		candidates := map[findingKey][]int{}
		for _, index := range parentIndexes {
			if key, isValid := getKey(&parent.Findings[index]); isValid {
				candidates[key] = append(candidates[key], index)
			}
		}
		for _, index := range indexes {
			key, isValid := getKey(&v.Findings[index])
			queue := candidates[key]
			if isValid && len(queue) > 0 && parent.Findings[queue[0]].amount >= v.Findings[index].amount {
				inherited[index], isMatched[queue[0]], candidates[key] = queue[0], true, queue[1:]
			}
		}
		indexes = slices.DeleteFunc(indexes, func(index int) bool { _, found := inherited[index]; return found })
		parentIndexes = slices.DeleteFunc(parentIndexes, func(index int) bool { return isMatched[index] })
	}
	return inherited
}

// sortIndexesByAmount returns the indexes of v.Findings, by descending amount.
func (v *VersionFindings) sortIndexesByAmount() []int {
	indexes := make([]int, len(v.Findings))
	for index := range indexes {
		indexes[index] = index
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(v.Findings[b].amount, v.Findings[a].amount) })
	return indexes
}

// FindBrokenLinks returns the paths of the unresolvable symlinks that resolved in parent, at the same path or before a rename.
func (v *VersionFindings) FindBrokenLinks(parent *VersionFindings) (paths []string) {
	movedBlobs := map[model.Sum]bool{}
	for path, blob := range parent.resolvedSymlinks {
		if !v.hasSymlink(path) {
			movedBlobs[blob] = true
		}
	}
	for path, blob := range v.brokenSymlinks {
		if _, wasResolved := parent.resolvedSymlinks[path]; wasResolved || movedBlobs[blob] && !parent.hasSymlink(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (v *VersionFindings) hasSymlink(path string) bool {
	_, isResolved := v.resolvedSymlinks[path]
	_, isBroken := v.brokenSymlinks[path]
	return isResolved || isBroken
}
