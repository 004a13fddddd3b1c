package report

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/audit"
)

type sarifText struct {
	Text string `json:"text"`
}

type sarifRule struct {
	ID    audit.Rule `json:"id"`
	Short sarifText  `json:"shortDescription"`
	Full  sarifText  `json:"fullDescription"`
	Help  sarifText  `json:"help"`
}

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name    string      `json:"name"`
			Version string      `json:"version"`
			Rules   []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Invocations [1]struct {
		Successful    bool                `json:"executionSuccessful"`
		Notifications []sarifNotification `json:"toolExecutionNotifications,omitempty"`
	} `json:"invocations"`
}

type sarifNotification struct {
	Level   string    `json:"level"`
	Message sarifText `json:"message"`
}

type sarifRegion struct {
	StartLine   int `json:"startLine"`
	StartColumn int `json:"startColumn"`
	EndLine     int `json:"endLine"`
	EndColumn   int `json:"endColumn"`
}

type sarifResult struct {
	RuleID    audit.Rule `json:"ruleId"`
	Level     string     `json:"level"`
	Message   sarifText  `json:"message"`
	Locations [1]struct {
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region sarifRegion `json:"region"`
		} `json:"physicalLocation"`
	} `json:"locations"`
	Fingerprints struct {
		// This is the only fingerprint key that GitHub's code scanning reads.
		Primary string `json:"primaryLocationLineHash"`
	} `json:"partialFingerprints"`
}

// maxSARIFResults is the number of results in one run that GitHub's code scanning accepts.
const maxSARIFResults = 25_000

// truncateFindings keeps at most maxSARIFResults findings in their order, and drops warnings before errors.
func truncateFindings(findings audit.Findings) (kept audit.Findings) {
	errorQuota := min(countBySeverity(findings, audit.Error), maxSARIFResults)
	quotas := map[audit.Severity]int{audit.Error: errorQuota, audit.Warn: maxSARIFResults - errorQuota}
	for _, finding := range findings {
		if quotas[finding.Severity] > 0 {
			quotas[finding.Severity]--
			kept = append(kept, finding)
		}
	}
	return kept
}

// WriteSARIF writes a SARIF 2.1.0 log with one run. If it truncates the results, it reports that in the log and on stderr.
func WriteSARIF(w, stderr io.Writer, result *Result, version string) error {
	// In a SARIF message, brackets delimit a link, and braces delimit a placeholder.
	escaper := strings.NewReplacer("[", `\[`, "]", `\]`, "{", "{{", "}", "}}")
	all := result.listVisibleFindings()
	findings := truncateFindings(all)
	var run sarifRun
	driver := &run.Tool.Driver
	driver.Name, driver.Version, driver.Rules = "snapfreeze", version, describeRules(findings)
	run.Invocations[0].Successful = result.Err == nil
	if result.Err != nil {
		run.Invocations[0].Notifications = []sarifNotification{{
			"error",
			sarifText{escaper.Replace(formatError(result.Err))},
		}}
	}
	if len(findings) < len(all) {
		message := fmt.Sprintf("the SARIF log has only %d of %d findings, errors first, which is GitHub's limit; --json lists all",
			len(findings), len(all))
		invocation := &run.Invocations[0]
		invocation.Notifications = append(invocation.Notifications, sarifNotification{"warning", sarifText{message}})
		fmt.Fprintln(stderr, "warning:", message)
	}
	out := newJSONWriter(w)
	_, _ = out.WriteString(`{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":[`)
	openObject(out, run)
	var fingerprints fingerprinter
	writeList(out, "results", findings, func(finding audit.Finding) {
		item := sarifResult{
			RuleID: finding.Rule, Level: getLevelName(finding),
			Message: sarifText{escaper.Replace(formatFinding(finding))},
		}
		file, location := result.getFilePath(finding), &item.Locations[0].Physical
		// A finding applies to an entire entry, but code scanning shows only results that have a region.
		location.Artifact.URI, location.Region = formatRelativeURI(file), sarifRegion{1, 1, 1, 1}
		item.Fingerprints.Primary = fingerprints.computeFingerprint(finding.Rule, file)
		writeValue(out, item)
	})
	_, _ = out.WriteString("}]}\n")
	return out.Flush()
}

func describeRules(findings audit.Findings) []sarifRule {
	described := []sarifRule{}
	for _, finding := range findings {
		if slices.ContainsFunc(described, func(rule sarifRule) bool { return rule.ID == finding.Rule }) {
			continue
		}
		sentence := sarifText{finding.Rule.Description()}
		help := sarifText{sentence.Text + " Each result ends with its fix; docs/policy.md in snapfreeze's manual has the rules."}
		described = append(described, sarifRule{ID: finding.Rule, Short: sentence, Full: sentence, Help: help})
	}
	return described
}

// fingerprinter identifies findings by rule and path only, so an alert keeps its identity when its file changes.
type fingerprinter struct {
	last    string
	repeats int
}

// computeFingerprint returns a finding's fingerprint. It must be called in sorted order, since it numbers the findings
// that share a rule and a path.
func (f *fingerprinter) computeFingerprint(rule audit.Rule, path string) string {
	if key := string(rule) + ":" + path; key != f.last {
		f.last, f.repeats = key, 0
	}
	f.repeats++
	sum := sha256.Sum256([]byte(f.last))
	return fmt.Sprintf("%x:%d", sum[:16], f.repeats)
}

// formatRelativeURI escapes a path so that it cannot be parsed as a scheme, a host or a parent directory.
func formatRelativeURI(path string) string {
	if strings.HasPrefix(path, "/") || slices.Contains(strings.Split(path, "/"), "..") {
		return strings.ReplaceAll(url.QueryEscape(path), "+", "%20")
	}
	return strings.ReplaceAll((&url.URL{Path: path}).EscapedPath(), ":", "%3A")
}
