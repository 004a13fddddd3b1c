// Package overlay mounts a workspace with overlayfs, manages the store's layer cache, and reads a run's changes
// from the upper directory.
//
// A frozen snapshot cannot be a lower layer, since the workspace would show its modes and its owner. So each layer
// of a stack is copied once for each owner into a directory of the store, which all workspaces share:
//
//	.snapfreeze-staged-DIGEST-KEY/
//	    tree/        the difference between the stack up to this layer and the stack below it
//	    manifest     the listing of tree/, without its whiteouts
//	    index.json   a layerIndex
//	    links-*      exists if the stack's symlinks passed the check with one list of allowed targets
//
// Entries that cannot be shared, such as those with current mtimes, are stored in a private topmost layer. It is a sibling of
// the upper directory, in the workspace's record directory:
//
//	run-ID/{lower,upper,work}/
package overlay

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
)

// Request specifies which stack to mount, and how.
type Request struct {
	// Chain must remain open until the Layers are closed.
	Chain *snapshot.Chain
	Owner *copier.Owner
	// AllowTarget contains the patterns with which the caller checks the stack's symlinks.
	AllowTarget []string
	GitInit     bool
	Mtime       snapshot.MtimeMode
	// Atime is the atime of every entry.
	Atime time.Time
}

// Layers contains the lower layers of one stack.
type Layers struct {
	Request
	// slots has an element for each snapshot of the longest prefix of the stack that the cache can represent.
	slots  []cacheSlot
	epochs []string
	// cached contains the open layers, bottom first. A cached repository is an additional, last layer.
	cached          []*cachedLayer
	hasPrivateLayer bool
	isComplete      bool

	// The remaining fields are set together with isComplete, or by Prepare.
	digests   []manifest.Digest
	rootMode  uint16
	rootMtime time.Time
}

// FindLayers opens the cached layers of a stack, if all of them exist. It reads no manifest and writes nothing.
func FindLayers(ctx context.Context, request Request) (*Layers, error) {
	l := &Layers{Request: request}
	if err := l.assignSlots(); err != nil {
		return nil, err
	}
	chain := l.Chain
	l.hasPrivateLayer = len(l.slots) < len(chain.Roots) || chain.Tasks.HasCurrentMtimes(l.Mtime, chain.ArgumentCount)
	if l.hasPrivateLayer {
		return l, nil
	}
	if err := l.openCachedLayers(ctx); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Layers) assignSlots() error {
	key, err := formatOwnerKey(l.Owner)
	if err != nil {
		return err
	}
	epochsByDevice := map[uint32]string{}
	for index, root := range l.Chain.Roots {
		task := l.Chain.Tasks[index]
		if len(task.Removed)+len(task.Replace) > 0 && root.FD.IsOverlay() {
			break // A whiteout cannot be created on overlayfs.
		}
		if epochsByDevice[root.Stat.Device] == "" {
			if epochsByDevice[root.Stat.Device], err = readEpoch(root.Stat.Device); err != nil {
				return err
			}
		}
		epoch := epochsByDevice[root.Stat.Device]
		key += fmt.Sprintf(" %s:%o", filepath.Base(root.Path), root.Stat.Mode)
		if task.PreservesMtimes() && l.Mtime == snapshot.MtimeFixed {
			key += ":fixed"
		}
		l.slots, l.epochs = append(l.slots, cacheSlot{snapshot: root, key: key + " " + epoch}), append(l.epochs, epoch)
	}
	return nil
}

// getRepositorySlot requires all other layers in l.cached. The repository's index has
// their inode numbers and ctimes, and the owner's ids in this user namespace.
func (l *Layers) getRepositorySlot() cacheSlot {
	slot := l.slots[len(l.slots)-1]
	slot.key += fmt.Sprint(" git ", os.Geteuid(), os.Getegid(), l.Owner)
	for _, layer := range l.cached {
		slot.key += " " + layer.index.Stamp
	}
	return slot
}

// openCachedLayers sets l.isComplete if no layer is missing.
func (l *Layers) openCachedLayers(ctx context.Context) error {
	open := func(slot cacheSlot) (found bool, err error) {
		layer, _, err := slot.findLayer(ctx, false)
		if layer != nil {
			l.cached = append(l.cached, layer)
		}
		return layer != nil, err
	}
	for _, slot := range l.slots {
		if found, err := open(slot); !found {
			return err
		}
	}
	top := l.cached[len(l.cached)-1]
	if l.GitInit {
		if found, err := open(l.getRepositorySlot()); !found {
			return err
		}
	}
	_, err := top.FD.StatAt(l.formatLinksMarker())
	l.isComplete = err == nil
	l.digests, l.rootMode, l.rootMtime = top.index.Layers, top.index.RootMode, time.Unix(0, top.index.RootMtime)
	return nil
}

func (l *Layers) formatLinksMarker() string {
	return "links-" + hashKey(strings.Join(l.AllowTarget, "\x00"))
}

// IsComplete reports whether the stack can be mounted without its manifests:
// every layer is cached, and its symlinks have passed the check with l.AllowTarget.
func (l *Layers) IsComplete() bool { return l.isComplete }

// Digests returns the digests of the stack, bottom first. It requires IsComplete, or a call of Prepare.
func (l *Layers) Digests() []manifest.Digest { return l.digests }

// RootMode returns the mode of the stack's root. It requires IsComplete, or a call of Prepare.
func (l *Layers) RootMode() uint16 { return l.rootMode }

// Close unlocks the cached layers.
func (l *Layers) Close() {
	for _, layer := range l.cached {
		layer.Close()
	}
	l.cached = nil
}
