// Package report writes a command's result as text, JSON, SARIF or GitHub annotations, and shows progress.
// Every format escapes file names.
package report

import (
	"slices"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/store"
	"github.com/snapfreeze/snapfreeze/tree"
	"github.com/snapfreeze/snapfreeze/workspace"
)

// Result is the output of a command. Fields that do not apply are zero.
type Result struct {
	OK       bool
	Findings audit.Findings
	Changes  digest.Changes
	// Err is the error that prevented the command from completing. Violations and differences are not errors here.
	Err error

	Digest, DependenciesDigest digest.Digest
	Path, Manifest             string
	Reused                     *bool
	Summary                    *tree.Summary
	NotChecked                 *audit.NotChecked
	Mounts                     []workspace.Mount
	Artifacts                  []workspace.Artifact
	Resolved                   []Resolved
	Layers                     []digest.Digest
	Snapshots                  []store.Snapshot
	Ignored                    []string
	Deleted                    []string

	// The remaining fields are for text output only. Lines is the result, on stdout; Notes go to stderr.
	Lines, Notes []string
	// RefusalSummary is the last line of a refusal, even with --quiet.
	RefusalSummary string
	// FindingsAreResult and ChangesAreResult write the findings and the changes, respectively, to stdout.
	FindingsAreResult, ChangesAreResult bool
	// Base is the audited directory, if it is below the working directory, so that annotations name real files.
	Base string
}

// listVisibleFindings omits the findings that a waiver allows, which are only counted.
func (r *Result) listVisibleFindings() audit.Findings {
	if r.countAllowedFindings() == 0 {
		return r.Findings
	}
	return slices.DeleteFunc(slices.Clone(r.Findings),
		func(f audit.Finding) bool { return f.Severity == audit.Allowed })
}

func (r *Result) countAllowedFindings() int { return countBySeverity(r.Findings, audit.Allowed) }

func countBySeverity(findings audit.Findings, level audit.Severity) (n int) {
	for _, finding := range findings {
		if finding.Severity == level {
			n++
		}
	}
	return n
}

// ListAbsolutePaths returns the paths in the result that a caller may open or mount.
func (r *Result) ListAbsolutePaths() []string {
	paths := []string{r.Path, r.Manifest}
	for _, mount := range r.Mounts {
		paths = append(paths, mount.Source, mount.Target)
	}
	for _, snapshot := range r.Snapshots {
		paths = append(paths, snapshot.Path)
	}
	return paths
}

// Resolved contains an input path and its resolved path, which is "" if the input path was rejected.
type Resolved struct{ Given, Real string }

// SplitErrors splits an error into the errors that errors.Join combined.
func SplitErrors(err error) (list []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	for _, part := range joined.Unwrap() {
		list = append(list, SplitErrors(part)...)
	}
	return list
}
