// Package git reads the entries of git's index or of a commit.
//
// It uses plumbing commands, in a fixed number of processes. It never reads the work tree, applies no replace ref
// or graft, and runs no program that the repository's configuration names.
package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

// ErrNotFetched is wrapped by the error of a call that needs an object that is missing from a partial clone.
var ErrNotFetched = errors.New("required objects are missing from this partial clone; add --fetch to download them")

// Repo is the repository that contains Dir.
type Repo struct {
	Dir string
	// GitDir, if set, is the absolute path of the git directory, and replaces discovery from Dir. Its core.worktree,
	// which may no longer exist for a submodule, does not apply.
	GitDir string
	// Fetch lets git download the objects that are missing from a partial clone, through its configured transport.
	Fetch bool
	// MaxEntries raises the limit on index entries, changes and symlink targets above model.DefaultMaxRecords.
	// A call that exceeds it fails with a *model.LimitError.
	MaxEntries int64
	// Warnings collects what successful commands print on stderr. If it is nil, such output fails the call.
	Warnings *Warnings

	// skipsIndex avoids loading the index, for a command that does not need it.
	skipsIndex bool
	// detectsAmbiguousRefs makes git warn about a name that matches several refs.
	detectsAmbiguousRefs bool
	// ignoresInheritedRepository makes git discover the repository from Dir, regardless of GIT_DIR.
	ignoresInheritedRepository bool
}

func (r Repo) getEntryLimit() int64 { return max(r.MaxEntries, model.DefaultMaxRecords) }

// newCommand returns a git command that reads the repository's objects as they are stored.
// The caller passes its stderr to checkExit.
func (r Repo) newCommand(ctx context.Context, args ...string) *exec.Cmd {
	options := []string{
		"--no-pager", "--no-replace-objects",
		"-c", "core.useReplaceRefs=false", // Before git 2.42, this setting overrides --no-replace-objects.
		"-c", "core.fsmonitor=", // fsmonitor is the only configured program that git runs to read the index.
		"-c", "core.hooksPath=" + os.DevNull,
		"-c", fmt.Sprint("core.warnAmbiguousRefs=", r.detectsAmbiguousRefs),
	}
	command := r.newBaseCommand(ctx, append(options, args...)...)
	command.Env = slices.DeleteFunc(command.Env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, "GIT_") && strings.HasSuffix(name, "_PATHSPECS")
	})
	command.Env = append(command.Env, "GIT_OPTIONAL_LOCKS=0", "GIT_FLUSH=0",
		"GIT_ADVICE=0",    // Advice, such as on sparse index expansion, must not count as a warning.
		"GIT_GRAFT_FILE=") // An empty path disables grafts. /dev/null would print a deprecation notice.
	if r.skipsIndex {
		command.Env = append(command.Env, "GIT_INDEX_FILE=")
	}
	if !r.Fetch {
		// Versions without GIT_NO_LAZY_FETCH honour GIT_ALLOW_PROTOCOL, whose empty list allows no transport.
		command.Env = append(command.Env, "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=")
	}
	return command
}

// streamOutput runs git with args, and passes its stdout to parse. If parse fails, git is terminated.
func (r Repo) streamOutput(ctx context.Context, input io.Reader, parse func(*bufio.Reader) error, args ...string) error {
	return r.streamCommand(ctx, r.newCommand(ctx, args...), args[0], input, parse)
}

func (r Repo) streamCommand(ctx context.Context, command *exec.Cmd, subcommand string, input io.Reader,
	parse func(*bufio.Reader) error,
) error {
	var stderr stderrBuffer
	command.Stdin, command.Stderr = input, &stderr
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return fmt.Errorf("start git %s: %w", subcommand, err)
	}
	parseErr := parse(bufio.NewReaderSize(output, 64<<10))
	_ = output.Close() // If git has more output, SIGPIPE terminates it.
	_, exceedsLimit := errors.AsType[*model.LimitError](parseErr)
	if exceedsLimit {
		_ = command.Process.Kill() // git may not write again soon. An error means that git has exited.
	}
	waitErr := command.Wait()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case exceedsLimit, parseErr != nil && len(stderr.text) == 0:
		return parseErr
	case parseErr != nil && !errors.Is(parseErr, io.EOF) && !errors.Is(parseErr, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w (%w)", parseErr, r.newCommandError(subcommand, waitErr, &stderr))
	}
	if err := r.checkExit(subcommand, waitErr, &stderr); err != nil {
		return err
	}
	return parseErr
}

// readOutput returns the stdout of a command with small output, even if the command fails.
func (r Repo) readOutput(ctx context.Context, args ...string) (stdout string, err error) {
	err = r.streamOutput(ctx, nil, readAllInto(&stdout), args...)
	return stdout, err
}

func readAllInto(stdout *string) func(*bufio.Reader) error {
	return func(output *bufio.Reader) error {
		data, err := io.ReadAll(output)
		*stdout = string(data)
		return err
	}
}

// readFields runs git with args, and returns its stdout split at white space.
func (r Repo) readFields(ctx context.Context, args ...string) ([]string, error) {
	stdout, err := r.readOutput(ctx, args...)
	return strings.Fields(stdout), err
}

// isPartialClone reports whether the repository has a promisor remote.
func (r Repo) isPartialClone(ctx context.Context) bool {
	settings, _ := r.readOutput(ctx, "config", "--get-regexp", `^(remote\..*\.promisor|extensions\.partialclone)$`)
	return settings != ""
}
