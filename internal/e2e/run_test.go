//go:build linux

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// commandTimeout limits the duration of one command, so that a hung command cannot block the suite.
const commandTimeout = 3 * time.Minute

// fixture is a temporary directory in which commands run. It also contains their home directory.
type fixture struct {
	*testing.T
	dir string
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	return fixture{t, testkit.CreateTree(t, testkit.TempDir(t), "home/")}
}

func (p fixture) getPath(name string) string { return p.dir + "/" + name }

func (p fixture) createTree(dir string, entries ...string) {
	testkit.CreateTree(p.T, p.getPath(dir), entries...)
}

func (p fixture) describeTree(dir string) map[string]string {
	return testkit.DescribeTree(p.T, p.getPath(dir))
}

func (p fixture) describeContent(dir string) map[string]string {
	return testkit.DescribeContent(p.T, p.getPath(dir))
}

func (p fixture) exists(name string) bool {
	_, err := os.Lstat(p.getPath(name))
	return err == nil
}

func (p fixture) removeTrees(names ...string) {
	for _, name := range names {
		testkit.RemoveTree(p.T, p.getPath(name))
	}
}

func (p fixture) listNames(dir string) (names []string) {
	entries, _ := os.ReadDir(p.getPath(dir))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (p fixture) readFile(name string) string {
	content, err := os.ReadFile(p.getPath(name))
	require.NoError(p, err)
	return string(content)
}

func getGitEnv() []string {
	return []string{
		"GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.invalid",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.invalid",
	}
}

type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
	cancel         func()
}

func (p fixture) startProcess(program string, args ...string) *process {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.Context(), commandTimeout)
	started := &process{Cmd: exec.CommandContext(ctx, program, args...), cancel: cancel}
	started.Dir, started.Env = p.dir, append(append(os.Environ(), getGitEnv()...), "HOME="+p.getPath("home"))
	started.Stdout, started.Stderr = &started.stdout, &started.stderr
	require.NoError(p, started.Start())
	return started
}

// wait waits for the process, and returns its exit code, or -1 if a signal terminated the process.
func (r *process) wait() int {
	_ = r.Wait()
	r.cancel()
	return r.ProcessState.ExitCode()
}

func (r *process) getOutput() string { return strings.TrimSuffix(r.stdout.String(), "\n") }

func (p fixture) expectExit(code int, program string, args ...string) *process {
	p.Helper()
	r := p.startProcess(program, args...)
	require.Equal(p, code, r.wait(), "%s %q\n%s%s", program, args, &r.stdout, &r.stderr)
	return r
}

// run runs snapfreeze, asserts its exit code, and returns its stdout.
func (p fixture) run(code int, args ...string) string {
	p.Helper()
	return p.expectExit(code, "snapfreeze", args...).getOutput()
}

func (p fixture) runShell(script string, args ...string) string {
	p.Helper()
	return p.expectExit(0, "sh", append([]string{"-euc", script, "sh"}, args...)...).getOutput()
}

type jsonOutput struct {
	OK             bool
	Digest, Error  *string
	Path, Manifest string
	Findings       []struct {
		Rule, Severity, Path, Message, Hint string
		Raw                                 string `json:"path_raw"`
	}
	Changes   []struct{ Change, Path string }
	Mounts    []struct{ Source, Target string }
	Artifacts []struct{ Name, Digest string }
}

func (p fixture) runJSON(code int, args ...string) (r jsonOutput) {
	p.Helper()
	require.NoError(p, json.Unmarshal([]byte(p.run(code, append(args, "--json")...)), &r))
	require.Equal(p, code == 0, r.OK)
	return r
}

// listFindings lists "RULE PATH" for each finding.
func (r jsonOutput) listFindings() (list []string) {
	for _, finding := range r.Findings {
		list = append(list, finding.Rule+" "+finding.Path)
	}
	return list
}

func requirePrograms(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("skipped: %s is not installed", program)
		}
	}
}
