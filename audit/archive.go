package audit

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/source/archive"
	"github.com/snapfreeze/snapfreeze/policy"
)

// maxNestedFindingBytes limits the total text size of the findings of all nested archives.
const maxNestedFindingBytes = 64 << 20

// Archive audits a zip, or a tar that is plain or compressed with gzip, bzip2, xz or zstd, by default under the Repo
// preset and with git-directory as an error. It extracts nothing. A nested archive is audited as its own root, to a
// depth of four and under the same total limits; its findings have the path OUTER/INNER.
// Archive never uses input after it returns: if ctx is canceled, it waits for a read that no deadline can interrupt.
func Archive(ctx context.Context, input io.Reader, options Options) (Report, error) {
	options.Policy = Policy{Rules: map[policy.Rule]policy.Severity{policy.GitDirectory: policy.Error}}.With(options.Policy)
	return runAudit(options, rules.ForRecords, func(a *auditor) error {
		nested := &nestedAuditor{
			ctx: ctx, policy: options.Policy, outerChecker: a.checker, findings: a.findings,
			checkers: map[int]*rules.Checker{},
		}
		from := &archive.Source{Input: input, Audit: &archive.AuditOptions{Visit: nested.checkArchive}}
		if limit := options.Policy.MaxTotalSize; limit != nil {
			from.Audit.MinWorkBytes = int64(*limit)
		}
		_, err := a.checkSource(ctx, from)
		addArchiveWarnings(a.findings, from.Warnings)
		if nested.archiveCount > 0 {
			nested.checkTotals(from.Audit.Totals)
		}
		return err
	})
}

func addArchiveWarnings(findings *rules.Findings, warnings []archive.Warning) {
	for _, warning := range warnings {
		findings.Add(policy.InputSuspicious, policy.Warn, warning.Path, warning.Message, warning.Hint)
	}
}

// nestedAuditor checks the archives that are nested in an audited archive.
type nestedAuditor struct {
	ctx          context.Context
	policy       Policy
	outerChecker *rules.Checker
	findings     *rules.Findings
	// checkers caches the results of getChecker by componentCount.
	checkers                   map[int]*rules.Checker
	archiveCount, findingBytes int
}

// getChecker returns a checker that treats each directory with componentCount path components as a root.
func (n *nestedAuditor) getChecker(componentCount int) (_ *rules.Checker, err error) {
	if n.checkers[componentCount] == nil {
		root := Subtree{Path: "." + strings.Repeat("/*", componentCount), Policy: Policy{SymlinksUnder: n.policy.SymlinksUnder}}
		n.checkers[componentCount], err = rules.Compile(n.policy.With(Policy{Trees: []Subtree{root}}), rules.ForRecords)
	}
	return n.checkers[componentCount], err
}

// checkArchive checks nested as a subtree at its full path, so that waivers and subtrees match OUTER/INNER.
func (n *nestedAuditor) checkArchive(nested archive.Nested) error {
	checker, err := n.getChecker(strings.Count(nested.Path, "/") + 1)
	if err != nil {
		return err
	}
	listed := *nested.Tree
	listed.Root = (&model.Entry{Kind: model.Dir}).WithEntry(nested.Path, nested.Tree.Root)
	listed.Unsafe = slices.Clone(listed.Unsafe)
	for index := range listed.Unsafe {
		listed.Unsafe[index].Name = nested.Path + "/" + listed.Unsafe[index].Name
	}
	found, err := checker.Check(n.ctx, &listed)
	addArchiveWarnings(&found, nested.Warnings)
	if nested.Err != nil {
		found.Add(policy.NestedArchive, n.outerChecker.GetLevel(policy.NestedArchive, nested.Path), nested.Path,
			nested.Err.Error(), "extract it and audit it separately, or accept it with --allow "+
				text.QuoteShell(string(policy.NestedArchive)+":"+relpath.EscapeGlob(nested.Path)))
	}
	n.archiveCount++
	*n.findings = append(*n.findings, found...)
	for _, finding := range found {
		n.findingBytes += len(finding.Path) + len(finding.Message) + len(finding.Hint)
	}
	if err == nil && n.findingBytes > maxNestedFindingBytes {
		return &model.LimitError{Excess: text.FormatSize(maxNestedFindingBytes) + " of findings in nested archives"}
	}
	return err
}

// checkTotals reports the limits that the archives exceed together. Once such a limit is exceeded, nested archives
// are not opened.
func (n *nestedAuditor) checkTotals(totals archive.Totals) {
	const prefix = "together with its nested archives, contains "
	limits := n.outerChecker.ScanLimits()
	if totals.Files > limits.MaxFiles {
		n.findings.Add(policy.TooManyFiles, policy.Error, "",
			prefix+"over "+text.FormatCount(limits.MaxFiles, "file", "files"), "remove files, or raise --max-files")
	}
	if totals.Bytes > limits.MaxTotalSize {
		n.findings.Add(policy.TreeTooLarge, policy.Error, "",
			prefix+"over "+text.FormatSize(limits.MaxTotalSize), "exclude what is not needed, or raise --max-total-size")
	}
	if totals.IsOverLimit && n.findings.Err() == nil {
		n.findings.Add(policy.Unchecked, policy.Error, "",
			"a nested archive declares sizes over a limit, so later members were not checked",
			"exclude that archive, or raise --max-total-size")
	}
}
