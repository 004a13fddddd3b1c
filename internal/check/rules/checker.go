// Package rules checks a tree's listing against a policy, and collects findings. It does no I/O.
package rules

import (
	"cmp"
	"maps"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// Operation identifies the operation that requests a check. It selects the default preset, and the rules that apply.
type Operation uint8

// The values of Operation.
const (
	ForAudit   Operation = iota // a tree on disk
	ForRecords                  // git sources and archives
	ForFreeze
	ForCapture
	ForCollect

	// The restricted operations, which apply only the rules that list them in alsoFor.

	ForDigest  // rules that ensure an accurate manifest of bounded size
	ForDiff    // rules that bound the cost of a comparison
	ForThaw    // rules that confine chmod to the tree; no limits, as the limits used to freeze it are unknown
	ForPrepare // the hard link rule and the entry limit
	ForPatch   // rules on symlinks that escape the tree
)

func (o Operation) isRestricted() bool { return o >= ForDigest }

// AppliesRule reports whether the operation evaluates rule.
func (o Operation) AppliesRule(rule Rule) bool {
	return !o.isRestricted() || slices.Contains(definitions[rule].alsoFor, o)
}

func (o Operation) getDefaultPreset() Preset {
	switch o {
	case ForRecords:
		return Repo
	case ForCollect:
		return Artifacts
	}
	return Snapshot
}

// Checker is a compiled policy.
type Checker struct {
	settings
	operation Operation
	subtrees  []subtree
	waivers   []waiver
	// displayPath, if set, converts a path of the checked tree to the path that waivers are matched against.
	displayPath func(string) string
	// LinksUnder lists additional directories, as literal paths, that may contain symlinks.
	LinksUnder []string
}

type subtree struct {
	path   relpath.Globs
	policy Policy
	// standaloneSettings contains the subtree's settings where no other subtree applies.
	standaloneSettings settings
}

// Compile validates the policy and applies its preset. Its errors match fs.ErrInvalid.
func Compile(p Policy, operation Operation) (*Checker, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	preset := cmp.Or(p.Preset, operation.getDefaultPreset())
	if preset == Repo && operation != ForRecords {
		p.Exclude = append(slices.Clone(p.Exclude), ".git")
	}
	waivers, trees := compileWaivers(p.Allow, operation), p.Trees
	p.Trees, p.Allow = nil, nil
	checker := &Checker{settings: newPresetSettings(preset, operation), operation: operation, waivers: waivers}
	checker.applyPolicy(p, "")
	checker.restrictTo(operation)
	for _, sub := range trees {
		path, _ := relpath.ParseAnchoredGlob(sub.Path) // The policy is valid.
		checker.subtrees = append(checker.subtrees,
			subtree{path, sub.Policy, checker.deriveSettings(checker.settings, sub.Policy, "")})
	}
	return checker, nil
}

// deriveSettings overrides the enclosing settings with a subtree's policy, for the directory at path.
func (c *Checker) deriveSettings(outer settings, policy Policy, path string) settings {
	own := outer
	own.levels = maps.Clone(outer.levels)
	if policy.Preset != "" {
		own.applySubtreePreset(policy.Preset, path)
	}
	own.applyPolicy(policy, path)
	if c.operation != ForAudit && c.operation != ForRecords {
		own.exclude = nil // These paths are still frozen or copied, so they must be checked.
	}
	own.restrictTo(c.operation)
	return own
}

// enterSubtree returns the settings for the directory at path, applying each matching subtree in order. It returns nil if
// no subtree matches.
func (c *Checker) enterSubtree(outer *settings, path string) (inner *settings) {
	var exclude relpath.Globs
	for _, sub := range c.subtrees {
		if sub.path.MatchPath(path, true) {
			inner = new(c.deriveSettings(*outer, sub.policy, path))
			exclude = slices.Concat(exclude, inner.exclude)
			inner.exclude, outer = exclude, inner
		}
	}
	return inner
}

// GetLevel returns a rule's level for the entry at path. It is Allowed where a waiver applies.
func (c *Checker) GetLevel(rule Rule, path string) Severity {
	return c.applyWaivers(rule, c.getUnwaivedLevel(rule, path), path)
}

func (c *Checker) getUnwaivedLevel(rule Rule, path string) Severity {
	current := &c.settings
	for end := range len(path) {
		if path[end] != '/' {
			continue
		}
		if inner := c.enterSubtree(current, path[:end]); inner != nil {
			current = inner
		}
	}
	return current.getLevel(rule)
}

// CanBeError reports whether rule has the severity Error in the policy or in any subtree.
func (c *Checker) CanBeError(rule Rule) bool {
	return c.getLevel(rule) == Error ||
		slices.ContainsFunc(c.subtrees, func(sub subtree) bool { return sub.standaloneSettings.levels[rule] == Error })
}

// WithStoredExclude returns a checker that also excludes the patterns of a manifest.
// The patterns are not validated again, since an older release accepted patterns that the current release rejects.
func (c *Checker) WithStoredExclude(patterns relpath.Globs) *Checker {
	copied := *c
	copied.exclude = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.exclude, patterns))))
	return &copied
}

// ScanLimits returns the excludes and limits that a source applies while it lists a tree.
func (c *Checker) ScanLimits() model.ScanLimits {
	limits := model.ScanLimits{
		Exclude:      c.exclude,
		MaxEntries:   max(1, c.getScanLimit(TooManyEntries, c.values.MaxEntries)),
		MaxFiles:     c.getScanLimit(TooManyFiles, c.values.MaxFiles),
		MaxFileSize:  c.getScanLimit(FileTooLarge, c.values.MaxFileSize),
		MaxTotalSize: c.getScanLimit(TreeTooLarge, c.values.MaxTotalSize),
		CrossMounts:  c.levels[MountPoint] != Error,
	}
	for i := range c.subtrees {
		sub := &c.subtrees[i].standaloneSettings
		limits.MaxFileSize = max(limits.MaxFileSize, sub.getScanLimit(FileTooLarge, sub.values.MaxFileSize))
		limits.CrossMounts = limits.CrossMounts || sub.levels[MountPoint] != Error
		if len(sub.exclude) > 0 {
			limits.MaxFiles, limits.MaxFileSize, limits.MaxTotalSize = int64(NoLimit), int64(NoLimit), int64(NoLimit)
		}
	}
	c.relaxScanLimits(&limits)
	return limits
}
