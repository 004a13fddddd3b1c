package digest

import (
	"context"
	"io"

	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/format/checksums"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
	"github.com/snapfreeze/snapfreeze/policy"
	"github.com/snapfreeze/snapfreeze/tree"
)

// Options are the settings of Dir. The zero value is the default.
type Options struct {
	// Only the excludes and the limits of Policy apply; see [AppliesRule].
	Policy policy.Policy
	Hash   tree.Algorithm
	// Format selects the listing that is written to Output or to the file OutputPath. It may imply Hash.
	Format     Format
	Output     io.Writer
	OutputPath string
	// Jobs is the number of workers; 0 selects the default.
	Jobs int
}

// Result is the result of Dir.
type Result struct {
	Digest   tree.Digest
	Manifest *Manifest
	Findings policy.Findings
}

// AppliesRule reports whether Dir evaluates rule.
func AppliesRule(rule policy.Rule) bool { return rules.ForDigest.AppliesRule(rule) }

// Dir reads every file below dir and returns the tree's digest. A special file or an exceeded limit is a violation.
// It warns of symlinks whose targets the digest does not cover, and of options that differ from the last freeze's.
func Dir(ctx context.Context, dir string, options Options) (result Result, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer findings.Finalize(&err)
	algorithm, err := options.selectAlgorithm()
	if err != nil {
		return result, err
	}
	checker, err := rules.Compile(options.Policy, rules.ForDigest)
	if err != nil {
		return result, err
	}
	workspace, err := state.OpenWorkspace(dir, options.Jobs)
	if err != nil {
		return result, err
	}
	root := workspace.Root
	defer root.Close()
	defer findings.AddErrorFindings(root.Path, &err)
	output, err := root.OpenOutput(ctx, options.OutputPath, options.Output)
	if err != nil {
		return result, err
	}
	defer output.Discard()

	listing := manifest.Manifest{Algorithm: algorithm, Exclude: checker.ScanLimits().Exclude}
	job := scan.Job{Checker: checker, Hash: algorithm, Jobs: options.Jobs}
	if listing.Root, err = scan.Run(ctx, disk.Source{Root: root}, job, findings); err != nil {
		return result, err
	}
	digest, err := writeListing(output, &listing, options.Format, findings)
	if err != nil {
		return result, err
	}
	// The output may replace the tree's manifest, so read that manifest first.
	warnAboutLastFreeze(ctx, root.Path, &listing, digest, options, findings)
	if err := output.Publish(); err != nil {
		return result, err
	}
	result.Digest, result.Manifest = digest, &Manifest{listing}
	return result, nil
}

// selectAlgorithm returns the algorithm that o.Format implies, or otherwise o.Hash.
func (o Options) selectAlgorithm() (tree.Algorithm, error) {
	algorithm, err := tree.ParseAlgorithm(string(o.Hash))
	if err != nil || o.Format == Native {
		return algorithm, err
	}
	implied, err := checksums.Format(o.Format).GetAlgorithm()
	if err == nil && o.Hash != "" && algorithm != implied {
		err = usage.Errorf("--format %s requires --hash %s, got %s", o.Format, implied, algorithm)
	}
	return implied, err
}

// writeListing writes the tree in format, and returns the digest of its manifest.
func writeListing(output io.Writer, listing *manifest.Manifest, format Format, findings *rules.Findings) (tree.Digest, error) {
	if format == Native || format == Mtree {
		warnAboutExternalLinks(listing, findings)
	} else if err := checksums.CheckEntries(listing.Root, checksums.Format(format), findings); err != nil {
		return tree.Digest{}, err
	}
	if format == Native {
		return listing.Write(output)
	}
	digest, err := listing.Write(io.Discard)
	if err != nil {
		return digest, err
	}
	return digest, checksums.Write(output, listing.Root, checksums.Format(format))
}
