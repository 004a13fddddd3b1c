package freeze

import (
	"context"
	"slices"

	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
	"github.com/snapfreeze/snapfreeze/tree"
)

// VerifyOptions are the settings of Verify. The zero value uses DIR.manifest.
type VerifyOptions struct {
	ManifestPath string
	// Digest is the expected content digest. A store snapshot is also verified against the digest in its name.
	Digest tree.Digest
	// Format, if set, indicates that ManifestPath is a b3sum or sha256sum list.
	Format digest.Format
	// Exclude applies only if no manifest supplies the patterns: with a checksum list, or with Digest and no manifest.
	Exclude []string
	// Writable accepts a copy that is not frozen.
	Writable bool
	// Jobs is the number of workers; 0 selects the default.
	Jobs int
}

// Verify reads the tree and checks that it still matches the snapshot. It trusts no timestamp.
// If the tree differs, the error is [tree.ErrDiffers] and the result lists the changes.
func Verify(ctx context.Context, dir string, options VerifyOptions) (result Result, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer snapshot.FinalizeFindings(findings, &result.Changes, &err)
	exclude, err := relpath.ParseGlobs(options.Exclude)
	isList := options.Format != digest.Native
	switch {
	case err != nil:
		return result, err
	case isList && options.ManifestPath == "":
		return result, usage.Errorf("--format %s requires the path of the list, as -m LIST", options.Format)
	case isList && !options.Digest.IsZero():
		return result, usage.Errorf("--format and --digest are mutually exclusive")
	case len(exclude) > 0 && !isList && options.Digest.IsZero():
		return result, usage.Errorf("--exclude requires --format or --digest; a manifest has its own patterns")
	}
	workspace, err := state.OpenWorkspace(dir, options.Jobs)
	if err != nil {
		return result, err
	}
	root := workspace.Root
	defer root.Close()
	defer findings.AddErrorFindings(root.Path, &err)
	if isList {
		result.Changes, err = verifyChecksums(ctx, root, dir, options, exclude, findings)
		return result, err
	}
	pin := snapshot.Pin{ManifestPath: options.ManifestPath, Digest: options.Digest, Exclude: exclude}
	loaded, err := snapshot.Load(ctx, root, pin, findings)
	if err != nil {
		return result, err
	}
	for _, pattern := range exclude {
		if !slices.Contains(loaded.Manifest.Exclude, pattern) {
			return result, usage.Errorf("--exclude %q cannot apply: the manifest of --digest %s does not have that pattern",
				pattern, options.Digest)
		}
	}
	result.Digest = loaded.Digest
	result.Changes, err = loaded.Verify(ctx, !options.Writable, findings)
	if err == nil {
		err = loaded.VerifyBases(ctx, findings)
	}
	return result, err
}
