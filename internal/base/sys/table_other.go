//go:build !linux

package sys

// Table is the process's table of descriptors. Only Linux has close_range and per-thread tables.
type Table struct{}

func (*Table) CloseDeferred(d FD)               { _ = d.Close() }
func (*Table) CloseAll()                        {}
func WithUnsharedTable(_ FD, work func(*Table)) { work(SharedTable) }
func recordStartupDescriptors()                 {}
