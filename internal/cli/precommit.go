package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/snapfreeze/snapfreeze/audit"
)

// parseRefUpdates parses the lines "LOCAL_REF LOCAL_ID REMOTE_REF REMOTE_ID" that git passes to a pre-push hook.
func parseRefUpdates(input io.Reader) (updates []audit.RefUpdate, err error) {
	lines := bufio.NewScanner(input)
	for lineNumber := 1; lines.Scan(); lineNumber++ {
		fields := strings.Fields(strings.TrimPrefix(lines.Text(), "\ufeff"))
		count := len(fields) // LOCAL_REF is any revision, and may contain spaces.
		if count >= 4 {
			updates = append(updates, audit.RefUpdate{Local: fields[count-3], RemoteID: fields[count-1]})
		} else if count > 0 {
			return nil, usageErrorf("--push: line %d of standard input must be "+
				`"LOCAL_REF LOCAL_ID REMOTE_REF REMOTE_ID", got %.100q`, lineNumber, lines.Text())
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("--push: read standard input: %w", err)
	}
	return updates, nil
}

// frameworkRequest specifies the commits or files that a hook framework, pre-commit or prek, checks. The zero value
// is the next commit.
type frameworkRequest struct {
	// remote is set for a push. fromRef is then a commit that the remote has, or "".
	remote         string
	fromRef, toRef string
	allFiles       bool
}

// detectFrameworkRequest returns the request of the hook framework that runs this process, if any.
//
// A framework exports a range as environment variables, but --all-files affects only the file names that it would pass.
// Those names are passed in batches, and a name could parse as a flag. So the framework's command line is read instead.
func detectFrameworkRequest() frameworkRequest {
	fromRef, toRef := os.Getenv("PRE_COMMIT_FROM_REF"), os.Getenv("PRE_COMMIT_TO_REF")
	switch remote := os.Getenv("PRE_COMMIT_REMOTE_NAME"); {
	case os.Getenv("PRE_COMMIT_CHECKOUT_TYPE") != "": // The two refs of a checkout are not a range.
		return frameworkRequest{}
	case remote != "": // For a push that includes a root commit, pre-commit exports only the local ref.
		return frameworkRequest{
			remote: remote, fromRef: fromRef, toRef: cmp.Or(toRef, os.Getenv("PRE_COMMIT_LOCAL_BRANCH"), "HEAD"),
		}
	case fromRef != "" && toRef != "":
		return frameworkRequest{fromRef: fromRef, toRef: toRef}
	case os.Getenv("PRE_COMMIT") == "":
		return frameworkRequest{}
	}
	if args, found := findFrameworkArgs(); found {
		return frameworkRequest{allFiles: slices.ContainsFunc(args, isFileSelectionFlag)}
	}
	// Without the command line, audit the entire index unless git is creating a commit.
	return frameworkRequest{allFiles: os.Getenv("GIT_INDEX_FILE") == ""}
}

// isFileSelectionFlag reports whether arg is --all-files, --files, or prek's --directory or --glob.
// pre-commit accepts a prefix of a long flag, and both frameworks combine short flags.
func isFileSelectionFlag(arg string) bool {
	if shortFlags, isFlag := strings.CutPrefix(arg, "-"); isFlag && !strings.HasPrefix(shortFlags, "-") {
		return strings.IndexAny(strings.TrimLeft(shortFlags, "vq"), "ad") == 0
	}
	return slices.ContainsFunc([]string{"--a", "--fi", "--directory", "--glob"},
		func(prefix string) bool { return strings.HasPrefix(arg, prefix) })
}

// findFrameworkArgs returns the arguments of the nearest ancestor process that is a framework. It needs Linux's /proc.
func findFrameworkArgs() (args []string, found bool) {
	for pid := strconv.Itoa(os.Getppid()); ; {
		commandLine, err := os.ReadFile("/proc/" + pid + "/cmdline")
		if err != nil {
			return nil, false
		}
		if args, found := parseFrameworkArgs(strings.Split(string(commandLine), "\x00")); found {
			return args, true
		}
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		_, rest, hasParent := strings.Cut(string(status), "\nPPid:\t")
		if !hasParent {
			return nil, false
		}
		pid, _, _ = strings.Cut(rest, "\n")
	}
}

func parseFrameworkArgs(argv []string) (args []string, isFramework bool) {
	if filepath.Base(argv[0]) == "prek" { // Its subcommand "run" is optional.
		return argv[1:], true
	}
	// In argv, pre-commit follows its interpreter. A user's own hook has the same name, so a subcommand is required.
	for index := 1; index < len(argv); index++ {
		if slices.Contains([]string{"pre-commit", "pre_commit", "-mpre_commit"}, filepath.Base(argv[index-1])) &&
			slices.Contains([]string{"run", "try-repo", "hook-impl"}, argv[index]) {
			return argv[index+1:], true
		}
	}
	return nil, false
}
