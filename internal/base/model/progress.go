package model

import (
	"context"

	"github.com/snapfreeze/snapfreeze/tree"
)

// Progress extends tree.Progress with update methods. The methods do nothing on a nil receiver.
type Progress tree.Progress

// GetProgress returns the progress counters of ctx, or nil if ctx has none.
func GetProgress(ctx context.Context) *Progress { return (*Progress)(tree.GetProgress(ctx)) }

// Add increments the counters of completed entries and bytes.
func (p *Progress) Add(entries, bytes int64) {
	if p != nil {
		p.Entries.Add(entries)
		p.Bytes.Add(bytes)
	}
}

// AddExpected sets Total to include the files below root that filter selects, or all of them if filter is nil.
func (p *Progress) AddExpected(root *Entry, filter func(*Entry) bool) {
	if p == nil {
		return
	}
	total := p.Bytes.Load()
	for cursor := range root.All() {
		if cursor.Kind == File && (filter == nil || filter(cursor.Entry)) {
			total = AddSizes(total, max(cursor.Size, 0))
		}
	}
	p.Total.Store(total)
}
