package hook

import (
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// hookType describes a git hook and the audit that the hook runs.
type hookType struct{ name, flag, flagValue string }

var (
	preCommit      = hookType{name: "pre-commit", flag: "--staged"}
	preMergeCommit = hookType{name: "pre-merge-commit", flag: "--staged"}
	prePush        = hookType{name: "pre-push", flag: "--push", flagValue: `="$1" >&2`}
)

const scriptPrefix = "#!/bin/sh\n# Written by \"snapfreeze hook install\"; \"snapfreeze hook uninstall\" removes it.\nprogram="

func (t hookType) formatScriptSuffix() string {
	return "\n[ -x \"$program\" ] || program=snapfreeze\nexec \"$program\" audit " + t.flag + t.flagValue + "\n"
}

// formatScript returns the hook's script, which calls program by path, because editors often run git with a different PATH.
func (t hookType) formatScript(program string) string {
	return scriptPrefix + text.Quote(program) + t.formatScriptSuffix()
}

// isGenerated reports whether script is a result of formatScript, with no edit other than CRLF line endings.
func (t hookType) isGenerated(script string) bool {
	rest, hasPrefix := strings.CutPrefix(strings.ReplaceAll(script, "\r\n", "\n"), scriptPrefix)
	quoted, hasSuffix := strings.CutSuffix(rest, t.formatScriptSuffix())
	program := strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(quoted, "'"), "'"), `'\''`, "'")
	return hasPrefix && hasSuffix && text.Quote(program) == quoted
}

// formatCallLine returns the line that runs the audit from a third-party shell script.
func (t hookType) formatCallLine() string {
	return "snapfreeze audit " + t.flag + t.flagValue + " || exit"
}

// isCalledBy reports whether a third-party script has the line of formatCallLine, with any further flags.
func (t hookType) isCalledBy(script string) bool {
	for line := range strings.Lines(script) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "snapfreeze audit "+t.flag) && strings.HasSuffix(line, "|| exit") {
			return true
		}
	}
	return false
}

func (t hookType) formatInstallHint() string {
	hint := "if it is a shell script, add the line '" + t.formatCallLine() + "' below its #! line, and install again; " +
		"if pre-commit or prek wrote it, add snapfreeze to .pre-commit-config.yaml instead"
	if t == prePush {
		hint += "; that line consumes standard input, so pass a copy of that input to the script's other commands"
	}
	return hint
}
