package disk

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// batchSize is small enough to distribute one large directory over all workers, and large enough that the cost of
// reopening the directory for each batch is negligible.
const batchSize = 256

// Pass is one parallel traversal of a tree. Each task reopens its directory from
// the root and checks that it is still the same inode. So a worker has one directory
// open at any depth, and a directory that was moved out of the tree is not followed.
type Pass struct {
	// Enter runs once for each directory, before its entries. Unless ChildrenFirst
	// is set, it may list the directory or create its subdirectories.
	Enter func(w *pool.Worker, d *Dir) error
	// Only, if set, selects the entries for Each and Batch. If Enter is nil, a directory without selected entries is not opened.
	Only func(entry *model.Entry) bool
	// Each runs for every entry, regardless of its kind. Batch then runs for a slice of one directory's entries.
	Each  func(w *pool.Worker, d *Dir, entry *model.Entry) error
	Batch func(w *pool.Worker, d *Dir, entries []*model.Entry) error
	// Unreadable, if set, is called for a directory that could not be opened, and the pass continues.
	Unreadable func(entry *model.Entry, err error)
	// Reference is another tree to traverse in parallel with the visited tree.
	Reference *model.Entry
	// ChildrenFirst visits a directory only after all its descendants.
	ChildrenFirst bool
	// IgnoreStamps indicates that the entries were not listed from this root, so their stamps do not apply.
	IgnoreStamps bool
	// UnsharedFDTable asserts that the callbacks use only the descriptors of the root, of their Dir and of the files that
	// Dir.Open returns, and retain none of them. See pool.RunWithUnsharedFDTable.
	UnsharedFDTable bool
}

// visit is the state of a pass for one directory.
type visit struct {
	pass             *Pass
	root             *Root
	parent           *visit
	path             string
	entry, reference *model.Entry
	// pendingCount counts the subdirectories, and later the batches, that a ChildrenFirst pass has yet to finish.
	pendingCount atomic.Int32
}

// Visit runs pass over rootEntry and its descendants, except Incomplete directories.
func (r *Root) Visit(ctx context.Context, rootEntry *model.Entry, pass Pass) error {
	first := &visit{pass: &pass, root: r, entry: rootEntry, reference: pass.Reference}
	if pass.UnsharedFDTable {
		return pool.RunWithUnsharedFDTable(ctx, r.Jobs, r.FD, first.startDir)
	}
	return pool.Run(ctx, r.Jobs, first.startDir)
}

func (v *visit) startDir(w *pool.Worker) error {
	if !v.pass.ChildrenFirst {
		return v.processDir(w)
	}
	v.pendingCount.Store(1)
	v.startSubdirs(w, v.listSubdirs())
	return v.finishSubdir(w)
}

// listSubdirs returns the visits of the subdirectories in reverse order, since the pool runs the newest task first.
func (v *visit) listSubdirs() (visits []*visit) {
	for _, child := range slices.Backward(v.entry.Children()) {
		if child.Kind == model.Dir && !child.Incomplete {
			path, reference := relpath.Join(v.path, child.Name), v.reference.FindChild(child.Name)
			visits = append(visits,
				&visit{pass: v.pass, root: v.root, parent: v, path: path, entry: child, reference: reference})
		}
	}
	return visits
}

func (v *visit) startSubdirs(w *pool.Worker, subdirs []*visit) {
	v.pendingCount.Add(int32(len(subdirs)))
	for _, sub := range subdirs {
		w.Go(sub.startDir)
	}
}

func (v *visit) finishSubdir(w *pool.Worker) error {
	if v.pendingCount.Add(-1) > 0 {
		return nil
	}
	v.pendingCount.Store(1)
	if err := v.processDir(w); err != nil {
		return err
	}
	return v.finishBatch(w)
}

func (v *visit) finishBatch(w *pool.Worker) error {
	if !v.pass.ChildrenFirst || v.pendingCount.Add(-1) > 0 || v.parent == nil {
		return nil
	}
	return v.parent.finishSubdir(w)
}

// processDir enters the directory, queues tasks for other workers, and processes the first batch.
func (v *visit) processDir(w *pool.Worker) error {
	pass := v.pass
	if pass.Only != nil && pass.Enter == nil && !slices.ContainsFunc(v.entry.Children(), pass.Only) {
		if !pass.ChildrenFirst {
			v.startSubdirs(w, v.listSubdirs())
		}
		return nil
	}
	d, err := v.openDir()
	if d == nil {
		return err
	}
	defer v.closeDir(w, d)
	d.Worker = w
	if pass.Enter != nil {
		if err := pass.Enter(w, d); err != nil {
			return err
		}
	}
	entries, stat := v.entry.Children(), d.Stat
	if pass.Each == nil && pass.Batch == nil {
		entries = nil
	}
	// The subdirectories are listed before any batch can write to an entry, but queued after the batches:
	// writers contend less in different directories than in the same directory.
	var subdirs []*visit
	if !pass.ChildrenFirst {
		subdirs = v.listSubdirs()
	}
	for len(entries) > batchSize {
		batch := entries[len(entries)-batchSize:]
		entries = entries[:len(entries)-batchSize]
		v.pendingCount.Add(1)
		w.Go(func(w *pool.Worker) error { return v.processLaterBatch(w, stat, batch) })
	}
	v.startSubdirs(w, subdirs)
	return v.processBatch(w, d, entries)
}

// openDir returns nil, nil if it passed the error to Pass.Unreadable.
func (v *visit) openDir() (*Dir, error) {
	d, err := v.root.OpenDir(v.path)
	if err == nil && !v.pass.IgnoreStamps && v.entry.Stamp != (model.Stamp{}) && !IsSameInode(v.entry, d.Stat) {
		d.Close()
		err = d.WrapError("open", "", model.ErrChanged)
	}
	switch {
	case err == nil:
		d.Entry, d.Reference = v.entry, v.reference
		return d, nil
	case v.pass.Unreadable != nil:
		v.pass.Unreadable(v.entry, err)
		return nil, nil
	}
	return nil, err
}

func (v *visit) closeDir(w *pool.Worker, d *Dir) {
	if v.pass.UnsharedFDTable {
		w.Table.CloseDeferred(d.FD)
	} else {
		d.Close() // Close immediately: d may be locked, or about to be deleted.
	}
}

func (v *visit) processLaterBatch(w *pool.Worker, first sys.Stat, entries []*model.Entry) error {
	d, err := v.root.OpenDir(v.path)
	if err != nil {
		return err
	}
	d.Entry, d.Reference, d.Worker = v.entry, v.reference, w
	if d.Stat.IsSameInode(first) {
		err = v.processBatch(w, d, entries)
	} else {
		err = d.WrapError("open", "", model.ErrChanged)
	}
	v.closeDir(w, d)
	if err != nil {
		return err
	}
	return v.finishBatch(w)
}

func (v *visit) processBatch(w *pool.Worker, d *Dir, entries []*model.Entry) error {
	only := v.pass.Only
	for _, entry := range entries {
		if v.pass.Each != nil && (only == nil || only(entry)) {
			if err := v.pass.Each(w, d, entry); err != nil {
				return err
			}
		}
	}
	if v.pass.Batch == nil {
		return nil
	}
	if only != nil {
		entries = slices.DeleteFunc(slices.Clone(entries), func(entry *model.Entry) bool { return !only(entry) })
	}
	return v.pass.Batch(w, d, entries)
}
