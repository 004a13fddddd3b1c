package cli

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

const unlimitedArgs = math.MaxInt

// command is the definition that parsing, help, completion and the man page share.
type command struct {
	name, args, summary string
	details, example    string
	// A maxArgs of 0 defaults to minArgs.
	minArgs, maxArgs int
	flags            []cli.Flag
	subcommands      []*command
	run              func(*invocation) error
	// isPlainText marks a command that prints fixed text, and so takes none of the common flags.
	isPlainText bool
}

func listCommands() []*command {
	return []*command{
		newAuditCommand(), newFreezeCommand(), newThawCommand(), newRemoveCommand(), newDigestCommand(), newVerifyCommand(),
		newDiffCommand(),
		newLockCommand(), newCaptureCommand(), newStageCommand(), newUnstageCommand(), newPackCommand(), newPrepareCommand(), newResolveCommand(),
		newCollectCommand(), newStoreCommand(), newHookCommand(), newCompletionCommand(), newManCommand(),
	}
}

// newApp returns the application, without the urfave/cli defaults that would split flag values or call os.Exit.
func newApp(c *invocation) *cli.App {
	app := &cli.App{
		Name: "snapfreeze", HelpName: "snapfreeze", Version: c.Version,
		Usage:     "freeze a directory tree, prove that nothing in it reaches outside, and give it a digest",
		UsageText: "snapfreeze COMMAND [ARGUMENTS] [FLAGS]",
		Description: "Exit status: 0 success, 1 violations or differences, 2 usage error or invalid policy, " +
			"3 could not complete, 130 interrupted.\n" +
			"Standard output contains only the result. Flags work before or after arguments; -- ends them.\n" +
			"The manual starts at README.md, which the .deb installs in /usr/share/doc/snapfreeze.",
		DisableSliceFlagSeparator: true,
		OnUsageError:              wrapUsageError,
		ExitErrHandler:            func(*cli.Context, error) {},
	}
	for _, command := range listCommands() {
		app.Commands = append(app.Commands, command.buildCommand(c, app.Name))
	}
	return app
}

func wrapUsageError(_ *cli.Context, err error, _ bool) error { return usageErrorf("%v", err) }

func (command *command) buildCommand(c *invocation, parent string) *cli.Command {
	path := parent + " " + command.name
	built := &cli.Command{
		Name: command.name, Usage: command.summary, UsageText: strings.TrimSpace(path + " " + command.args),
		Description:     strings.TrimSpace(command.details + "\n\nExample:\n  " + command.example),
		HideHelpCommand: true, OnUsageError: wrapUsageError,
	}
	for _, sub := range command.subcommands {
		built.Subcommands = append(built.Subcommands, sub.buildCommand(c, path))
	}
	if command.run != nil {
		if !command.isPlainText {
			built.Flags = slices.Concat(command.flags, newCommonFlags())
		}
		built.Action = func(flags *cli.Context) error { return c.runCommand(flags, command) }
	}
	return built
}

type lineCollector struct{ bytes.Buffer }

func (l *lineCollector) splitLines() []string {
	return strings.Split(strings.TrimRight(l.String(), "\n"), "\n")
}
