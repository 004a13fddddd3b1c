package digest

import (
	"context"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/tree"
)

// warnAboutExternalLinks adds one warning if symlinks resolve outside the tree or into an excluded path.
// The content of their targets can change without changing the digest.
func warnAboutExternalLinks(listing *manifest.Manifest, findings *rules.Findings) {
	resolver := model.Resolver{
		Cache:       new(model.ResolveCache),
		IsForbidden: func(dir, name string) bool { return listing.Exclude.Match(dir, name, true) },
	}
	firstPath, count, steps := "", 0, 0
	for cursor := range listing.Root.All() {
		if cursor.Kind != model.Link {
			continue
		}
		if steps > rules.MaxLinkSteps {
			findings.Add(rules.Unchecked, rules.Warn, "",
				"has symlink chains that are too long to resolve, and the digest does not cover targets outside the tree",
				"shorten the chains")
			break
		}
		result, _ := resolver.Resolve(cursor.Parents, cursor.Name) // Only Resolver.Load can fail.
		steps += result.Steps - rules.FreeStepsPerLink
		if result.Outcome == model.Escapes || result.Outcome == model.Forbidden {
			if count++; count == 1 {
				firstPath = cursor.Path()
			}
		}
	}
	if count == 0 {
		return
	}
	message := "is a symlink to a path outside the tree or excluded from it, so the digest covers only the link's text"
	if count > 1 {
		message += "; the same applies to " + text.FormatCount(count-1, "more symlink", "more symlinks")
	}
	findings.Add(rules.Unchecked, rules.Warn, firstPath, message,
		"to cover the content, digest a directory that contains the targets, or a copy made with cp -RL")
}

// warnAboutLastFreeze adds a warning if digest differs from the digest in the name or the manifest of the tree at rootPath.
func warnAboutLastFreeze(ctx context.Context, rootPath string, listing *manifest.Manifest, digest tree.Digest,
	options Options, findings *rules.Findings,
) {
	header, _ := manifest.ReadHeader(ctx, snapshot.GetManifestPath(rootPath)) // An unreadable manifest is not an input.
	if header == nil {
		return
	}
	isDefaultHash := options.Hash == "" && options.Format == Native
	switch pin := snapshot.ParseDirName(rootPath); {
	case !slices.Equal(header.Exclude, listing.Exclude) || header.Algorithm != listing.Algorithm && isDefaultHash:
		flags := "--hash " + string(header.Algorithm)
		const maxShownPatterns = 10
		for _, pattern := range header.Exclude[:min(len(header.Exclude), maxShownPatterns)] {
			flags += " --exclude " + text.QuoteShell(pattern)
		}
		if len(header.Exclude) > maxShownPatterns {
			flags += " and the manifest's other exclude lines"
		}
		findings.Add(rules.InputSuspicious, rules.Warn, "",
			"its manifest has other excludes or another hash algorithm, so this digest differs from the one that freeze printed",
			"to compare the two digests, use verify, or run digest with "+flags)
	case header.Algorithm == listing.Algorithm && !pin.IsZero() && !pin.Accepts(digest):
		// The severity is Warn because the digest is correct: it identifies the content of the damaged snapshot.
		findings.Add(rules.DigestMismatch, rules.Warn, "", "is a store snapshot that no longer matches its name",
			"snapfreeze verify lists the changes")
	}
}
