package cli

import (
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

// normalizedArgs is a command line in the order that urfave/cli requires: the command, its flags, "--", its operands.
// That library treats a flag after an operand as an operand, so "freeze DIR --dry-run" would freeze DIR.
type normalizedArgs struct {
	args []string
	// json is set even for an invalid command line, since the error must then be JSON too.
	json bool
}

// flagsAllowingEmpty lists the flags that accept an empty value.
// For any other flag, such as --digest, an empty value is probably an unset shell variable.
var flagsAllowingEmpty = []string{"symlinks-under", "extensions"}

type argParser struct {
	normalizedArgs
	// command is the last command parsed, and subcommands contains the commands that may follow it.
	command     *cli.Command
	subcommands []*cli.Command

	commandPath, flags, operands []string
	// flagValues contains the value of each flag that is not a list.
	flagValues    map[string]string
	help, version bool
	err           error
}

func normalizeArgs(app *cli.App, args []string) (normalizedArgs, error) {
	p := &argParser{subcommands: app.Commands, flagValues: map[string]string{}}
	rest := p.parseCommand(args)
	for len(rest) > 0 {
		switch arg := rest[0]; {
		case arg == "--":
			p.operands, rest = append(p.operands, rest[1:]...), nil
		case isFlag(arg):
			rest = p.parseFlag(rest)
		default:
			p.operands, rest = append(p.operands, arg), rest[1:]
		}
	}
	switch {
	case p.err != nil:
	case p.help:
		p.args = slices.Concat(p.commandPath, []string{"--help"})
	case p.version && p.command != nil:
		p.setError(usageErrorf("version takes no command, got %q", p.command.Name))
	case p.version:
		p.args = []string{"--version"}
	case len(p.subcommands) > 0:
		p.setError(usageErrorf("missing command; expected one of: %s; --help describes each",
			strings.Join(listCommandNames(p.subcommands), ", ")))
	default:
		p.args = slices.Concat(p.commandPath, p.flags, []string{"--"}, p.operands)
	}
	return p.normalizedArgs, p.err
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// setError records an error, unless an earlier error is recorded. Parsing continues, to find a later --json.
func (p *argParser) setError(err error) {
	if p.err == nil {
		p.err = err
	}
}

func listCommandNames(commands []*cli.Command) (names []string) {
	for _, command := range commands {
		names = append(names, command.Name)
	}
	return names
}

// parseCommand consumes the arguments that name the command, and returns the remaining arguments.
func (p *argParser) parseCommand(args []string) (rest []string) {
	for len(args) > 0 && len(p.subcommands) > 0 && args[0] != "--" {
		arg := args[0]
		switch index := slices.Index(listCommandNames(p.subcommands), arg); {
		case arg == "--jobs" || arg == "-j":
			rest, args = append(rest, args[:min(2, len(args))]...), args[min(2, len(args))-1:]
		case isFlag(arg):
			rest = append(rest, arg)
		case index >= 0:
			p.command, p.commandPath = p.subcommands[index], append(p.commandPath, arg)
			p.subcommands = p.command.Subcommands
		case (arg == "help" || arg == "h") && !p.help:
			p.help = true
		case arg == "version" && p.command == nil:
			p.version = true
		default:
			p.setError(newUnknownError("command", arg, listCommandNames(p.subcommands)))
		}
		args = args[1:]
	}
	return append(rest, args...)
}

// parseFlag consumes the flag at the start of args, with its value if it has one, and returns the rest.
func (p *argParser) parseFlag(args []string) []string {
	name, value, hasValue := strings.Cut(strings.TrimPrefix(args[0][1:], "-"), "=")
	if digits := strings.TrimPrefix(args[0], "-j"); digits != "" && strings.Trim(digits, "0123456789") == "" {
		name, value, hasValue = "j", digits, true
	}
	args = args[1:]
	if name == "json" {
		enabled, _ := strconv.ParseBool(value)
		p.json = enabled || !hasValue
	}
	flag, validNames := p.findFlag(name)
	switch {
	case name == "help" || name == "h":
		p.help = true
	case (name == "version" || name == "v") && p.command == nil:
		p.version = true
	case flag == nil:
		p.setError(newUnknownError("flag", "--"+name, validNames))
	case !flag.TakesValue() && !hasValue:
		p.addFlag(flag, "true")
	default:
		// A flag of this command is never consumed as a value: in "-o --dry-run", the value of -o is missing.
		if !hasValue && len(args) > 0 && !p.isKnownFlag(args[0]) {
			value, args, hasValue = args[0], args[1:], true
		}
		if name = flag.Names()[0]; !hasValue || value == "" && !slices.Contains(flagsAllowingEmpty, name) {
			p.setError(usageErrorf("--%s needs a value", name))
		}
		p.addFlag(flag, value)
	}
	return args
}

// addFlag rejects a second, different value for a flag that is not a list: the library would discard the first value.
func (p *argParser) addFlag(flag cli.Flag, value string) {
	name := flag.Names()[0]
	if _, isList := flag.(*cli.StringSliceFlag); !isList {
		if previous, found := p.flagValues[name]; found && previous != value {
			p.setError(usageErrorf("--%s takes one value, but was given twice: %q and %q", name, previous, value))
		}
		p.flagValues[name] = value
	}
	p.flags = append(p.flags, "--"+name+"="+value)
}

func (p *argParser) isKnownFlag(arg string) bool {
	name, isLong := strings.CutPrefix(arg, "--")
	name, _, _ = strings.Cut(name, "=")
	flag, _ := p.findFlag(name)
	return isLong && (flag != nil || name == "help")
}

func (p *argParser) findFlag(name string) (found cli.DocGenerationFlag, validNames []string) {
	flags := newCommonFlags()
	if len(p.subcommands) == 0 {
		flags = p.command.Flags
	}
	for _, flag := range flags {
		validNames = append(validNames, "--"+flag.Names()[0])
		if slices.Contains(flag.Names(), name) {
			found = flag.(cli.DocGenerationFlag)
		}
	}
	return found, append(validNames, "--help")
}
