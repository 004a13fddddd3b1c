package tree

import (
	"context"
	"sync/atomic"
)

// Progress counts a call's work while it runs. Another goroutine may read it.
type Progress struct {
	// Entries counts the entries listed.
	Entries atomic.Int64
	// Bytes is the number of content bytes read, and Total the expected number. Total is 0 while it is unknown.
	Bytes, Total atomic.Int64
	// Tasks counts the finished tasks of a suite, out of TotalTasks. Other calls leave both counters at 0.
	Tasks, TotalTasks atomic.Int64
}

type progressKey struct{}

// WithProgress attaches progress to ctx. Calls that receive the returned context update the counters of progress.
func WithProgress(ctx context.Context, progress *Progress) context.Context {
	return context.WithValue(ctx, progressKey{}, progress)
}

// GetProgress returns the counters that WithProgress attached to ctx, or nil.
func GetProgress(ctx context.Context) *Progress {
	progress, _ := ctx.Value(progressKey{}).(*Progress)
	return progress
}
