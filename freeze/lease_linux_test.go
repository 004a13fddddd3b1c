package freeze_test

import (
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/freeze"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

func TestLeasesSendNoSIGIO(t *testing.T) {
	dir := testkit.CreateTree(t, testkit.TempDir(t)+"/t", "a="+strings.Repeat("x", 8<<20))
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGIO)
	defer signal.Stop(signals)
	// An open for writing that conflicts with a lease fails, and signals the lease holder.
	conflicted := make(chan struct{})
	go func() {
		for t.Context().Err() == nil {
			fd, err := syscall.Open(dir+"/a", syscall.O_WRONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
			if err != nil {
				close(conflicted)
				return
			}
			_ = syscall.Close(fd)
		}
	}()
	options := freeze.Options{DryRun: true, Policy: audit.Policy{Rules: map[audit.Rule]audit.Severity{audit.OpenForWriting: audit.Off}}}
	for range 500 {
		_, err := freeze.Freeze(t.Context(), dir, options)
		require.NoError(t, err)
		select {
		case <-conflicted:
			signal.Stop(signals) // signal.Stop waits until pending signals are delivered.
			require.Empty(t, signals)
			return
		default:
		}
	}
	t.Skip("skipped: no writer conflicted with a lease")
}

func TestTamperingErrorsMatchOneSentinelError(t *testing.T) {
	dir := testkit.CreateTree(t, testkit.TempDir(t)+"/t", "a=1")
	frozen, err := freeze.Freeze(t.Context(), dir, freeze.Options{})
	require.NoError(t, err)
	_, err = freeze.Thaw(t.Context(), dir, freeze.ThawOptions{})
	require.NoError(t, err)
	testkit.CreateTree(t, dir, "a=2")
	pinned := freeze.VerifyOptions{Digest: frozen.Digest}
	_, err = freeze.Verify(t.Context(), dir, pinned)
	require.ErrorIs(t, err, digest.ErrDiffers)

	_, err = freeze.Freeze(t.Context(), dir, freeze.Options{})
	require.NoError(t, err)
	_, err = freeze.Verify(t.Context(), dir, pinned)
	require.ErrorIs(t, err, digest.ErrDiffers)
	require.ErrorIs(t, err, audit.ErrViolation)
}
