//go:build linux && !386

package e2e

import (
	"strings"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// fuseBehaviours make a FUSE loopback mount behave like another filesystem.
var fuseBehaviours = map[string]func(fuse.RawFileSystem) fuse.RawFileSystem{
	"slow":         func(plain fuse.RawFileSystem) fuse.RawFileSystem { return slowOpens{plain} },
	"unreadable":   func(plain fuse.RawFileSystem) fuse.RawFileSystem { return failingReads{plain} },
	"macos-rename": func(plain fuse.RawFileSystem) fuse.RawFileSystem { return macRenames{plain} },
	"ignore-case":  func(plain fuse.RawFileSystem) fuse.RawFileSystem { return &caseInsensitiveFS{RawFileSystem: plain} },
}

func runFuseCommand(ts *testscript.TestScript, _ bool, args []string) {
	root, err := fs.NewLoopbackRoot(ts.MkAbs(args[1]))
	ts.Check(err)
	point := ts.MkAbs(args[2])
	server, err := fuse.NewServer(fuseBehaviours[args[0]](fs.NewNodeFS(root, &fs.Options{NullPermissions: true})), point,
		&fuse.MountOptions{DirectMountStrict: true, AllowOther: true, DisableReadDirPlus: true})
	if err != nil {
		skipScript(ts, "cannot mount FUSE here: "+err.Error())
	}
	go server.Serve()
	ts.Defer(func() { _ = unix.Unmount(point, unix.MNT_DETACH) })
	ts.Check(server.WaitMount())
}

// slowOpens returns EINTR when the caller gets a signal, as mounts of object stores do.
type slowOpens struct{ fuse.RawFileSystem }

func (s slowOpens) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	select {
	case <-cancel:
		return fuse.EINTR
	case <-time.After(50 * time.Millisecond):
		return s.RawFileSystem.Open(cancel, in, out)
	}
}

type failingReads struct{ fuse.RawFileSystem }

func (f failingReads) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if in.Flags&unix.O_ACCMODE == unix.O_RDONLY {
		return fuse.EIO
	}
	return f.RawFileSystem.Open(cancel, in, out)
}

// macRenames fails the rename of a directory without write permission, as macOS does.
type macRenames struct{ fuse.RawFileSystem }

func (m macRenames) Rename(cancel <-chan struct{}, in *fuse.RenameIn, name, newName string) fuse.Status {
	var entry fuse.EntryOut
	if m.Lookup(cancel, &in.InHeader, name, &entry).Ok() && entry.IsDir() && entry.Mode&0o200 == 0 {
		return fuse.EACCES
	}
	return m.RawFileSystem.Rename(cancel, in, name, newName)
}

// caseInsensitiveFS looks up directory names case-insensitively.
type caseInsensitiveFS struct {
	fuse.RawFileSystem
	createdNames sync.Map
}

func (c *caseInsensitiveFS) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	c.createdNames.Store(strings.ToLower(name), name)
	return c.RawFileSystem.Mkdir(cancel, in, name, out)
}

func (c *caseInsensitiveFS) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if created, found := c.createdNames.Load(strings.ToLower(name)); found {
		name = created.(string)
	}
	return c.RawFileSystem.Lookup(cancel, in, name, out)
}
