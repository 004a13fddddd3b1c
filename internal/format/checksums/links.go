package checksums

import (
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
)

// sha256sum and b3sum follow symlinks, so a list has the target's hash under a symlink's path.
// This file resolves symlinks only against a tree's entries, so it never accesses a path outside the tree.

// maxLinkWarnings is the number of symlinks that get a separate warning. The rest are counted.
const maxLinkWarnings = 10

type linkResolver struct{ cache model.ResolveCache }

// resolvePath returns the entry that path resolves to from the last of parents, or nil if it is not in the tree.
func (r *linkResolver) resolvePath(parents []*model.Entry, path string) *model.Entry {
	result, _ := model.Resolver{Cache: &r.cache}.Resolve(parents, path) // Only Resolver.Load can fail.
	return result.Entry
}

// resolveFile returns the file whose hash is listed for the cursor's entry, or nil if a list cannot represent the entry.
func (r *linkResolver) resolveFile(cursor *model.Cursor) *model.Entry {
	entry := cursor.Entry
	if entry.Kind == model.Link {
		entry = r.resolvePath(cursor.Parents, cursor.Name)
	}
	if entry == nil || entry.Kind != model.File {
		return nil
	}
	return entry
}

// copyTarget returns a copy of path's target, limited to the paths in listed, or nil if their kinds differ.
func (r *linkResolver) copyTarget(parents []*model.Entry, path string, listed *model.Entry) *model.Entry {
	target := r.resolvePath(parents, path)
	if target == nil || target.Kind != listed.Kind {
		return nil
	}
	copied := *target
	copied.Name = listed.Name
	if listed.Kind == model.File {
		copied.Incomplete = !target.Hashed // An unlisted target is reported under its own path.
		return &copied
	}
	var children []*model.Entry
	for _, child := range listed.Children() {
		if found := r.copyTarget(parents, path+"/"+child.Name, child); found != nil {
			children = append(children, found)
		}
	}
	copied.SetChildren(children)
	return &copied
}

// FollowListedLinks replaces a symlink in actual with its target if listed contains the symlink's path or a path below it.
// The other symlinks remain, and a comparison reports them.
func FollowListedLinks(listed, actual *model.Entry, findings *rules.Findings) {
	var resolver linkResolver
	replacements := map[*model.Entry]*model.Entry{}
	warnings := linkWarnings{
		findings: findings, message: "is a symlink that the list follows, but it has no target of that type inside the tree",
		hint: "verify the symlink separately, and skip it with --exclude",
	}
	for cursor := range actual.All() {
		if cursor.Kind != model.Link {
			continue
		}
		expected := listed.Lookup(cursor.Path())
		if expected == nil {
			continue
		}
		if target := resolver.copyTarget(cursor.Parents, cursor.Name, expected); target != nil {
			replacements[cursor.Entry] = target
		} else {
			warnings.addLink(cursor.Path())
		}
	}
	warnings.addOmittedCount()
	for link, target := range replacements {
		*link = *target
	}
}

// linkWarnings reports the symlinks whose content a list does not check.
type linkWarnings struct {
	findings      *rules.Findings
	message, hint string
	count         int
}

func (w *linkWarnings) addLink(path string) {
	if w.count++; w.count <= maxLinkWarnings {
		w.findings.Add(rules.Unchecked, rules.Warn, path, w.message, w.hint)
	}
}

func (w *linkWarnings) addOmittedCount() {
	if omitted := w.count - maxLinkWarnings; omitted > 0 {
		w.findings.Add(rules.Unchecked, rules.Warn, "",
			"has "+text.FormatCount(omitted, "more such symlink", "more such symlinks"), w.hint)
	}
}
