package policy

import (
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// keyDefinition is the interface that key[T] implements for every T.
type keyDefinition interface {
	describe() Key
	set(p *Policy, values []string) error
	validate(p *Policy) error
	setDefault(p *Policy, preset Preset)
	override(p, overrides *Policy)
	tighten(overrides, outer *Policy, preset Preset)
}

// key defines a key whose field in Policy has the type T.
type key[T any] struct {
	name, usage string
	valueType   valueType[T]
	field       func(*Policy) *T
	// fallback is the default in the presets that are missing from byPreset.
	fallback T
	byPreset map[Preset]T
}

// valueType contains the operations that keys with the same type of value share.
type valueType[T any] struct {
	isList bool
	parse  func(values []string) (T, error)
	// validate also applies to values that a Go program assigns.
	validate func(T) error
	isSet    func(T) bool
	// merge, if set, combines base with override. If merge is nil, override replaces base.
	merge func(base, override T) T
	// tighten, if set, combines outer, the enclosing value, with a subtree's preset value. If the result is unset, outer applies.
	tighten func(outer, preset T) T
}

func (k key[T]) describe() Key { return Key{Name: k.name, Usage: k.usage, IsList: k.valueType.isList} }

func (k key[T]) set(p *Policy, values []string) error {
	if !k.valueType.isList && len(values) != 1 {
		return usage.Errorf("expected one value, got a list of %d", len(values))
	}
	value, err := k.valueType.parse(values)
	if err != nil {
		return err
	}
	*k.field(p) = value
	return k.valueType.validate(value)
}

func (k key[T]) validate(p *Policy) error {
	if value := *k.field(p); k.valueType.isSet(value) {
		if err := k.valueType.validate(value); err != nil {
			return usage.Errorf("%s: %v", k.name, err)
		}
	}
	return nil
}

// getDefault returns a copy of the key's default value in preset, so that a caller cannot modify the keys table.
func (k key[T]) getDefault(preset Preset) T {
	value, found := k.byPreset[preset]
	if !found {
		value = k.fallback
	}
	switch pointer := any(&value).(type) {
	case **Limit:
		*pointer = new(**pointer)
	case *[]string:
		*pointer = slices.Clone(*pointer)
	}
	return value
}

func (k key[T]) setDefault(p *Policy, preset Preset) { *k.field(p) = k.getDefault(preset) }

func (k key[T]) override(p, overrides *Policy) {
	switch value := *k.field(overrides); {
	case !k.valueType.isSet(value):
	case k.valueType.merge != nil:
		*k.field(p) = k.valueType.merge(*k.field(p), value)
	default:
		*k.field(p) = value
	}
}

func (k key[T]) tighten(overrides, outer *Policy, preset Preset) {
	if k.valueType.tighten != nil {
		*k.field(overrides) = k.valueType.tighten(*k.field(outer), k.getDefault(preset))
	}
}

var presetType = valueType[Preset]{
	parse: func(values []string) (Preset, error) { return Preset(strings.ToLower(values[0])), nil },
	validate: func(preset Preset) error {
		if !slices.Contains(presets, preset) {
			return usage.NewUnknownError("preset", preset, presets)
		}
		return nil
	},
	isSet: func(preset Preset) bool { return preset != "" },
}

var relativePathType = valueType[string]{
	parse: func(values []string) (string, error) { return values[0], nil },
	validate: func(path string) error {
		if clean, inside := relpath.Clean(path); !inside || clean == "" {
			return usage.Errorf("expected a file path relative to the repository's root, without .., got %q", path)
		}
		return nil
	},
	isSet: func(path string) bool { return path != "" },
}

// newLimitType returns the valueType of a count or size limit. A subtree's preset can only lower the limit. A key of this
// type must set fallback.
func newLimitType(parse func(string) (*Limit, error)) valueType[*Limit] {
	return valueType[*Limit]{
		parse: func(values []string) (*Limit, error) { return parse(values[0]) },
		validate: func(limit *Limit) error {
			if *limit < 0 {
				return usage.Errorf("limit must not be negative, got %d", *limit)
			}
			return nil
		},
		isSet:   func(limit *Limit) bool { return limit != nil },
		tighten: func(outer, preset *Limit) *Limit { return new(min(*outer, *preset)) },
	}
}

// newListType returns the type of a list. A subtree's preset replaces the list, if the preset defines that list.
func newListType(validate func([]string) error) valueType[[]string] {
	return valueType[[]string]{
		isList:   true,
		parse:    func(values []string) ([]string, error) { return append([]string{}, values...), nil },
		validate: validate,
		isSet:    func(list []string) bool { return list != nil },
		tighten:  func(_, preset []string) []string { return preset },
	}
}

// excludeType is the valueType of exclude. An override appends to the list, since replacing the list would publish the
// paths that the policy file excludes.
var excludeType = func() valueType[[]string] {
	list := newListType(func(patterns []string) error {
		_, err := relpath.ParseGlobs(patterns)
		return err
	})
	list.merge = func(base, override []string) []string { return append(append([]string{}, base...), override...) }
	return list
}()

// symlinkDirectoriesType is the valueType of symlinks-under. If a subtree's preset allows symlinks anywhere, the enclosing
// value applies.
var symlinkDirectoriesType = func() valueType[[]string] {
	list := newListType(func(patterns []string) error {
		_, _, err := relpath.ParseDirectoryGlobs(patterns)
		return err
	})
	list.tighten = func(_, preset []string) []string {
		if slices.Contains(preset, ".") {
			return nil
		}
		return preset
	}
	return list
}()
