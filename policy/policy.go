// Package policy declares what a tree may contain ([Policy]), the rules that check it ([Rule]) and their
// results ([Finding]). It also reads policy files. docs/policy.md is the reference for the keys and the rules.
//
// Every error of this package matches [io/fs.ErrInvalid].
package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// Policy is a preset and the settings that override it. The zero Policy is the default of the call that receives it.
// A nil field keeps the preset's value, and an empty list means none. Calls do not modify a Policy, so they may share it.
type Policy struct {
	Preset Preset
	// SymlinksUnder contains root-relative globs of the directories that may contain symlinks. "." matches every directory.
	SymlinksUnder []string
	// AllowTarget contains globs of the accepted symlink targets outside the tree.
	AllowTarget []string
	// The size and count limits. Each limit is inclusive.
	MaxFiles, MaxFileSize, MaxTotalSize, MaxEntries *Limit
	// Extensions lists the accepted file extensions, in any letter case. "any" accepts all.
	Extensions []string
	// Exclude contains globs of the paths to skip.
	Exclude []string
	// Suite is the path of a suite file, relative to the repository's root.
	// Audits of staged changes and of commit ranges then check the tasks that a change affects.
	Suite string
	// Rules overrides the severity of rules.
	Rules map[Rule]Severity
	// Trees overrides these settings in subtrees.
	Trees []Subtree
	// Allow contains the waivers for known findings.
	Allow []Waiver
}

// Preset names a set of defaults.
type Preset string

// The presets.
const (
	Snapshot  Preset = "snapshot"
	Artifacts Preset = "artifacts"
	Repo      Preset = "repo"
)

var presets = []Preset{Snapshot, Artifacts, Repo}

// Defaults returns the preset's value for each key, and its severity for each rule that a policy may name.
func (preset Preset) Defaults() Policy {
	defaults := Policy{Rules: getPresetSeverities(preset)}
	for _, key := range keys {
		key.setDefault(&defaults, preset)
	}
	return defaults
}

// Tighten returns the keys that the preset overrides in a subtree, where the enclosing settings are outer.
// Every limit of outer must be set.
func (preset Preset) Tighten(outer Policy) Policy {
	var overrides Policy
	for _, key := range keys {
		key.tighten(&overrides, &outer, preset)
	}
	return overrides
}

// Subtree checks each directory that matches the glob Path as a separate root.
// In those directories, the keys that its Policy sets override the enclosing values. Its Preset can only make them stricter.
type Subtree struct {
	Path   string
	Policy Policy
}

func (s Subtree) validate() error {
	switch {
	case len(s.Policy.Trees) > 0:
		return usage.Errorf("subtree %q must not have nested subtrees; list them in the root policy, with full paths", s.Path)
	case len(s.Policy.Allow) > 0:
		return usage.Errorf("subtree %q must not have waivers; list them in the root policy, with full paths", s.Path)
	case s.Policy.Suite != "":
		return usage.Errorf("subtree %q must not set suite; set it in the root policy", s.Path)
	}
	if _, err := relpath.ParseAnchoredGlob(s.Path); err != nil {
		return err
	}
	return s.Policy.Validate()
}

// Set parses values as the command line does, and assigns them to the key called name. Only a list key accepts multiple values.
func (p *Policy) Set(name string, values ...string) error {
	index := slices.Index(listKeyNames(), name)
	if index < 0 {
		return usage.NewUnknownError("key", name, listKeyNames())
	}
	return keys[index].set(p, values)
}

// SetRule sets the severity of the rule id. Both arguments are case-insensitive.
func (p *Policy) SetRule(id, level string) error {
	rule, severity := Rule(strings.ToLower(id)), Severity(strings.ToLower(level))
	if err := validateSeverity(rule, severity); err != nil {
		return err
	}
	if p.Rules == nil {
		p.Rules = map[Rule]Severity{}
	}
	p.Rules[rule] = severity
	return nil
}

// Validate returns the first error in p's keys, rules, subtrees and waivers.
func (p Policy) Validate() error {
	for _, key := range keys {
		if err := key.validate(&p); err != nil {
			return err
		}
	}
	for rule, severity := range p.Rules {
		if err := validateSeverity(rule, severity); err != nil {
			return err
		}
	}
	for _, subtree := range p.Trees {
		if err := subtree.validate(); err != nil {
			return err
		}
	}
	if len(p.Allow) > relpath.MaxPatterns {
		return usage.Errorf("%d waivers exceed the limit of %d; use wildcards, or name a directory",
			len(p.Allow), relpath.MaxPatterns)
	}
	for _, waiver := range p.Allow {
		if err := waiver.Check(); err != nil {
			return err
		}
	}
	return nil
}

// With returns p overridden by the keys and rules that overrides sets, as flags override a policy file.
// Exclude, Trees and Allow are appended instead, so an override never includes a path that p excludes.
func (p Policy) With(overrides Policy) Policy {
	for _, key := range keys {
		key.override(&p, &overrides)
	}
	rules := map[Rule]Severity{}
	maps.Copy(rules, p.Rules)
	maps.Copy(rules, overrides.Rules)
	p.Rules, p.Trees, p.Allow = rules, slices.Concat(p.Trees, overrides.Trees), slices.Concat(p.Allow, overrides.Allow)
	return p
}
