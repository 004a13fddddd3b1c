package cli

import (
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/internal/cli/report"
	"github.com/snapfreeze/snapfreeze/workspace"
)

// In a flag's usage, the word in backquotes names its value.

func newBoolFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, Aliases: aliases, DisableDefaultText: true}
}

func newStringFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: usage, Aliases: aliases, TakesFile: true}
}

func newStringSliceFlag(name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage, KeepSpace: true, TakesFile: true}
}

func newCommonFlags() []cli.Flag {
	return []cli.Flag{
		newBoolFlag("json", "print one JSON object, on failure too"),
		newBoolFlag("quiet", "print results and errors only", "q"),
		newBoolFlag("all", "list every finding, not only the first ten of each rule"),
		&cli.IntFlag{
			Name: "jobs", Aliases: []string{"j"}, Usage: "use `N` workers",
			DefaultText: "one per core, more on a slow disk",
		},
	}
}

func newHashFlag() cli.Flag {
	return newStringFlag("hash", "hash with `NAME`: blake3 (the default) or sha256")
}

func newManifestFlag() cli.Flag {
	return newStringFlag("manifest", "read the manifest from `FILE`, instead of DIR.manifest", "m")
}

func newDigestFlag() cli.Flag {
	return newStringFlag("digest", "the tree must have the digest `D`, regardless of its manifest")
}

func newOwnerFlag() cli.Flag {
	return newStringFlag("owner", "set the owner of created files to `UID[:GID]`")
}

func newGitignoreFlag() cli.Flag {
	return newBoolFlag("gitignore",
		"keep only the changes that git add -A would keep, and none to the task's environment")
}

func newMountsFlag() cli.Flag {
	return newBoolFlag("mounts", "expect the empty mount points of stage --mounts instead of dependencies")
}

func (c *invocation) getHash() digest.Algorithm { return digest.Algorithm(c.flags.String("hash")) }

func (c *invocation) getListFormat() digest.Format {
	return digest.Format(strings.ToLower(c.flags.String("format")))
}

// parseDigestFlag returns the zero digest if the flag is not given.
func (c *invocation) parseDigestFlag(flag string) (digest.Digest, error) {
	if !c.flags.IsSet(flag) {
		return digest.Digest{}, nil
	}
	return digest.Parse(c.flags.String(flag))
}

func (c *invocation) parsePinFlags() (workspace.Pin, error) {
	pin, err := c.parseDigestFlag("digest")
	return workspace.Pin{ManifestPath: c.getManifestPath(), Digest: pin}, err
}

func (c *invocation) getManifestPath() string {
	if path := c.flags.String("manifest"); path != "-" {
		return path
	}
	return "/dev/stdin"
}

func (c *invocation) parseOwnerFlag() (*workspace.Owner, error) {
	if !c.flags.IsSet("owner") {
		return nil, nil
	}
	value, owner := c.flags.String("owner"), workspace.Owner{GID: -1}
	ids := []*int{&owner.UID, &owner.GID}
	for i, digits := range strings.SplitN(value, ":", 2) {
		id, err := strconv.ParseUint(digits, 10, 32)
		if err != nil || id == math.MaxUint32 {
			return nil, usageErrorf("--owner %q is not a numeric UID or UID:GID", value)
		}
		*ids[i] = int(id)
	}
	owner.RootGroup = owner.GID == 0
	return &owner, nil
}

// parseOutputFlag returns the path or the writer that -o names. With defaultsToStdout, an absent -o means standard output.
func (c *invocation) parseOutputFlag(defaultsToStdout bool) (path string, writer io.Writer, err error) {
	path = c.flags.String("output")
	switch {
	case path == os.DevNull:
		return "", io.Discard, nil
	case path != "-" && path != "/dev/stdout" && (path != "" || !defaultsToStdout):
		return path, nil, nil
	case c.style == styleJSON:
		return "", nil, usageErrorf("--json and the output cannot both use standard output; name a file with -o")
	}
	return "", c.Stdout, nil
}

// isStreamingToTerminal reports whether the result is streamed to the terminal, where a progress bar would corrupt it.
func (c *invocation) isStreamingToTerminal() bool {
	return (c.flags.String("output") == "-" || c.flags.Command.Name == "digest" && c.flags.IsSet("format")) &&
		report.IsTerminal(c.Stdout)
}

// withArchive opens the value of --archive, and passes it to read.
func (c *invocation) withArchive(read func(io.Reader) error) error {
	path := c.flags.String("archive")
	if path == "-" {
		return read(c.Stdin)
	}
	file, err := audit.OpenInput(c.ctx, path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return read(file)
}
