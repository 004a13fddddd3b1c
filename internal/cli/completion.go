package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/display"
)

// The scripts contain static lists and never execute the program, so completion cannot run a command.

func newCompletionCommand() *command {
	return &command{
		name: "completion", args: "bash|zsh|fish", minArgs: 1, run: runCompletion, isPlainText: true,
		summary: "print a shell's completion script",
		example: "source <(snapfreeze completion bash)",
	}
}

func runCompletion(c *invocation) error {
	app := newApp(c)
	switch shell := c.args[0]; shell {
	case "bash":
		c.result.Lines = formatBashCompletion(app.Commands)
	case "zsh":
		c.result.Lines = formatZshCompletion(app.Commands)
	case "fish":
		script, err := app.ToFishCompletion()
		c.result.Lines = []string{strings.TrimSpace(script)}
		return err
	default:
		return newUnknownError("shell", shell, []string{"bash", "zsh", "fish"})
	}
	return nil
}

// listCompletions returns a command's flags, and the fixed operands that it takes instead of file names.
func listCompletions(command *cli.Command) (flags []cli.DocGenerationFlag, choices string) {
	seen := map[string]bool{}
	for _, owner := range append([]*cli.Command{command}, command.Subcommands...) {
		for _, flag := range owner.Flags {
			if name := flag.Names()[0]; !seen[name] {
				seen[name] = true
				flags = append(flags, flag.(cli.DocGenerationFlag))
			}
		}
	}
	if fields := strings.Fields(command.UsageText); strings.Contains(fields[len(fields)-1], "|") {
		choices = strings.ReplaceAll(fields[len(fields)-1], "|", " ")
	}
	return flags, choices
}

// formatShellCases returns the arms of a case statement that sets flags and choices for each command.
func formatShellCases(commands []*cli.Command) (lines []string) {
	for _, command := range commands {
		flags, choices := listCompletions(command)
		names := "--help"
		for _, flag := range flags {
			names += " --" + flag.Names()[0]
		}
		lines = append(lines, fmt.Sprintf("    %s) flags=%s choices=%s ;;", command.Name, display.QuoteShell(names),
			display.QuoteShell(choices)))
	}
	return lines
}

func formatBashCompletion(commands []*cli.Command) []string {
	lines := []string{
		"_snapfreeze() {",
		"  local current=${COMP_WORDS[COMP_CWORD]} flags='--help --version' choices=" +
			display.QuoteShell(strings.Join(listCommandNames(commands), " ")),
		"  ((COMP_CWORD > 1)) && case ${COMP_WORDS[1]} in",
	}
	return append(append(lines, formatShellCases(commands)...),
		"  esac",
		"  [[ $current == -* ]] && choices=$flags",
		"  COMPREPLY=()",
		"  local choice",
		`  for choice in $choices; do [[ $choice == "$current"* ]] && COMPREPLY+=("$choice"); done`,
		"  return 0",
		"}",
		"complete -o default -F _snapfreeze snapfreeze")
}

func formatZshCompletion(commands []*cli.Command) []string {
	lines := []string{
		"#compdef snapfreeze",
		"_snapfreeze() {",
		"  local flags='--help --version' choices=" + display.QuoteShell(strings.Join(listCommandNames(commands), " ")),
		"  ((CURRENT > 2)) && case $words[2] in",
	}
	return append(append(lines, formatShellCases(commands)...),
		"  esac",
		"  [[ $PREFIX == -* ]] && choices=$flags",
		"  if [[ -n $choices ]]; then compadd -- ${=choices}; else _files; fi",
		"}",
		`if [[ $funcstack[1] == _snapfreeze ]]; then _snapfreeze "$@"; else compdef _snapfreeze snapfreeze; fi`)
}
