package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/display"
)

func (r *Result) getFilePath(finding audit.Finding) string {
	switch {
	case r.Base == "":
		return finding.Path
	case finding.Path == ".":
		return r.Base
	}
	return r.Base + "/" + finding.Path
}

func getLevelName(finding audit.Finding) string {
	if finding.Severity == audit.Error {
		return "error"
	}
	return "warning"
}

func formatFinding(finding audit.Finding) string {
	return display.Sanitize(display.QuoteName(finding.Path) + ": " + finding.Message + ". Fix: " + finding.Hint)
}

// WriteGitHub writes one workflow command for each finding.
func WriteGitHub(w io.Writer, result *Result) error {
	out := bufio.NewWriter(w)
	message, property := strings.NewReplacer("%", "%25"), strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
	for _, finding := range result.listVisibleFindings() {
		fmt.Fprintf(out, "::%s file=%s,title=%s::%s\n", getLevelName(finding),
			property.Replace(display.Sanitize(result.getFilePath(finding))), finding.Rule, message.Replace(formatFinding(finding)))
	}
	if result.Err != nil {
		fmt.Fprintf(out, "::error title=snapfreeze could not complete::%s\n", message.Replace(formatError(result.Err)))
	}
	return out.Flush()
}
