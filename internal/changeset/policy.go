package changeset

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// maxSkipRounds limits the iterations of skipping changes and rechecking the rest. Errors that remain are violations.
const maxSkipRounds = 16

// CheckLayer returns the findings that layer introduces when it turns the tree below into merged. listed contains
// the data, other than entries, that the layer's source reported. The limits on tree totals apply only to layer.
func CheckLayer(ctx context.Context, checker *rules.Checker, below, merged *model.Entry, layer *snapshot.Layout,
	listed model.Tree,
) (rules.Findings, error) {
	listed.Root = layer.Tree
	if layer.Tree.ContainsMatch(isLink) { // Symlinks are resolved only in merged. The checker skips an Incomplete symlink.
		listed.Root = layer.Tree.Clone()
		for _, link := range listed.Root.ListByKind(model.Link) {
			link.Incomplete = true
		}
	}
	found, err := checker.Check(ctx, &listed)
	if err != nil {
		return found, err
	}
	found = slices.DeleteFunc(found, func(f rules.Finding) bool { return f.Path != "." && f.Rule != rules.ArchiveUnsafePath })
	mergedFindings, err := checker.Check(ctx, &model.Tree{Root: merged})
	if err != nil {
		return mergedFindings, err
	}
	// This third check is rarely needed, and costs as much as the second.
	getBaseFindings := sync.OnceValues(func() (map[rules.Finding]bool, error) {
		baseFindings, err := checker.Check(ctx, &model.Tree{Root: below})
		set := map[rules.Finding]bool{}
		for _, f := range baseFindings {
			set[f] = true
		}
		return set, err
	})
	for _, f := range mergedFindings {
		own := layer.Tree.Lookup(f.Path)
		switch {
		case f.Path == ".":
			continue
		case own == nil && f.Rule != rules.SymlinkEscapes && f.Rule != rules.NameCollision:
			continue // A layer can cause only these two findings on an entry that it does not contain.
		case own == nil || own.IsDir():
			if baseFindings, err := getBaseFindings(); err != nil {
				return found, err
			} else if baseFindings[f] {
				continue
			}
		}
		found = append(found, f)
	}
	return found, nil
}

// ApplyPolicy checks the differences as a layer. With skipInvalid, it omits each change that causes
// an error, and reports a warning instead.
func (c *Changeset) ApplyPolicy(ctx context.Context, checker *rules.Checker, skipInvalid bool) error {
	fileFindings, err := c.findEscapingHardlinks(ctx)
	if err != nil {
		return err
	}
	if checker.ScanLimits().MaxTotalSize == int64(rules.DefaultMaxTotalSize) {
		sparseFindings, err := c.findSparseFiles()
		if err != nil {
			return err
		}
		fileFindings = append(fileFindings, sparseFindings...)
	}
	if skipInvalid { // The copier checks imports too, but by then a file can no longer be skipped.
		importFindings, err := c.checkImports(ctx, checker)
		if err != nil {
			return err
		}
		fileFindings = append(fileFindings, importFindings...)
	}
	return c.checkDifferences(ctx, checker, skipInvalid, fileFindings)
}

// checkDifferences checks the differences against checker, and includes fileFindings, which are errors on changed files.
// With skipInvalid, it omits each change that causes an error.
func (c *Changeset) checkDifferences(ctx context.Context, checker *rules.Checker, skipInvalid bool,
	fileFindings rules.Findings,
) error {
	below, err := c.loadContext()
	if err != nil {
		return err
	}
	for round := 0; ; round++ {
		layer := c.BuildChangesLayer()
		merged := layer.ApplyTo(below)
		found, err := CheckLayer(ctx, checker, below, merged, layer, model.Tree{})
		if err != nil {
			*c.findings = append(*c.findings, slices.DeleteFunc(found, func(f rules.Finding) bool { return f.Path != "." })...)
			return err
		}
		found, fileFindings = append(found, fileFindings...), nil
		if skipInvalid && round < maxSkipRounds && c.skipInvalidChanges(found, merged) {
			continue
		}
		for _, f := range found {
			if f.Rule == rules.TreeTooLarge && f.Path == "." {
				f = newSizeFinding(f.Severity, "the layer "+f.Message, f.Hint, c.listLargestFiles())
			}
			*c.findings = append(*c.findings, f)
		}
		return found.Err()
	}
}

// skipInvalidChanges omits the changes that cause the errors in found, and reports whether there were any.
func (c *Changeset) skipInvalidChanges(found rules.Findings, merged *model.Entry) bool {
	var invalid, escaping []string
	var warnings rules.Findings
	for _, f := range found {
		if f.Severity != rules.Error || f.Path == "." {
			continue
		}
		if f.Rule == rules.SymlinkEscapes || f.Rule == rules.SymlinkAbsolute {
			escaping = append(escaping, f.Path)
		} else {
			invalid = append(invalid, f.Path)
		}
		warnings.Add(f.Rule, rules.Warn, f.Path, f.Message+"; the change was skipped", f.Hint)
	}
	causes, chained := c.findEscapeCauses(merged, escaping)
	for _, path := range chained {
		warnings.Add(rules.SymlinkEscapes, rules.Warn, path,
			"resolves through a symlink that escapes the tree; the change was skipped", "point it inside the tree")
	}
	previousCount := len(c.Differences)
	if c.omitPaths(slices.Concat(invalid, causes, chained)); len(c.Differences) == previousCount {
		return false
	}
	*c.findings = append(*c.findings, warnings...)
	return true
}

// checkImports returns the errors for changed files that make Python import from an absolute path.
func (c *Changeset) checkImports(ctx context.Context, checker *rules.Checker) (found rules.Findings, err error) {
	const maxFileSize = 1 << 20
	for _, d := range c.Differences {
		// A file with several hard links may also be linked outside the tree, which must not be read.
		if !isFile(d.After) || d.After.Size > maxFileSize || d.After.Stamp.Links > 1 || !rules.IsImportPathFile(d.After.Name) {
			continue
		}
		data, err := source.ReadAll(ctx, c.After.Files, d.Path, d.After, c.Algorithm)
		if err == nil {
			err = checker.CheckImports(d.Path, bytes.NewReader(data), &found)
		}
		if err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(found, func(f rules.Finding) bool { return f.Severity != rules.Error }), nil
}

// loadContext returns the part of Before that checking the differences requires. Symlinks require all of Before. Otherwise a
// partial tree suffices, if each directory with an addition has the unchanged names that the addition could collide with.
func (c *Changeset) loadContext() (*model.Entry, error) {
	if c.loadFullTree == nil {
		return c.Before.Tree, nil
	}
	if slices.ContainsFunc(c.Differences, involvesSymlink) {
		return c.loadFullTree()
	}
	tree, visited := c.Before.Tree, map[string]bool{}
	for _, d := range c.Differences {
		dir, _ := relpath.Split(d.Path)
		before := c.Before.Tree.Lookup(dir)
		if d.Kind != compare.Added || visited[dir] || !before.IsDir() {
			continue
		}
		visited[dir] = true
		names, err := c.After.Root.ListNames(dir)
		if err != nil {
			return nil, err
		}
		slices.Sort(names)
		after := c.After.Tree.Lookup(dir)
		var unchanged []*model.Entry
		for _, name := range names {
			_, isIgnored := slices.BinarySearch(c.Ignored, relpath.Join(dir, name))
			if after.FindChild(name) == nil && !isIgnored && !c.skip(dir, name, false) {
				unchanged = append(unchanged, &model.Entry{Name: name})
			}
		}
		siblings := before.WithChildren(unchanged)
		if dir != "" {
			siblings = (&model.Entry{Kind: model.Dir}).WithEntry(dir, siblings)
		}
		tree = model.Merge(siblings, tree)
	}
	return tree, nil
}
