//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// runInTerminal runs a shell command with a pseudo-terminal for its output.
func (p fixture) runInTerminal(command string) string {
	p.Helper()
	requirePrograms(p.T, "script")
	return p.runShell(`unset NO_COLOR; TERM=xterm SHELL=/bin/sh script -qc "$1" /dev/null < /dev/null`, command)
}

func TestColor(t *testing.T) {
	t.Parallel()
	p := newFixture(t)
	p.createTree("t", "link->.")
	require.Contains(t, p.runInTerminal("snapfreeze audit t"), "\x1b[1;31merror:")
	require.NotContains(t, p.runInTerminal("NO_COLOR=1 snapfreeze audit t"), "\x1b")
	require.NotContains(t, p.runInTerminal("snapfreeze audit t | cat"), "\x1b")
	require.Contains(t, p.runInTerminal("snapfreeze pack t"), "standard output is a terminal")
}

func TestProgress(t *testing.T) {
	t.Parallel()
	p := newFixture(t)
	p.runShell("mkdir t; head -c 30M /dev/zero > t/f; snapfreeze freeze t")
	// The reader blocks the writer, so the progress bar appears regardless of the machine's speed.
	const slowReader = " | (head -c 3M; sleep 1.4; head -c 3M; sleep 0.6; cat) > /dev/null"
	require.Regexp(t, `\d+% .*/30 MiB, .*B/s\) \[\d+s:\w+\]`, p.runInTerminal("snapfreeze pack t"+slowReader))
	require.Empty(t, p.runInTerminal("snapfreeze pack t --quiet"+slowReader+" & snapfreeze pack t 2>log"+slowReader+"; wait; cat log"))
}

func TestCompletionNeverRunsACommand(t *testing.T) {
	t.Parallel()
	for shell, script := range map[string]string{
		"bash": `. ./script; try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _snapfreeze; echo "${COMPREPLY[@]}"; }
			try snapfreeze fr; try snapfreeze freeze t --; try snapfreeze hook ""; try snapfreeze freeze '$(snapfreeze freeze t)'`,
		"zsh": `compdef() { :; }; compadd() { print -r -- "$@"; }; _files() { :; }; . ./script
			try() { words=("$@"); CURRENT=$#; PREFIX=$words[-1]; _snapfreeze; }; try snapfreeze fr; try snapfreeze freeze t --; try snapfreeze hook ""`,
		"fish": `source script; complete -C 'snapfreeze fr'; complete -C 'snapfreeze freeze t --'; complete -C 'snapfreeze hook '`,
	} {
		t.Run(shell, func(t *testing.T) {
			requirePrograms(t, shell)
			p := newFixture(t)
			p.createTree("t", "a=1")
			before := p.describeTree("t")
			p.runShell("snapfreeze completion " + shell + " > script")
			require.Subset(t, strings.Fields(p.expectExit(0, shell, "-c", script).getOutput()), []string{"freeze", "--dry-run", "uninstall"})
			require.Equal(t, before, p.describeTree("t"))
		})
	}
}
