package stream_test

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/stream"
)

// blockingFile blocks each call until unblock is closed.
type blockingFile struct {
	unblock   chan struct{}
	callCount int
}

func (s *blockingFile) Read(p []byte) (int, error) { return s.Write(p) }

func (s *blockingFile) Write(p []byte) (int, error) {
	<-s.unblock
	s.callCount++
	return len(p), nil
}

func listOpenFuncs(t *testing.T) map[string]func(context.Context, io.ReadWriter) io.Closer {
	return map[string]func(context.Context, io.ReadWriter) io.Closer{
		"reader": func(ctx context.Context, file io.ReadWriter) io.Closer { return stream.ReadAhead(ctx, file) },
		"writer": func(ctx context.Context, file io.ReadWriter) io.Closer {
			w := stream.WriteBehind(ctx, file)
			_, err := w.Write(make([]byte, 300<<10))
			require.NoError(t, err)
			return w
		},
	}
}

func TestCloseWaitsForPendingIO(t *testing.T) {
	for name, open := range listOpenFuncs(t) {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			file, closed := &blockingFile{unblock: make(chan struct{})}, make(chan error, 1)
			opened := open(ctx, file)
			synctest.Wait()
			cancel()
			go func() { closed <- opened.Close() }()
			synctest.Wait()
			require.Empty(t, closed, "the %s closed during a call", name)
			close(file.unblock)
			require.Equal(t, name == "writer", errors.Is(<-closed, context.Canceled))
			synctest.Wait()
			require.Equal(t, 1, file.callCount, name)
		})
	}
}

func TestBlockedConnectionIsInterruptedAndRemainsUsable(t *testing.T) {
	for name, open := range listOpenFuncs(t) {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			local, remote := net.Pipe()
			opened := open(ctx, local)
			synctest.Wait()
			cancel()
			_ = opened.Close()
			go func() { _, _ = io.CopyN(remote, remote, 1) }()
			_, err := local.Write([]byte{1})
			require.NoError(t, err, name)
			_, err = local.Read(make([]byte, 1))
			require.NoError(t, err, name)
		})
	}
}
