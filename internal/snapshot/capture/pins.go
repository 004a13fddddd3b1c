package capture

import (
	"cmp"
	"context"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// maxDescribedChanges is the maximum number of paths that DescribeChanges lists.
const maxDescribedChanges = 10

// restorePinnedExcludes records the exclude patterns in written if the pin is the digest of that manifest.
// freeze records its patterns and a capture otherwise does not, so the pack of such a tree could not match its pin.
func (j *job) restorePinnedExcludes(written *manifest.Manifest) {
	pin, exclude := cmp.Or(j.Expect, j.locked), j.checker.ScanLimits().Exclude
	if pin.IsZero() || len(exclude) == 0 {
		return
	}
	withExcludes := *written
	if withExcludes.Exclude = exclude; pin.Accepts(withExcludes.Digest()) {
		written.Exclude = withExcludes.Exclude
	}
}

func (j *job) checkPins(ctx context.Context, result *Result) error {
	const hint = "if the change is intended, update the pin"
	return cmp.Or(
		j.requirePin(ctx, j.Expect, result, hint),
		j.findings.RequirePin(j.ExpectDependencies, result.DependenciesDigest, taskfile.DependenciesDir, hint),
		j.requireLockedDigest(ctx, j.locked, result))
}

// requirePin adds a violation if pin is set and result does not match it.
func (j *job) requirePin(ctx context.Context, pin manifest.Digest, result *Result, hint string) error {
	if pin.IsZero() || pin.Accepts(result.Digest) {
		return nil
	}
	if changes := j.session.DescribeChanges(ctx, pin, result); changes != "" {
		hint = changes + "; " + hint
	}
	return j.findings.RequirePin(pin, result.Digest, "", hint)
}

// DescribeChanges names the paths in which result differs from the snapshot pinned, as in "modified a.py, added b".
// It returns "" if the store has no valid manifest of that snapshot.
func (s *Session) DescribeChanges(ctx context.Context, pinned manifest.Digest, result *Result) string {
	if !s.hasStore() {
		return ""
	}
	before, digest, err := manifest.Load(ctx, snapshot.GetManifestPath(snapshot.Store{Path: s.storePath}.GetSnapshotPath(pinned)))
	if err != nil || !pinned.Accepts(digest) || before.Algorithm != result.Manifest.Algorithm {
		return ""
	}
	changes := compare.Comparison{}.ListChanges(before.Root, result.Manifest.Root)
	var descriptions []string
	for _, change := range changes[:min(len(changes), maxDescribedChanges)] {
		description := string(change.Kind) + " " + text.QuoteName(change.Path)
		if change.Path == taskfile.Name {
			description += " (the labels, the base or the flags)"
		}
		descriptions = append(descriptions, description)
	}
	if remaining := len(changes) - len(descriptions); remaining > 0 {
		descriptions = append(descriptions, "and "+text.FormatCount(remaining, "more change", "more changes"))
	}
	return strings.Join(descriptions, ", ")
}
