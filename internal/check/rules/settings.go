package rules

import (
	"maps"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// settings is a valid policy with its preset applied.
type settings struct {
	// values contains the value of every key and, in Rules, the severities that a policy sets explicitly.
	values Policy
	levels map[Rule]Severity

	// The remaining fields are parsed from values, for speed.
	linksAnywhere bool
	linkDirs      relpath.Globs
	// linkBase is the path that linkDirs are relative to.
	linkBase string
	// extensions is nil if any extension is allowed.
	extensions []string
	// exclude contains only the patterns of the last policy applied, since they are relative to its directory.
	exclude relpath.Globs
}

func newPresetSettings(preset Preset, operation Operation) settings {
	defaults := preset.Defaults()
	s := settings{levels: defaults.Rules}
	for _, rule := range table {
		if level, found := rule.byOperation[operation]; found {
			s.levels[rule.id] = level
		}
	}
	defaults.Rules = nil
	s.applyPolicy(defaults, "")
	return s
}

// applySubtreePreset applies the preset of the subtree at path, except to the rules that a policy sets explicitly.
func (s *settings) applySubtreePreset(preset Preset, path string) {
	for rule, level := range preset.Defaults().Rules {
		if s.values.Rules[rule] == "" && (level == Error || s.levels[rule] == Off) {
			s.levels[rule] = level
		}
	}
	s.applyPolicy(preset.Tighten(s.values), path)
}

// applyPolicy overrides s with policy, for the directory at path. The policy is valid, so its patterns parse.
func (s *settings) applyPolicy(policy Policy, path string) {
	s.values = s.values.With(policy)
	maps.Copy(s.levels, policy.Rules)
	if policy.SymlinksUnder != nil {
		s.linkDirs, s.linksAnywhere, _ = relpath.ParseDirectoryGlobs(policy.SymlinksUnder)
		s.linkBase = path
	}
	if policy.Extensions != nil {
		s.extensions = parseExtensions(policy.Extensions)
	}
	s.exclude, _ = relpath.ParseGlobs(policy.Exclude)
}

// restrictTo sets the severities that are fixed for operation, regardless of the policy.
func (s *settings) restrictTo(operation Operation) {
	for rule := range s.levels {
		known := definitions[rule]
		if level, fixed := known.fixedFor[operation]; fixed {
			s.levels[rule] = level
		} else if !operation.AppliesRule(rule) {
			s.levels[rule] = Off
		}
	}
}

// getLevel returns the severity of rule. It panics for a rule without a severity, which must never be treated as Off.
func (s *settings) getLevel(rule Rule) Severity {
	level := s.levels[rule]
	if level == "" {
		panic("rule " + string(rule) + " has no severity in package policy")
	}
	return level
}

// getScanLimit returns limit if exceeding it is an error, so that a source may stop there, and otherwise NoLimit.
func (s *settings) getScanLimit(rule Rule, limit *Limit) int64 {
	if s.getLevel(rule) != Error {
		return int64(NoLimit)
	}
	return int64(*limit)
}

// parseExtensions accepts "csv", ".CSV", "*.csv" and "csv,json". It returns nil if any extension is allowed.
func parseExtensions(values []string) []string {
	extensions := []string{}
	isSeparator := func(r rune) bool { return r == ',' || r == ' ' }
	for _, field := range strings.FieldsFunc(strings.ToLower(strings.Join(values, ",")), isSeparator) {
		if field == "any" || field == "*" {
			return nil
		}
		extensions = append(extensions, strings.TrimLeft(field, "*."))
	}
	slices.Sort(extensions)
	return slices.Compact(extensions)
}
