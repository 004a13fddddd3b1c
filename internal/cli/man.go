package cli

import (
	"strings"

	"github.com/urfave/cli/v2"
)

func newManCommand() *command {
	return &command{
		name: "man", run: runMan, isPlainText: true,
		summary: "print the man page",
		example: "snapfreeze man | man -l -",
	}
}

// manPage is the lines of a page in roff. The generator in urfave/cli uses a Markdown parser, whose
// initialization slows every start. The build tag urfave_cli_no_docs excludes it.
type manPage []string

func runMan(c *invocation) error {
	app := newApp(c)
	page := manPage{".TH SNAPFREEZE 1"}
	page.addRequest(".SH NAME", app.Name+" - "+app.Usage)
	page.addRequest(".SH SYNOPSIS", app.UsageText)
	page.addRequest(".SH DESCRIPTION", app.Description)
	page.addRequest(".SH COMMANDS", "")
	page.addCommands(app.Commands)
	c.result.Lines = page
	return nil
}

func (p *manPage) addCommands(commands []*cli.Command) {
	for _, command := range commands {
		details, example, _ := strings.Cut(command.Description, "Example:\n")
		p.addRequest(".SS", command.UsageText)
		p.addRequest(".PP", strings.ToUpper(command.Usage[:1])+command.Usage[1:]+". "+details)
		p.addRequest(".PP", "Example: "+strings.TrimSpace(example))
		for _, flag := range command.Flags {
			names, usage, _ := strings.Cut(flag.String(), "\t")
			p.addRequest(".TP\n.B", names+"\n"+usage)
		}
		p.addCommands(command.Subcommands)
	}
}

// addRequest appends a roff request and text, which is escaped so that it contains no request.
func (p *manPage) addRequest(request, text string) {
	*p = append(*p, strings.Split(request, "\n")...)
	escaper := strings.NewReplacer(`\`, `\e`, "--", `\-\-`, "'", `\(aq`)
	for line := range strings.Lines(strings.TrimSpace(text)) {
		line = escaper.Replace(strings.TrimSpace(line))
		if strings.HasPrefix(line, ".") {
			line = `\&` + line
		}
		*p = append(*p, line)
	}
}
