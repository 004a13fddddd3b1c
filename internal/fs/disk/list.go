package disk

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// listBufferSize is small enough that the directory entries of one system call fit in the L1 cache.
const listBufferSize = 32 << 10

// Skip selects the names that a listing omits. It must not retain its name argument.
type Skip = relpath.Filter

// listing is a reusable buffer for reading one directory.
type listing struct {
	names   []byte
	records []direntRecord
}

type direntRecord struct {
	// key contains the first bytes after the common prefix of all names. These bytes determine the result of most comparisons.
	key      uint64
	start    uint32
	length   uint16
	fileType sys.Type
}

var listingPool = sync.Pool{New: func() any { return new(listing) }}

func (l *listing) getName(r direntRecord) []byte { return l.names[r.start:][:r.length] }

func (l *listing) sortRecords() {
	if len(l.records) < 2 {
		return
	}
	shared := l.getName(l.records[0])
	for _, r := range l.records {
		for !bytes.HasPrefix(l.getName(r), shared) {
			shared = shared[:len(shared)-1]
		}
	}
	for i, r := range l.records {
		var key [8]byte
		copy(key[:], l.getName(r)[len(shared):])
		l.records[i].key = binary.BigEndian.Uint64(key[:])
	}
	slices.SortFunc(l.records, func(a, b direntRecord) int {
		if a.key != b.key {
			return cmp.Compare(a.key, b.key)
		}
		return bytes.Compare(l.getName(a), l.getName(b))
	})
}

// forEachName calls each for every name that skip does not select, until each returns false.
func (d *Dir) forEachName(w *pool.Worker, skip Skip, each func(name string, fileType sys.Type) bool) error {
	return d.WrapError("list", "", d.FD.List(w.Buffer[:listBufferSize], func(raw []byte, fileType sys.Type) bool {
		name := unsafe.String(unsafe.SliceData(raw), len(raw))
		if fileType == sys.TypeUnknown && skip != nil {
			stat, _ := d.FD.StatAt(name) // After a failure the type remains unknown, and the caller reports it.
			fileType = stat.Type
		}
		return skip != nil && skip(d.Path, name, fileType == sys.TypeDir) || each(name, fileType)
	}))
}

// listEntries returns up to limit entries, with their names and kinds, sorted by name.
func (d *Dir) listEntries(w *pool.Worker, skip Skip, limit int64) ([]*model.Entry, error) {
	l := listingPool.Get().(*listing)
	defer listingPool.Put(l)
	l.names, l.records = l.names[:0], l.records[:0]
	err := d.forEachName(w, skip, func(name string, fileType sys.Type) bool {
		l.records = append(l.records,
			direntRecord{start: uint32(len(l.names)), length: uint16(len(name)), fileType: fileType})
		l.names = append(l.names, name...)
		return int64(len(l.records)) < limit
	})
	if err != nil {
		return nil, err
	}
	l.sortRecords()

	// Entries and names are allocated in the order in which every later pass reads them.
	var names strings.Builder
	names.Grow(len(l.names))
	slab := make([]model.Entry, len(l.records))
	entries := make([]*model.Entry, len(slab))
	for i, r := range l.records {
		names.Write(l.getName(r))
		name := names.String()[names.Len()-int(r.length):]
		if i > 0 && name == slab[i-1].Name {
			return nil, d.WrapError("list", name, model.ErrChanged)
		}
		if r.fileType == sys.TypeUnknown {
			stat, err := d.FD.StatAt(name)
			if err != nil {
				return nil, d.WrapError("stat", name, err)
			}
			r.fileType = stat.Type
		}
		slab[i].Name, slab[i].Kind = name, GetKind(r.fileType)
		entries[i] = &slab[i]
	}
	return entries, nil
}

// ListNames lists the directory at a clean path below r, unsorted.
func (r *Root) ListNames(path string) (names []string, err error) {
	d, err := r.OpenDir(path)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	err = d.FD.List(make([]byte, listBufferSize), func(name []byte, _ sys.Type) bool {
		names = append(names, string(name))
		return true
	})
	return names, d.WrapError("list", "", err)
}

// TryListNames is like ListNames, but ignores errors.
func (r *Root) TryListNames(path string) []string {
	names, _ := r.ListNames(path)
	return names
}

// IsListingUnchanged reports whether d's timestamps prove that its entries equal the scan's listing, so that CheckListing
// can be skipped. now is d's stat after any chmod; a chmod masks an earlier change in ctime, but not in mtime.
func (d *Dir) IsListingUnchanged(now sys.Stat) bool {
	scanned, root := d.Entry.Stamp, d.Root
	if newStamp(d.Stat) != scanned || now.Mtime != scanned.Mtime || scanned.Device != root.Stat.Device {
		return false
	}
	// A change within the same tick of the filesystem's clock would not have altered the timestamps.
	tickEnd := max(scanned.Ctime, scanned.Mtime)
	if second := int64(time.Second); scanned.Ctime%second == 0 {
		tickEnd += second
	}
	return tickEnd < root.opened && root.ctimeIsReliable()
}

// CheckListing lists the directory again, and fails if the names or kinds differ from the children of d.Entry.
func (d *Dir) CheckListing(w *pool.Worker, skip Skip) error {
	var changed error
	count := 0
	err := d.forEachName(w, skip, func(name string, fileType sys.Type) bool {
		count++
		if entry := d.Entry.FindChild(name); entry == nil || fileType != sys.TypeUnknown && entry.Kind != GetKind(fileType) {
			changed = d.WrapError("check", name, model.ErrChanged)
		}
		return changed == nil
	})
	if err != nil {
		return err
	}
	if changed == nil && count != len(d.Entry.Children()) {
		return d.WrapError("check", "", model.ErrChanged)
	}
	return changed
}

// CheckLink fails if entry is a symlink whose target on disk has changed.
func (d *Dir) CheckLink(w *pool.Worker, entry *model.Entry) error {
	if entry.Kind != model.Link {
		return nil
	}
	target, err := d.readLink(w, entry.Name)
	if err == nil && target != entry.Target() {
		err = d.WrapError("check", entry.Name, model.ErrChanged)
	}
	return err
}

// CheckEntry fails if a symlink's target or a file's stat has changed since the scan, or if a file does not have mode.
func (d *Dir) CheckEntry(w *pool.Worker, entry *model.Entry, mode uint16) error {
	if entry.Kind != model.File {
		return d.CheckLink(w, entry)
	}
	stat, err := d.FD.StatAt(entry.Name)
	if err == nil && (!IsUnchanged(entry, d.Root.maskSharing(stat)) || stat.Mode != mode) {
		err = model.ErrChanged
	}
	return d.WrapError("check", entry.Name, err)
}
