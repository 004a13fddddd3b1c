package report

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/display"
	"github.com/snapfreeze/snapfreeze/tree"
)

// maxShownPerRule is the number of findings of one rule that are printed. The rest are only counted.
const maxShownPerRule = 10

// ANSI colors.
const (
	red    = "1;31"
	yellow = "1;33"
	dim    = "2"
)

// Text writes human-readable results.
type Text struct {
	Stdout, Stderr io.Writer
	// Quiet prints only results and errors. All disables truncation of long lists.
	Quiet, All bool
}

// IsTerminal reports whether w is a terminal that supports escape sequences.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// printer writes one output stream. Each line starts with fixed text, so that a file name cannot start a CI command.
type printer struct {
	*bufio.Writer
	colored, all bool
}

func (t Text) newPrinter(w io.Writer) printer {
	return printer{bufio.NewWriter(w), os.Getenv("NO_COLOR") == "" && IsTerminal(w), t.All}
}

func (p printer) colorizeText(color, text string) string {
	if !p.colored {
		return text
	}
	return "\x1b[" + color + "m" + text + "\x1b[0m"
}

// Write prints a result as text. It returns an error if writing to stdout fails.
func (t Text) Write(result *Result) error {
	out, stderr := t.newPrinter(t.Stdout), t.newPrinter(t.Stderr)
	switch {
	case result.FindingsAreResult:
		out.printFindings(result.listVisibleFindings())
	case t.Quiet:
		stderr.printFindings(slices.DeleteFunc(slices.Clone(result.Findings), func(f audit.Finding) bool {
			return f.Severity != audit.Error
		}))
	default:
		stderr.printFindings(result.listVisibleFindings())
	}
	_ = stderr.Flush()
	if result.ChangesAreResult {
		out.printChanges(result.Changes, len(result.Changes))
	} else if !result.OK {
		stderr.printChanges(result.Changes, stderr.limitCount(len(result.Changes)))
	}
	for _, line := range result.Lines {
		fmt.Fprintln(out, line)
	}
	err := out.Flush()
	if !t.Quiet && err == nil {
		for _, note := range result.Notes {
			fmt.Fprintln(stderr, display.Sanitize(note))
		}
		// An audit's summary, and a refusal's summary, already include the count.
		if allowed := result.countAllowedFindings(); allowed > 0 && result.OK && !result.FindingsAreResult {
			fmt.Fprintln(stderr, display.FormatCount(allowed, "finding", "findings"), "allowed")
		}
	}
	if result.RefusalSummary != "" {
		fmt.Fprintln(stderr, "snapfreeze:", display.Sanitize(result.RefusalSummary))
	}
	_ = stderr.Flush()
	t.WriteError(result.Err)
	return err
}

// WriteError prints each failure in err, which may be nil, on a separate line.
func (t Text) WriteError(err error) {
	if err == nil {
		return
	}
	stderr, failures := t.newPrinter(t.Stderr), SplitErrors(err)
	shown := stderr.limitCount(len(failures))
	for _, failure := range failures[:shown] {
		fmt.Fprintln(stderr, stderr.colorizeText(red, "snapfreeze:"), display.Sanitize(failure.Error()))
	}
	stderr.printOmittedCount(len(failures)-shown, "errors")
	_ = stderr.Flush()
}

func (p printer) limitCount(count int) int {
	if p.all {
		return count
	}
	return min(count, 2*maxShownPerRule)
}

func (p printer) printOmittedCount(count int, what string) {
	if count > 0 {
		fmt.Fprintf(p, "... and %d more %s; --all or --json shows them\n", count, what)
	}
}

func (p printer) printFindings(findings audit.Findings) {
	counts := map[audit.Rule]int{}
	for _, finding := range findings {
		counts[finding.Rule]++
		if counts[finding.Rule] > maxShownPerRule && !p.all {
			continue
		}
		level := p.colorizeText(red, "error:")
		if finding.Severity != audit.Error {
			level = p.colorizeText(yellow, "warning:")
		}
		fmt.Fprintf(p, "%s %s: %s %s\n  %s %s\n", level, display.QuoteName(finding.Path), display.Sanitize(finding.Message),
			p.colorizeText(dim, "["+string(finding.Rule)+"]"), p.colorizeText(dim, "fix:"), display.Sanitize(finding.Hint))
	}
	for _, rule := range slices.Sorted(maps.Keys(counts)) {
		if !p.all {
			p.printOmittedCount(counts[rule]-maxShownPerRule, string(rule)+" findings")
		}
	}
}

func (p printer) printChanges(changes digest.Changes, shown int) {
	for _, change := range changes[:shown] {
		fmt.Fprintln(p, p.colorizeText(yellow, string(change.Kind)), display.QuoteName(change.Path))
	}
	p.printOmittedCount(len(changes)-shown, "changes")
}

// FormatContents formats a tree's counts and size.
func FormatContents(summary tree.Summary) string {
	return fmt.Sprintf("%s (%s, %s, %s), %s", display.FormatCount(summary.Entries, "entry", "entries"),
		display.FormatCount(summary.Files, "file", "files"),
		display.FormatCount(summary.Dirs, "directory", "directories"), display.FormatCount(summary.Links, "link", "links"),
		display.FormatSize(summary.Bytes))
}

// FormatLargest lists a tree's largest files.
func FormatLargest(summary tree.Summary) string {
	var files []string
	for _, file := range summary.Largest {
		files = append(files, display.QuoteName(file.Path)+" ("+display.FormatSize(file.Size)+")")
	}
	return "largest: " + strings.Join(files, ", ")
}

// FormatCounts counts findings by severity.
func FormatCounts(findings audit.Findings) string {
	counts := display.FormatCount(countBySeverity(findings, audit.Error), "error", "errors") + ", " +
		display.FormatCount(countBySeverity(findings, audit.Warn), "warning", "warnings")
	if allowed := countBySeverity(findings, audit.Allowed); allowed > 0 {
		counts += fmt.Sprintf(", %d allowed", allowed)
	}
	return counts
}
