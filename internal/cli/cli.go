// Package cli converts arguments to one library call, and its result to output and an exit code.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime/debug"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/internal/cli/report"
)

// The exit codes.
const (
	exitOK          = 0
	exitViolation   = 1
	exitUsage       = 2
	exitIncomplete  = 3
	exitInterrupted = 130
)

// outputTimeout bounds the time that a blocked write of the result may take after an interrupt.
const outputTimeout = 2 * time.Second

// Process contains the arguments and the standard streams of an invocation.
type Process struct {
	// Args excludes the program's name.
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Version        string
}

// style is the output format.
type style string

const (
	styleText   style = "text"
	styleJSON   style = "json"
	styleSARIF  style = "sarif"
	styleGitHub style = "github"
)

// invocation contains the arguments, streams and result of one command execution.
type invocation struct {
	Process
	ctx    context.Context
	flags  *cli.Context
	args   []string
	style  style
	text   report.Text
	result report.Result
	// pathErr is set by formatPath.
	pathErr error
}

// Run runs one command and returns the exit code.
func Run(ctx context.Context, process Process) int {
	if info, ok := debug.ReadBuildInfo(); ok && process.Version == "" {
		process.Version = info.Main.Version
	}
	c := &invocation{
		Process: process, ctx: ctx, style: styleText,
		text: report.Text{Stdout: process.Stdout, Stderr: process.Stderr},
	}
	code := c.resolveExitCode(c.dispatchCommand())
	written := make(chan error, 1)
	go func() { written <- c.writeResult() }()
	var err error
	select {
	case err = <-written:
	case <-ctx.Done():
		select {
		case err = <-written:
		case <-time.After(outputTimeout):
			return exitInterrupted
		}
	}
	if err != nil {
		if code == exitOK {
			err = fmt.Errorf("the command succeeded, but writing its result failed: %w", err)
		}
		c.text.WriteError(err)
		return max(code, exitIncomplete)
	}
	return code
}

func (c *invocation) dispatchCommand() error {
	app := newApp(c)
	normalized, err := normalizeArgs(app, c.Args)
	if normalized.json {
		c.style = styleJSON
	}
	if err != nil {
		return err
	}
	// Help is written through the result too, so that a write error is reported.
	help := &lineCollector{}
	app.Writer, app.ErrWriter = help, c.Stderr
	err = app.Run(append([]string{app.Name}, normalized.args...))
	if help.Len() > 0 {
		c.style, c.result.Lines = styleText, help.splitLines()
	}
	return err
}

// resolveExitCode maps err to an exit code, and records it in the result.
func (c *invocation) resolveExitCode(err error) int {
	switch {
	case err == nil:
		c.result.OK = true
		return exitOK
	case errors.Is(err, context.Canceled) && c.ctx.Err() != nil:
		c.result.Err = errors.New("interrupted")
		return exitInterrupted
	case isRefusal(err):
		return exitViolation
	}
	c.result.Err, c.result.RefusalSummary = err, ""
	if errors.Is(err, fs.ErrInvalid) {
		return exitUsage
	}
	return exitIncomplete
}

func (c *invocation) writeResult() error {
	var err error
	switch c.style {
	case styleJSON:
		err = report.WriteJSON(c.Stdout, &c.result)
	case styleSARIF:
		err = report.WriteSARIF(c.Stdout, c.Stderr, &c.result, c.Version)
	case styleGitHub:
		err = report.WriteGitHub(c.Stdout, &c.result)
	default:
		return c.text.Write(&c.result)
	}
	c.text.WriteError(c.result.Err)
	return err
}

// runCommand is the action of every command.
func (c *invocation) runCommand(flags *cli.Context, command *command) error {
	c.flags, c.args = flags, flags.Args().Slice()
	c.text.Quiet, c.text.All = flags.Bool("quiet"), flags.Bool("all")
	if len(c.args) < command.minArgs || len(c.args) > max(command.maxArgs, command.minArgs) {
		return usageErrorf("wrong number of arguments: got %d; usage: %s", len(c.args), flags.Command.UsageText)
	}
	if flags.IsSet("jobs") && c.getJobs() < 1 {
		return usageErrorf("--jobs must be at least 1, got %d", c.getJobs())
	}
	if !c.text.Quiet && report.IsTerminal(c.Stderr) && !c.isStreamingToTerminal() {
		var stop func()
		c.ctx, stop = report.ShowProgress(c.ctx, c.Stderr)
		defer stop()
	}
	if err := command.run(c); err != nil {
		return err
	}
	if err := c.checkResultPaths(); err != nil {
		return fmt.Errorf("%s succeeded, but %w", command.name, err)
	}
	return nil
}

func (c *invocation) getJobs() int { return c.flags.Int("jobs") }

// getArg returns the operand at index, or fallback if it is absent.
func (c *invocation) getArg(index int, fallback string) string {
	if index < len(c.args) {
		return c.args[index]
	}
	return fallback
}

func (c *invocation) addNote(format string, args ...any) {
	c.result.Notes = append(c.result.Notes, fmt.Sprintf(format, args...))
}

// checkRequiredFlag returns a usage error if flag is given without required.
func (c *invocation) checkRequiredFlag(flag, required string) error {
	if c.isEnabled(flag) && !c.isEnabled(required) {
		return usageErrorf("--%s requires --%s", flag, required)
	}
	return nil
}

func (c *invocation) isEnabled(flag string) bool {
	return c.flags.IsSet(flag) && c.flags.Value(flag) != false
}

// checkExclusiveFlags returns a usage error if two of the mutually exclusive flags are given.
func (c *invocation) checkExclusiveFlags(names ...string) error {
	first := ""
	for _, name := range names {
		if !c.isEnabled(name) {
			continue
		}
		if first != "" {
			return usageErrorf("--%s and --%s cannot be used together", first, name)
		}
		first = name
	}
	return nil
}
