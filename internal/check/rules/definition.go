package rules

import "github.com/snapfreeze/snapfreeze/internal/base/model"

// definition specifies how a rule is evaluated. Package policy has its description and default severity.
type definition struct {
	id Rule
	// byOperation overrides the preset's severity; fixedFor also overrides the policy's severity.
	byOperation, fixedFor map[Operation]Severity
	// alsoFor lists the restricted operations that apply the rule. Unrestricted operations always apply it.
	alsoFor []Operation
	// needsMoreThanListing is set for a rule that needs data beyond the listing, so an audit of an entire tree never applies it.
	needsMoreThanListing bool

	// check evaluates one entry whose kind is in kinds, and returns an empty message if it passes.
	// It runs once per entry, so it should call cursor.Path, which allocates, only to report a finding.
	check func(c *check, cursor *model.Cursor) (message, hint string)
	kinds kindSet
}

// kindSet has one bit for each result of getKindSet.
type kindSet uint8

const (
	files kindSet = 1 << iota
	dirs
	links
	specials
	anyKind = files | dirs | links | specials
)

func getKindSet(kind model.Kind) kindSet {
	switch kind {
	case model.File:
		return files
	case model.Dir:
		return dirs
	case model.Link:
		return links
	}
	return specials
}

// definitions indexes table by rule. A rule without a row has the zero definition.
var definitions = func() map[Rule]definition {
	byID := make(map[Rule]definition, len(table))
	for _, row := range table {
		byID[row.id] = row
	}
	return byID
}()
