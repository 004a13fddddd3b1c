package policy

import (
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// Key describes a key of the policy file, which [Policy.Set] assigns.
type Key struct {
	Name string
	// Usage is the help text of the flag with the same name, in which the word in backquotes names the value.
	// It is empty for a key without a flag.
	Usage  string
	IsList bool
}

// ListKeys returns every key of the policy file, except the tables.
func ListKeys() []Key {
	var list []Key
	for _, key := range keys {
		list = append(list, key.describe())
	}
	return list
}

func listKeyNames() (names []string) {
	for _, key := range ListKeys() {
		names = append(names, key.Name)
	}
	return names
}

// keys defines every key. To add one, add a field to Policy, a row here, a test, and a line to docs/policy.md.
var keys = []keyDefinition{
	key[Preset]{
		name: "preset", usage: "start from the preset `NAME`: snapshot, artifacts or repo",
		valueType: presetType, field: func(p *Policy) *Preset { return &p.Preset },
	},
	key[[]string]{
		name: "exclude", usage: "skip the paths that match `GLOB`",
		valueType: excludeType, field: func(p *Policy) *[]string { return &p.Exclude },
	},
	key[[]string]{
		name: "symlinks-under", usage: "allow symlinks below directories that match `GLOB`; . is anywhere",
		valueType: symlinkDirectoriesType, field: func(p *Policy) *[]string { return &p.SymlinksUnder },
		byPreset: map[Preset][]string{Snapshot: {"dependencies"}, Artifacts: {}, Repo: {"."}},
	},
	key[[]string]{
		name: "allow-target", usage: "accept symlinks to outside targets that match `GLOB`",
		valueType: newListType(relpath.CheckGlobs), field: func(p *Policy) *[]string { return &p.AllowTarget },
	},
	key[*Limit]{
		name: "max-files", usage: "allow at most `N` files, or none for no limit",
		valueType: newLimitType(parseCount), field: func(p *Policy) **Limit { return &p.MaxFiles },
		fallback: new(NoLimit), byPreset: map[Preset]*Limit{Artifacts: new(Limit(20))},
	},
	key[*Limit]{
		name: "max-file-size", usage: "allow files up to `SIZE`, such as 10MiB",
		valueType: newLimitType(ParseSize), field: func(p *Policy) **Limit { return &p.MaxFileSize },
		fallback: new(NoLimit),
		byPreset: map[Preset]*Limit{Artifacts: new(Limit(10 << 20)), Repo: new(Limit(100 << 20))},
	},
	key[*Limit]{
		name: "max-total-size", usage: "allow a total size up to `SIZE`",
		valueType: newLimitType(ParseSize), field: func(p *Policy) **Limit { return &p.MaxTotalSize },
		fallback: new(DefaultMaxTotalSize),
	},
	key[*Limit]{
		name: "max-entries", usage: "stop after `N` entries",
		valueType: newLimitType(parseCount), field: func(p *Policy) **Limit { return &p.MaxEntries },
		fallback: new(DefaultMaxEntries),
		byPreset: map[Preset]*Limit{Artifacts: new(Limit(10_000)), Repo: new(Limit(model.DefaultMaxRecords))},
	},
	key[[]string]{
		name: "extensions", usage: "allow only the extensions in `LIST`, such as csv,json, or any",
		valueType: newListType(func([]string) error { return nil }), field: func(p *Policy) *[]string { return &p.Extensions },
		byPreset: map[Preset][]string{Artifacts: {"csv", "html", "jpeg", "jpg", "json", "pdf", "png", "svg"}},
	},
	key[string]{name: "suite", valueType: relativePathType, field: func(p *Policy) *string { return &p.Suite }},
}
