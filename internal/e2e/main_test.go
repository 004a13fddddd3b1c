//go:build linux

// Package e2e tests the built command, on real filesystems and with real git.
package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	_ "github.com/snapfreeze/snapfreeze/internal/cli" // A change to the product must invalidate cached test results.
)

const nobody = 65534

// The suite reruns itself with other settings, which these variables select.
const (
	// buildDirVariable names the directory that contains the command, a copy of this test binary, testdata and the examples.
	buildDirVariable = "SNAPFREEZE_TEST_KIT"
	isolatedVariable = "SNAPFREEZE_TEST_PRIVATE_MOUNTS"
	rerunVariable    = "SNAPFREEZE_TEST_RERUNS"
	filterVariable   = "SNAPFREEZE_TEST_FILTER"
)

func getKitPath(name string) string { return filepath.Join(os.Getenv(buildDirVariable), name) }

func TestMain(m *testing.M) {
	switch {
	case filepath.Base(os.Args[0]) == "snapfreeze":
		fmt.Fprintln(os.Stderr, execWithSeccompFilter())
		os.Exit(99)
	case os.Getenv(buildDirVariable) != "":
		os.Exit(m.Run())
	}
	code, err := buildAndRerun()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func isRaceDetectorEnabled() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// buildAndRerun builds the command and copies the fixtures, then runs the tests, in a private mount namespace if permitted.
func buildAndRerun() (int, error) {
	dir, err := os.MkdirTemp("", "snapfreeze-kit-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	self, _ := os.Executable()
	setup := exec.Command("sh", "-euc", `go build -buildvcs=false -race="$3" -o "$1/bin/snapfreeze" . && mkdir "$1/filtered" &&
		cp "$2" "$1/e2e.test" && ln -s ../e2e.test "$1/filtered/snapfreeze" && cp -R testdata examples scripts "$1" && chmod -R a+rX "$1"`,
		"sh", dir, self, strconv.FormatBool(isRaceDetectorEnabled()))
	setup.Dir = "../.."
	if output, err := setup.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("build: %w: %s", err, output)
	}
	for _, isolated := range []bool{true, false} {
		child := exec.Command(self, os.Args[1:]...)
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		child.Env = append(os.Environ(), buildDirVariable+"="+dir, "PATH="+dir+"/bin:"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
		if isolated {
			child.Env, child.SysProcAttr = append(child.Env, isolatedVariable+"=1"), &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		}
		if err = child.Start(); err == nil {
			_ = child.Wait()
			return child.ProcessState.ExitCode(), nil
		}
	}
	return 0, err
}

// execWithSeccompFilter runs the command under a seccomp filter that rejects the newer system calls, as some containers do.
func execWithSeccompFilter() error {
	errno, err := strconv.Atoi(os.Getenv(filterVariable))
	if err != nil {
		return err
	}
	program := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for _, number := range []uint32{unix.SYS_OPENAT2, unix.SYS_STATX, unix.SYS_FCHMODAT2, unix.SYS_CLOSE_RANGE, unix.SYS_RENAMEAT2} {
		program = append(program,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, Jf: 1, K: number},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)})
	}
	program = append(program, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, failure := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&filter))); failure != 0 {
		return failure
	}
	return unix.Exec(getKitPath("bin/snapfreeze"), os.Args, os.Environ())
}

// rerunTests runs the tests that match the pattern tests in a new process, and logs the skipped tests.
func rerunTests(t *testing.T, tests string, asNobody bool, env ...string) {
	t.Helper()
	if os.Getenv(rerunVariable) == "" {
		t.Skip("skipped: the reruns are slow; set " + rerunVariable + "=1, as .ci/run does")
	}
	child := exec.Command(getKitPath("e2e.test"), "-test.v", "-test.timeout=0", "-test.run", tests, "-test.skip", "TestRerun")
	child.Dir, child.Env = getKitPath(""), append(os.Environ(), env...)
	if asNobody {
		child.Env = append(child.Env, "HOME=/nonexistent", "USER=nobody", isolatedVariable+"=")
		child.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	output, err := child.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	require.Contains(t, string(output), "--- PASS")
	for line := range strings.Lines(string(output)) {
		if strings.Contains(line, "--- SKIP") || strings.Contains(line, "skipped:") || strings.Contains(line, "counts:") {
			t.Log(strings.TrimSpace(line))
		}
	}
}

// Root bypasses permission checks, so the suite must also run as an unprivileged user.
func TestRerunAsUnprivilegedUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("skipped: the suite already runs under an ordinary uid")
	}
	rerunTests(t, ".", true)
}

func TestRerunWithoutNewerSystemCalls(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.ENOSYS, syscall.EPERM} {
		t.Run(unix.ErrnoName(errno), func(t *testing.T) {
			rerunTests(t, "TestScripts|TestHostileRun", errors.Is(errno, syscall.EPERM) && os.Geteuid() == 0,
				filterVariable+"="+strconv.Itoa(int(errno)), "PATH="+getKitPath("filtered")+":"+os.Getenv("PATH"))
		})
	}
}
