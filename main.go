// Snapfreeze freezes a directory tree read-only, proves that none of its entries refers to a path
// outside the tree, and computes its content digest. Run "snapfreeze help" for its commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/stream"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/cli"
)

// version is set by the release build.
var version string

const (
	exitInterrupted = 130
	// signalDebounce is the interval in which a repeated signal is ignored: timeout(1) signals its child and then the
	// process group.
	signalDebounce = 100 * time.Millisecond
)

func main() { os.Exit(run()) }

func run() int {
	ctx := watchInterrupts()
	// A write to a closed pipe must return EPIPE instead of killing the process, so that cleanup runs.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	if os.Getenv("GOGC") == "" {
		configureGCPercent(initialPercent)
	}
	sys.UseDirectCalls()
	stream.DetachBlockedIO()
	return cli.Run(ctx,
		cli.Process{Args: os.Args[1:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Version: version})
}

// watchInterrupts returns a context that the first signal cancels. A second signal exits the process, without cleanup.
func watchInterrupts() context.Context {
	// signal.Stop is never called: a first signal after the command completes must not change the exit code.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores SIGHUP.
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-signals
		first := time.Now()
		cancel()
		for range signals {
			if time.Since(first) > signalDebounce {
				os.Exit(exitInterrupted)
			}
		}
	}()
	return ctx
}
