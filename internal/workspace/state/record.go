// Package state stores the record of a workspace in a private sibling directory, which the run cannot access.
package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

const (
	recordKind      = "workspace"
	recordDirPrefix = disk.TempPrefix + recordKind + "-"
)

func formatRecordDirName(workspaceName string) string {
	return disk.FormatTempName(workspaceName, recordKind)
}

// Record is a locked record. Other stages of its workspace wait until it is closed.
type Record struct {
	Metadata
	// Valid is set if Metadata describes the directory that is at DEST now.
	Valid bool
	// Mounted is set if one of the record's overlays is mounted at DEST.
	Mounted bool
	// Dir is the record directory. It is nil if no record can be written, and Unavailable is then the cause.
	Dir         *disk.Root
	Unavailable error
	// Parent contains DEST and the record directory. Siblings lists its entries.
	Parent   *disk.Root
	Siblings []string
}

var (
	errNotPrivate = errors.New("the record directory belongs to another user, or is writable by group or others")
	errNoIdentity = errors.New("the filesystem provides neither a birth time nor a file handle for directories")
)

// Open locks and reads the record of the workspace at dest. With create, it creates a missing record directory.
func Open(ctx context.Context, dest string, jobs int, create bool) (*Record, error) {
	r := &Record{Metadata: Metadata{Name: Path(filepath.Base(dest))}}
	r.Parent, r.Unavailable = disk.Open(filepath.Dir(dest), jobs)
	if r.Parent == nil {
		return r, nil
	}
	r.Dir, r.Unavailable = r.lockDir(ctx, formatRecordDirName(filepath.Base(dest)), create)
	if r.Dir == nil && (ctx.Err() != nil || errors.Is(r.Unavailable, disk.ErrLocked)) {
		r.Close(ctx)
		return nil, errors.Join(ctx.Err(), r.Unavailable)
	}
	r.Siblings = r.Parent.TryListNames("")
	if r.Dir != nil {
		stored := readMetadata(r.Dir)
		if valid, mountedRun := stored.validate(r.Dir.Path); valid {
			r.Metadata, r.Valid, r.Mounted = stored, true, mountedRun != ""
		}
	}
	if !r.Valid && strings.HasPrefix(sys.ReadOverlaySource(dest), FormatMountSource(formatRecordDirName(string(r.Name)), "")) {
		r.Close(ctx)
		return nil, fmt.Errorf("open workspace %s: the record of its overlay was deleted; run umount on it, and retry", dest)
	}
	return r, nil
}

// lockDir opens the record directory, and waits for its lock.
func (r *Record) lockDir(ctx context.Context, name string, create bool) (*disk.Root, error) {
	for ctx.Err() == nil {
		created := false
		if create {
			err := r.Parent.FD.Mkdir(name, 0o700)
			if err != nil && !errors.Is(err, fs.ErrExist) {
				return nil, r.Parent.WrapError("mkdir", name, err)
			}
			created = err == nil
		}
		dir, err := r.Parent.OpenSubRoot(name)
		if errors.Is(err, fs.ErrNotExist) && create {
			continue
		} else if err != nil {
			return nil, err
		}
		if !isPrivate(dir.Stat) {
			dir.Close()
			if created {
				_ = r.Parent.FD.Rmdir(name) // The filesystem ignores modes.
			}
			return nil, errNotPrivate
		}
		err = dir.Lock(ctx)
		if err == nil && dir.CheckNotMoved() == nil {
			return dir, nil
		}
		dir.Close()
		if err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

func isPrivate(stat sys.Stat) bool { return int(stat.UID) == os.Geteuid() && stat.Mode&0o022 == 0 }

// InitRecord initializes the record for root, which is DEST or will be renamed to it. On failure it sets r.Unavailable.
func (r *Record) InitRecord(root *disk.Root) {
	if r.Dir == nil {
		return
	}
	r.Metadata = Metadata{Name: r.Name}
	var err error
	r.Attributes, err = root.FD.ReadAttributes()
	if err == nil {
		r.Attributes.Mode |= 0o700
		err = r.AddIdentity(root)
	}
	r.Unavailable, r.Valid = err, err == nil
}

// AddIdentity makes the record valid for root, which is DEST or will be renamed to it.
func (r *Record) AddIdentity(root *disk.Root) error {
	identity, err := sys.WorkingDir.IdentifyAt(root.Path)
	if err == nil && !identity.IsUnique() {
		err = errNoIdentity
	}
	r.Identities = append(r.Identities[max(0, len(r.Identities)-1):], identity)
	return err
}

// SetOwner records owner, unless it is nil, as the owner of DEST.
func (r *Record) SetOwner(owner *copier.Owner) {
	if owner == nil {
		return
	}
	r.Attributes.UID = uint32(owner.UID)
	if group := copier.ResolveGID(owner); group >= 0 {
		r.Attributes.GID = uint32(group)
	}
}

// IsCtimeTrusted reports whether a ctime up to r.Finished proves that an entry of root is unchanged since a stage for owner.
func (r *Record) IsCtimeTrusted(root *disk.Root, owner *copier.Owner) bool {
	sameOwner := r.Owner == nil && owner == nil || r.Owner != nil && owner != nil && *r.Owner == *owner
	clockWentBack := time.Now().UnixNano() < r.Finished || root.Stat.Ctime < r.Finished
	return r.Valid && sameOwner && !clockWentBack && root.FD.IsCtimeReliable()
}

// Save writes r.Metadata. If that fails and no earlier version is valid, it clears r.Valid.
func (r *Record) Save() error {
	if !r.Valid {
		return r.Unavailable
	}
	err := r.write(r.Dir)
	if err != nil {
		r.Valid, _ = readMetadata(r.Dir).validate(r.Dir.Path)
		r.Unavailable = err
		return err
	}
	r.writeGitignore()
	return nil
}

// writeGitignore hides the record directory from an enclosing repository. If the disk is full, the next Save retries.
func (r *Record) writeGitignore() {
	const name = ".gitignore"
	err := r.Dir.Dir().Create(name, 0o600, func(fd sys.FD) error { return fd.WriteAt([]byte("*\n"), 0) })
	if err != nil && !errors.Is(err, fs.ErrExist) {
		_ = r.Dir.FD.Unlink(name)
	}
}

// Path returns the path of DEST. r.Parent must be set.
func (r *Record) Path() string { return r.Parent.Abs(string(r.Name)) }

// Close unlocks the record, and deletes it if it is not valid. If that fails, a later RemoveOrphans deletes it.
func (r *Record) Close(ctx context.Context) {
	if r.Dir != nil {
		if !r.Valid || !r.Mounted && !r.matchesDest() {
			_ = r.Parent.Dir().RemoveAll(context.WithoutCancel(ctx), filepath.Base(r.Dir.Path))
		}
		r.Dir.Close()
	}
	if r.Parent != nil {
		r.Parent.Close()
	}
}

func (r *Record) matchesDest() bool {
	valid, _ := r.validate(r.Dir.Path)
	return valid
}

// RemoveOrphans deletes the records in r.Parent whose workspaces no longer exist. Errors are ignored: an orphan only uses disk space.
func (r *Record) RemoveOrphans(ctx context.Context) {
	orphans := map[string]bool{}
	for _, name := range r.Siblings {
		if strings.HasPrefix(name, recordDirPrefix) {
			orphans[name] = true
		}
	}
	delete(orphans, formatRecordDirName(string(r.Name)))
	for _, name := range r.Siblings {
		if len(orphans) > 0 {
			delete(orphans, formatRecordDirName(name))
		}
	}
	for name := range orphans {
		dir, err := r.Parent.OpenSubRoot(name)
		if err != nil {
			continue
		}
		if locked, _ := dir.FD.TryLock(); locked && isPrivate(dir.Stat) && dir.CheckNotMoved() == nil {
			stored := readMetadata(dir)
			if valid, _ := stored.validate(dir.Path); !valid && !r.isRenamedOverlay(&stored) {
				_ = r.Parent.Dir().RemoveAll(ctx, name)
			}
		}
		dir.Close()
	}
}

// isRenamedOverlay reports whether the mount point of stored's overlay has another name in r.Parent.
// Its record then contains the only copy of a run, which --resume can mount once the name is restored.
func (r *Record) isRenamedOverlay(stored *Metadata) bool {
	return stored.Overlay != nil && slices.ContainsFunc(r.Siblings, func(name string) bool {
		identity, err := r.Parent.FD.IdentifyAt(name)
		return err == nil && slices.ContainsFunc(stored.Identities, identity.Equal)
	})
}
