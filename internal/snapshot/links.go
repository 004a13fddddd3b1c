package snapshot

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
)

// CheckLinks reports each symlink that escapes only after the layers are merged or, with load, after they are merged
// with a directory's existing entries. A symlink that escapes its own snapshot was accepted at capture, and is allowed.
// It also reports a run's symlink to an entry of a later SNAPSHOT argument or --replace-path layer, such as a hidden answer.
func (s *Stack) CheckLinks(ctx context.Context, checker *rules.Checker,
	load func(dir *model.Entry, path, name string) (*model.Entry, error), findings *rules.Findings,
) error {
	if load == nil && len(s.Layers) == 1 && len(s.Targets()) == 0 {
		return nil
	}
	var mergedCache, loadedCache model.ResolveCache
	storedCaches := make([]model.ResolveCache, len(s.Layers))
	for cursor := range s.Tree.All() {
		if cursor.Kind != model.Link {
			continue
		}
		staged, err := model.Resolver{Load: load, Cache: &loadedCache}.Resolve(cursor.Parents, cursor.Name)
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		if staged.Outcome != model.Escapes {
			continue
		}
		// Only Resolver.Load can fail.
		before, _ := model.Resolver{Cache: &mergedCache}.Resolve(cursor.Parents, cursor.Name)
		if layer := s.Layers[cursor.Layer]; load == nil {
			before, _ = model.Resolver{Cache: &storedCaches[cursor.Layer]}.Resolve([]*model.Entry{layer.Manifest.Root},
				layer.Layout.ToStored.Apply(cursor.Path()))
		}
		if before.Outcome != model.Escapes {
			checker.CheckEscape(cursor.Path(), staged, findings)
		}
	}
	if load == nil {
		*findings = append(*findings, s.findLinksToLaterArguments(checker)...)
	}
	return findings.Err()
}

func (s *Stack) findLinksToLaterArguments(checker *rules.Checker) (findings rules.Findings) {
	var cache model.ResolveCache
	for cursor := range s.iterateRunSymlinks(s.Tree) {
		target, _ := model.Resolver{Cache: &cache}.Resolve(cursor.Parents, cursor.Name)
		isLater := func(entry *model.Entry) bool {
			if entry == nil || entry.Layer <= cursor.Layer {
				return false
			}
			layer := s.Layers[entry.Layer]
			return layer.Argument > s.Layers[cursor.Layer].Argument || len(layer.Layout.Task.Replace) > 0
		}
		passesLaterLink := slices.ContainsFunc(target.Hops, func(hop model.Hop) bool { return isLater(s.Tree.Lookup(hop.Path)) })
		if targetPath := cmp.Or(target.Path, "."); (isLater(target.Entry) || passesLaterLink) && !checker.AllowsTarget(targetPath) {
			findings.Add(rules.SymlinkEscapes, rules.Error, cursor.Path(),
				"is a symlink of the run that resolves to "+text.QuoteName(targetPath)+", which a later snapshot supplies",
				"fail the run, or accept the link with --allow-target "+text.QuoteShell(relpath.EscapeGlob(targetPath)))
		}
	}
	return findings
}
