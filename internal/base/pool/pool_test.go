package pool_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/pool"
)

func TestRunsEveryTaskOnAtMostJobsWorkers(t *testing.T) {
	var done, running, excessCount atomic.Int32
	var task func(depth int) pool.Task
	task = func(depth int) pool.Task {
		return func(w *pool.Worker) error {
			if running.Add(1) > 3 {
				excessCount.Add(1)
			}
			defer running.Add(-1)
			runtime.Gosched()
			done.Add(1)
			if depth > 0 {
				w.Go(task(depth - 1))
				w.Go(task(depth - 1))
			}
			return nil
		}
	}
	require.NoError(t, pool.Run(t.Context(), 3, task(9)))
	require.EqualValues(t, 1023, done.Load())
	require.Zero(t, excessCount.Load())
}

func TestErrorOrCancellationDiscardsQueuedTasks(t *testing.T) {
	for _, expected := range []error{io.ErrShortWrite, context.Canceled} {
		ctx, cancel := context.WithCancel(t.Context())
		ran := false
		err := pool.Run(ctx, 1, func(w *pool.Worker) error {
			w.Go(func(*pool.Worker) error { ran = true; return nil })
			if errors.Is(expected, context.Canceled) {
				cancel()
				return nil
			}
			return expected
		})
		cancel()
		require.ErrorIs(t, err, expected)
		require.False(t, ran)
	}
}

func TestRunPartsRunsEachPartOnce(t *testing.T) {
	for _, jobs := range []int{0, 1, 4} {
		runs := make([]int, 100)
		require.NoError(t, pool.Run(t.Context(), jobs, func(w *pool.Worker) error {
			return w.RunParts(len(runs), func(_ *pool.Worker, i int) error { runs[i]++; return nil })
		}))
		require.Equal(t, slices.Repeat([]int{1}, 100), runs)
		require.ErrorIs(t, pool.Run(t.Context(), jobs, func(w *pool.Worker) error {
			return w.RunParts(100, func(*pool.Worker, int) error { return io.ErrShortWrite })
		}), io.ErrShortWrite)
	}
}

func TestTaskPanicPropagatesItsValue(t *testing.T) {
	require.PanicsWithValue(t, "fault", func() {
		_ = pool.Run(t.Context(), 1, func(*pool.Worker) error { panic("fault") })
	})
}
