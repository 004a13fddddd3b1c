package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/url"
	"os"

	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

const metadataFile = "record.json"

// Metadata is the content of a workspace's record.
type Metadata struct {
	// Name is the base name of DEST.
	Name Path `json:"name"`
	// Identities contains the identity of DEST and, while DEST is being recreated, the identity of its replacement.
	Identities []sys.Identity `json:"identities"`
	// Attributes contains the attributes that DEST had when it became a workspace.
	Attributes sys.Attributes `json:"attributes"`
	// UID and GID are the ids of the process that wrote the record. A user namespace maps the same user to other ids.
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`

	// Layers is the stack of the last stage, bottom first. It is empty in a record of an earlier release.
	Layers []Layer `json:"layers,omitempty"`
	Options
	// Overlay is set while DEST is a mount point, possibly in another mount namespace.
	Overlay *Overlay `json:"overlay"`
	// MountLayers lists the directories that contain the sources of --mounts: cached layers or snapshots.
	MountLayers []Path `json:"mount_layers,omitempty"`

	// The remaining fields describe the last copy that left only the stack in DEST.

	// Finished is the latest ctime of any entry that the copy wrote.
	Finished int64         `json:"finished"`
	Owner    *copier.Owner `json:"owner"`
	// Time is the mtime that the copy set on DEST. Blocks is the block count of DEST itself.
	Time   int64 `json:"time"`
	Blocks int64 `json:"blocks"`
}

// Layer is one snapshot of a workspace's stack.
type Layer struct {
	Digest manifest.Digest `json:"digest"`
	// Path is the absolute path of the snapshot. Its parent is the store, if it is in one.
	Path Path `json:"path"`
}

// Options are the flags of the last stage that affect later commands.
type Options struct {
	// GitInit is set if stage created the .git directory in DEST.
	GitInit bool `json:"git_init"`
	Mounts  bool `json:"mounts,omitempty"`
	// Mtime is the value of --mtime, or "" for the default.
	Mtime string `json:"mtime,omitempty"`
}

// Overlay describes an overlayfs mount.
type Overlay struct {
	// Run is the name, in the record directory, of the directory that contains the upper directory.
	Run string `json:"run"`
	// Snapshots lists the digests of the stack in hex, and CachedLayers the paths of its cached layers, bottom first.
	Snapshots    []string `json:"snapshots"`
	CachedLayers []Path   `json:"staged"`
	// HasPrivateLayer is set if Run also contains the topmost lower layer. CachedLayers then covers a prefix of the stack.
	HasPrivateLayer bool `json:"private_layer,omitempty"`
	// UserAttributes is set if overlayfs uses user.overlay.* attributes, as in a user namespace.
	UserAttributes bool `json:"user_attributes"`
	// BootID identifies the boot of the mount, whose writes are never synced. It is empty in a record of an earlier release.
	BootID string `json:"boot_id,omitempty"`
}

// Path is a path whose JSON encoding preserves bytes that are not UTF-8.
type Path string

// MarshalText percent-encodes p.
func (p Path) MarshalText() ([]byte, error) { return []byte(url.PathEscape(string(p))), nil }

// UnmarshalText decodes the result of MarshalText.
func (p *Path) UnmarshalText(escaped []byte) error {
	path, err := url.PathUnescape(string(escaped))
	*p = Path(path)
	return err
}

// SetStack records the stack and the options of a stage. Record.Save writes them.
func (m *Metadata) SetStack(layers []Layer, options Options) { m.Layers, m.Options = layers, options }

// HasLayer reports whether digest is a layer of the recorded stack, and returns true if the record has no stack.
func (m *Metadata) HasLayer(digest manifest.Digest) bool {
	for _, layer := range m.Layers {
		if digest.Accepts(layer.Digest) {
			return true
		}
	}
	return len(m.Layers) == 0
}

// readMetadata returns the zero Metadata, which matches no directory, if the file is missing or malformed.
func readMetadata(dir *disk.Root) (stored Metadata) {
	fd, err := dir.FD.OpenFile(metadataFile)
	if err != nil {
		return Metadata{}
	}
	file := os.NewFile(uintptr(fd), metadataFile)
	defer file.Close()
	if json.NewDecoder(io.NewSectionReader(file, 0, math.MaxInt32)).Decode(&stored) != nil {
		return Metadata{}
	}
	if stored.Attributes.UID == stored.UID {
		stored.Attributes.UID = uint32(os.Geteuid())
	}
	if stored.Attributes.GID == stored.GID {
		stored.Attributes.GID = uint32(os.Getegid())
	}
	return stored
}

// write overwrites the metadata file in place, which allocates no block on a full disk unless the file grows.
func (m Metadata) write(dir *disk.Root) error {
	m.UID, m.GID = uint32(os.Geteuid()), uint32(os.Getegid())
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	fd, err := dir.FD.OpenToOverwrite(metadataFile, 0o600)
	if err == nil {
		err = errors.Join(overwritePadded(fd, append(data, '\n')), fd.Close())
	}
	return dir.WrapError("write", metadataFile, err)
}

// overwritePadded replaces the content of fd with data and trailing spaces.
// It extends the file first, so that ENOSPC leaves the previous content readable.
func overwritePadded(fd sys.FD, data []byte) error {
	stat, err := fd.Stat()
	if err != nil {
		return err
	}
	growth := len(data) - int(stat.Size)
	if growth > 0 && stat.Size > 0 {
		if err := fd.WriteAt(bytes.Repeat([]byte{' '}, growth), stat.Size); err != nil {
			return err
		}
	}
	return fd.WriteAt(append(data, bytes.Repeat([]byte{' '}, max(0, -growth))...), 0)
}
