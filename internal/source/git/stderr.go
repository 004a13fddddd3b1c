package git

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
)

const (
	maxStderrBytes = 1 << 20
	maxWarnings    = 100
)

// stderrBuffer fails a write after maxStderrBytes, which terminates a git process with unbounded stderr output.
type stderrBuffer struct{ text []byte }

func (b *stderrBuffer) Write(p []byte) (int, error) {
	if len(b.text) > maxStderrBytes {
		return 0, io.ErrShortBuffer
	}
	b.text = append(b.text, p...)
	return len(p), nil
}

// splitLines returns the distinct non-blank lines, in order.
func (b *stderrBuffer) splitLines() (lines []string) {
	seen := map[string]bool{"": true}
	for line := range strings.Lines(string(b.text)) {
		if line = strings.Join(strings.Fields(line), " "); !seen[line] {
			seen[line], lines = true, append(lines, line)
		}
	}
	return lines
}

// Warnings collects the distinct lines that successful git commands print on stderr. It is safe for concurrent use.
type Warnings struct {
	mutex sync.Mutex
	lines []string
}

func (w *Warnings) addLines(lines []string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, line := range lines {
		switch {
		case slices.Contains(w.lines, line):
		case len(w.lines) < maxWarnings:
			w.lines = append(w.lines, line)
		case len(w.lines) == maxWarnings:
			w.lines = append(w.lines, fmt.Sprintf("(warnings after the first %d are omitted)", maxWarnings))
		}
	}
}

// Lines returns the collected warnings.
func (w *Warnings) Lines() []string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.Clone(w.lines)
}

// commandError is the failure of one git command.
type commandError struct {
	subcommand string
	// waitErr is nil if git exited with status 0.
	waitErr     error
	stderrLines []string
}

func (e *commandError) Unwrap() error { return e.waitErr }

func (e *commandError) Error() string {
	const maxMessageBytes = 1000
	message := cmp.Or(strings.Join(e.stderrLines, " "), "no output on stderr")
	if len(message) > maxMessageBytes { // The last line usually contains the fatal error.
		message = message[:maxMessageBytes/2] + " ... " + message[len(message)-maxMessageBytes/2:]
	}
	if e.waitErr == nil {
		return fmt.Sprintf("git %s reported: %s", e.subcommand, message)
	}
	return fmt.Sprintf("git %s failed (%v): %s", e.subcommand, e.waitErr, message)
}

func (r Repo) newCommandError(subcommand string, waitErr error, stderr *stderrBuffer) error {
	err := &commandError{subcommand: subcommand, waitErr: waitErr, stderrLines: stderr.splitLines()}
	printed := string(stderr.text)
	if !r.Fetch && (strings.Contains(printed, "promisor remote") || strings.Contains(printed, "lazy fetching disabled")) {
		return fmt.Errorf("%w (%w)", ErrNotFetched, err)
	}
	return err
}

// checkExit returns the error of a command that has exited with waitErr, or else records its stderr in r.Warnings.
// An "error:" line fails the command even with exit status 0, because git then omits what it could not read.
func (r Repo) checkExit(subcommand string, waitErr error, stderr *stderrBuffer) error {
	lines := stderr.splitLines()
	isError := func(line string) bool { return strings.HasPrefix(line, "error: ") }
	if waitErr != nil || slices.ContainsFunc(lines, isError) || len(lines) > 0 && r.Warnings == nil {
		return r.newCommandError(subcommand, waitErr, stderr)
	}
	if len(lines) > 0 {
		r.Warnings.addLines(lines)
	}
	return nil
}

// isNegativeResult reports whether err is exit status 1 without a message, which is how git's queries report "not found".
func isNegativeResult(err error) bool {
	failure, isFailure := errors.AsType[*commandError](err)
	exit, isExit := errors.AsType[*exec.ExitError](err)
	isError := func(line string) bool { return !strings.HasPrefix(line, "warning: ") }
	return isFailure && isExit && exit.ExitCode() == 1 && !slices.ContainsFunc(failure.stderrLines, isError)
}
