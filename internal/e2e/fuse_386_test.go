//go:build linux

package e2e

import "github.com/rogpeppe/go-internal/testscript"

func runFuseCommand(ts *testscript.TestScript, _ bool, _ []string) {
	skipScript(ts, "go-fuse does not build for 386")
}
