package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Nearly all allocations remain live, so the default of doubling the heap would only
// waste time on small trees and memory on large ones.
const (
	minGrowthBytes = 7 << 20
	minPercent     = 15
	initialPercent = 450 // The first collection starts at this percentage of 4 MiB.
)

// configureGCPercent sets the GC target percentage to percent, and recomputes it from the live heap after each collection.
func configureGCPercent(percent int) {
	debug.SetGCPercent(percent)
	runtime.AddCleanup(new([64]byte), func(struct{}) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		configureGCPercent(int(min(initialPercent, max(minPercent, 100*minGrowthBytes/(live[0].Value.Uint64()+1)))))
	}, struct{}{})
}
