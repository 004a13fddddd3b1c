//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// TestScripts runs testdata/scripts. The scripts can use these commands in addition to testscript's own:
//
//	status N ARGS...      run snapfreeze, which must exit with N
//	sh SCRIPT             run a shell script, which must succeed
//	setvar NAME           set the variable NAME to the last stdout
//	mktree DIR ENTRY...   see testkit.CreateTree
//	record DIR...         record each tree's entries, modes and contents
//	unchanged DIR...      assert that each tree equals its recorded state
//	mount ARGS... DIR     mount at DIR, in the suite's mount namespace, until the script ends
//	fuse KIND FROM DIR    mount FROM at DIR until the script ends, with the fuseBehaviours entry KIND
//	require WHAT...       skip the script unless each WHAT is available: root, nonroot, mounts, or a program
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: getKitPath("testdata/scripts"), RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(append(env.Vars, getGitEnv()...), "HOME="+env.WorkDir+"/home/user", "SAMPLE="+getKitPath("testdata/sample-task"), "LC_ALL=C")
			for _, name := range []string{buildDirVariable, filterVariable, "GORACE"} {
				env.Setenv(name, os.Getenv(name))
			}
			env.Values[statesKey{}] = map[string]map[string]string{}
			env.Values[skipperKey{}] = env.T()
			return os.MkdirAll(env.Getenv("HOME"), 0o755)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": runStatusCommand, "record": newRecordCommand(t), "unchanged": newUnchangedCommand(t), "mount": runMountCommand, "require": runRequireCommand,
			"fuse": runFuseCommand,
			"sh": func(ts *testscript.TestScript, _ bool, args []string) {
				if ignoredNegation.MatchString(args[0]) {
					ts.Fatalf("bash -e ignores a failed \"! command\" that is not last; check its exit code instead")
				}
				ts.Check(ts.Exec("bash", "-euo", "pipefail", "-c", args[0]))
			},
			"mktree": func(ts *testscript.TestScript, _ bool, args []string) {
				testkit.CreateTree(t, ts.MkAbs(args[0]), args[1:]...)
			},
			"setvar": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
			},
		},
	})
}

var ignoredNegation = regexp.MustCompile(`(^|; )! [^;|]*; `)

func runStatusCommand(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec("snapfreeze", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, expected %s", code, args[0])
	}
}

type statesKey struct{}

func newRecordCommand(t *testing.T) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, dirs []string) {
		for _, dir := range dirs {
			ts.Value(statesKey{}).(map[string]map[string]string)[dir] = testkit.DescribeTree(t, ts.MkAbs(dir))
		}
	}
}

func newUnchangedCommand(t *testing.T) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, dirs []string) {
		for _, dir := range dirs {
			before, now := ts.Value(statesKey{}).(map[string]map[string]string)[dir], testkit.DescribeTree(t, ts.MkAbs(dir))
			for _, path := range slices.Concat(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(now))) {
				if before[path] != now[path] {
					ts.Fatalf("%s/%s was %q and is now %q", dir, path, before[path], now[path])
				}
			}
		}
	}
}

func runMountCommand(ts *testscript.TestScript, _ bool, args []string) {
	point := ts.MkAbs(args[len(args)-1])
	if err := ts.Exec("mount", args...); err != nil {
		skipScript(ts, "cannot mount here: "+ts.ReadFile("stderr"))
	}
	ts.Defer(func() { _ = unix.Unmount(point, unix.MNT_DETACH) })
}

func runRequireCommand(ts *testscript.TestScript, _ bool, requirements []string) {
	for _, requirement := range requirements {
		_, err := exec.LookPath(requirement)
		met, special := map[string]bool{"root": os.Geteuid() == 0, "nonroot": os.Geteuid() != 0, "mounts": os.Getenv(isolatedVariable) != ""}[requirement]
		if special && !met || !special && err != nil {
			skipScript(ts, "needs "+requirement)
		}
	}
}

func skipScript(ts *testscript.TestScript, reason string) {
	ts.Value(skipperKey{}).(testscript.T).Skip(fmt.Sprintf("skipped: %s %s", ts.Name(), reason))
}

type skipperKey struct{}
