package disk

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// Scan contains the options for listing a tree.
type Scan struct {
	Skip Skip
	// MaxEntries stops the scan when this entry count, or the model.Budget derived from it, is exceeded; 0 means no limit.
	MaxEntries  int64
	CrossMounts bool
	// Reference is a tree to compare with. The File callback receives the entry at the same path in Reference.
	Reference *model.Entry
	// NameFilter maps some directories to the only names to list in them. The names must be sorted, and need not exist.
	NameFilter map[string][]string
	// Listed, if set, is called for each directory once its names are known. It may mark subdirectories Incomplete.
	Listed func(d *Dir) error
	// File, if set, runs for each regular file instead of Dir.StatEntry.
	File func(w *pool.Worker, d *Dir, entry, reference *model.Entry) error
	// UnsharedFDTable has the same meaning as Pass.UnsharedFDTable.
	UnsharedFDTable bool
}

// SkipStat is a no-op Scan.File callback, for callers that need only names and kinds.
func SkipStat(*pool.Worker, *Dir, *model.Entry, *model.Entry) error { return nil }

// StatEntry calls stat on the file entry in d, and stores the metadata in entry.
func (d *Dir) StatEntry(entry *model.Entry) error {
	stat, err := d.FD.StatAt(entry.Name)
	if err != nil {
		return d.WrapError("stat", entry.Name, err)
	}
	// A device that is bind-mounted over a file is still listed as a file.
	entry.Kind, entry.Mount = GetKind(stat.Type), d.isMount(entry.Name, &stat)
	if entry.Kind == model.Dir || entry.Kind == model.Link {
		entry.Kind = model.File
		return d.WrapError("stat", entry.Name, model.ErrChanged)
	}
	CopyStat(entry, d.Root.maskSharing(stat))
	return nil
}

// ErrorCollector collects the errors of a pass that continues after an error.
type ErrorCollector struct {
	mutex sync.Mutex
	list  []error
}

// Add records err, and marks entry Incomplete.
func (c *ErrorCollector) Add(entry *model.Entry, err error) {
	entry.Incomplete = true
	c.Append(err)
}

// Append records err, unless it is nil.
func (c *ErrorCollector) Append(err error) {
	if err != nil {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.list = append(c.list, err)
	}
}

// Err joins the errors, in an order that does not depend on the workers.
func (c *ErrorCollector) Err() error {
	slices.SortFunc(c.list, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(c.list...)
}

type scanner struct {
	Scan
	failures ErrorCollector
	entries  atomic.Int64
	budget   *model.Budget
	progress *model.Progress
}

// Scan lists the tree. It continues after an entry that it cannot read, marks that entry Incomplete, and
// returns the tree together with the errors. The tree is nil only if the scan was aborted.
func (r *Root) Scan(ctx context.Context, scan Scan) (*model.Tree, error) {
	s := &scanner{Scan: scan, progress: model.GetProgress(ctx)}
	if s.MaxEntries == 0 || s.MaxEntries == math.MaxInt64 {
		s.MaxEntries = math.MaxInt64 - 1 // A listing requests one entry more than the limit.
	}
	s.budget = model.NewBudget(s.MaxEntries)
	if !sys.ReportsMounts() && !s.CrossMounts {
		if _, err := r.mountTable(); err != nil {
			return nil, err
		}
	}
	rootEntry := &model.Entry{Kind: model.Dir}
	err := r.Visit(ctx, rootEntry,
		Pass{Enter: s.enterDir, Batch: s.describeBatch, Unreadable: s.failures.Add, Reference: s.Reference, UnsharedFDTable: s.UnsharedFDTable})
	if limit, ok := errors.AsType[*model.LimitError](err); ok {
		return limit.NewTruncatedTree(), nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, err
	}
	return &model.Tree{Root: rootEntry}, s.failures.Err()
}

func (s *scanner) enterDir(w *pool.Worker, d *Dir) error {
	CopyStat(d.Entry, d.Stat)
	d.Entry.Mount = d.isMount("", &d.Stat)
	if d.Entry.Mount && !s.CrossMounts {
		d.Entry.Incomplete = true
		return nil
	}
	// Names beyond the budget are counted but not stored, so that one directory cannot exhaust memory.
	nameBytes, nameBytesLeft := int64(0), s.budget.GetRemainingNameBytes()
	skip := func(dir, name string, isDir bool) bool {
		if s.Skip != nil && s.Skip(dir, name, isDir) {
			return true
		}
		nameBytes += int64(len(name))
		return nameBytes > nameBytesLeft
	}
	var children []*model.Entry
	var err error
	if names, isFiltered := s.NameFilter[d.Path]; isFiltered {
		children, err = d.statNames(names, skip)
	} else {
		children, err = d.listEntries(w, skip, s.MaxEntries-s.entries.Load()+1)
	}
	if err != nil {
		s.failures.Add(d.Entry, err)
		return nil
	}
	s.progress.Add(int64(len(children)), 0)
	if s.entries.Add(int64(len(children))) > s.MaxEntries {
		return model.NewEntryLimitError(s.MaxEntries)
	}
	if err := s.budget.Consume(nameBytes, nameBytes+int64(len(children))*int64(len(d.Path)+1)); err != nil {
		return err
	}
	d.Entry.SetChildren(children)
	depth := strings.Count(d.Path, "/") + 2
	for _, child := range children {
		if child.Kind == model.Dir && (depth > model.MaxDepth || len(d.Path)+1+len(child.Name) > model.MaxPathBytes) {
			child.Incomplete = true
		}
	}
	if s.Listed != nil {
		return s.Listed(d)
	}
	return nil
}

func (s *scanner) describeBatch(w *pool.Worker, d *Dir, entries []*model.Entry) error {
	var targetBytes int64
	references := d.Reference.Children()
	if len(entries) > 0 {
		first, _ := slices.BinarySearchFunc(references, entries[0], func(a, b *model.Entry) int {
			return strings.Compare(a.Name, b.Name)
		})
		references = references[first:]
	}
	for _, entry := range entries {
		if entry.Kind == model.Dir {
			continue
		}
		for len(references) > 0 && references[0].Name < entry.Name {
			references = references[1:]
		}
		var reference *model.Entry
		if len(references) > 0 && references[0].Name == entry.Name {
			reference = references[0]
		}
		if err := s.describeEntry(w, d, entry, reference); err != nil {
			s.failures.Add(entry, err)
		}
		targetBytes += int64(len(entry.Target()))
	}
	return s.budget.Consume(targetBytes, 0)
}

func (s *scanner) describeEntry(w *pool.Worker, d *Dir, entry, reference *model.Entry) error {
	switch {
	case entry.Kind == model.Link:
		target, err := d.readLink(w, entry.Name)
		entry.SetTarget(target)
		return err
	case entry.Kind != model.File:
		return nil
	case s.File != nil:
		return s.File(w, d, entry, reference)
	}
	return d.StatEntry(entry)
}

func (d *Dir) readLink(w *pool.Worker, name string) (string, error) {
	target, err := d.FD.Readlink(name, w.Buffer[:model.MaxPathBytes+1])
	if errors.Is(err, syscall.EINVAL) {
		err = model.ErrChanged
	}
	return target, d.WrapError("read link", name, err)
}

// statNames returns the entries of d that are in names, using one stat per name. Its cost does not depend
// on the directory's size.
func (d *Dir) statNames(names []string, skip Skip) (entries []*model.Entry, err error) {
	for _, name := range names {
		stat, err := d.FD.StatAt(name)
		if err != nil && !errors.Is(err, syscall.ENOENT) {
			return nil, d.WrapError("stat", name, err)
		}
		if err == nil && !skip(d.Path, name, stat.Type == sys.TypeDir) {
			entries = append(entries, &model.Entry{Name: name, Kind: GetKind(stat.Type)})
		}
	}
	return entries, nil
}

// LoadEntry returns the entry name, or nil if it does not exist. It is for callers that look up a few paths instead of scanning.
func (d *Dir) LoadEntry(name string) (*model.Entry, error) {
	stat, err := d.FD.StatAt(name)
	if errors.Is(err, syscall.ENOENT) {
		return nil, nil
	} else if err != nil {
		return nil, d.WrapError("stat", name, err)
	}
	entry := &model.Entry{Name: name, Kind: GetKind(stat.Type)}
	CopyStat(entry, d.Root.maskSharing(stat))
	if entry.Kind == model.Link {
		target, err := d.readLink(&pool.Worker{Buffer: make([]byte, model.MaxPathBytes+1)}, name)
		entry.SetTarget(target)
		return entry, err
	}
	return entry, nil
}
