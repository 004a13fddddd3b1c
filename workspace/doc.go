// Package workspace implements a benchmark harness's loop. Create a task once, with [Capture], [CaptureRevision] or
// package suite, and [Stage] it for each run. Extract the run's output with [Patch], [Collect], or a capture of its
// changes, and grade the result with [StageLayers]. [Prepare] and [Resolve] handle paths in a workspace that
// untrusted code has changed. [Pack] and [PackWorkspace] write tars.
//
// All functions are safe for concurrent use. Errors are as in package audit. A call that fails validation changes neither
// the store nor the destination.
package workspace
