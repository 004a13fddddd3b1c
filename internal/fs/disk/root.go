// Package disk contains the directory walker, and the other primitives that access a tree on disk.
// Below a Root, every entry is opened relative to a descriptor and through no symlink.
// Absolute paths are used only in messages.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// ErrPlatform is the error that CheckPlatform returns on an unsupported platform.
var ErrPlatform = errors.New("trees on disk are not supported on " + runtime.GOOS +
	", only audits of git sources and archives")

// ComponentError is the error for a path whose parent is not a directory.
type ComponentError = model.ComponentError

// Root is an open directory and the tree below it.
type Root struct {
	// Path is absolute and contains no symlink.
	Path string
	FD   sys.FD
	// Stat is the directory's status when it was opened.
	Stat sys.Stat
	// Jobs is the number of workers for passes over the tree; 0 selects a default.
	Jobs int

	// mountTable is used only where a stat does not identify a mount point.
	mountTable func() (map[string]bool, error)
	leases     leaseWait
	// opened is the result of sys.ReadFileClock when the root was opened.
	opened          int64
	ctimeIsReliable func() bool
	// sharingStore is the path of the store whose objects may be hard-linked into this tree, or "".
	sharingStore string
}

// CheckPlatform returns ErrPlatform if this platform does not have the system calls for trees on disk.
func CheckPlatform() error {
	if sys.Supported {
		return nil
	}
	return ErrPlatform
}

// ResolvePath makes path absolute and resolves its parents as the kernel would, but not
// its last component. Components that do not exist are not modified.
func ResolvePath(path string) (string, error) {
	if err := CheckPlatform(); err != nil {
		return "", err
	}
	if path == "" {
		return "", usage.Errorf("path must not be empty")
	}
	if !filepath.IsAbs(path) {
		// filepath.Abs is unsuitable: it removes "link/.." lexically, and uses $PWD, which may end in a symlink.
		workingDir, err := syscall.Getwd()
		if err != nil {
			return "", fmt.Errorf("get the current directory: %w", err)
		}
		path = workingDir + "/" + path
	}
	for strings.HasSuffix(path, "/") || strings.HasSuffix(path, "/.") {
		path = path[:len(path)-1]
	}
	parent, name := filepath.Split(path)
	if parent == "" {
		return "/", nil
	}
	resolved, err := filepath.EvalSymlinks(parent)
	if errors.Is(err, fs.ErrNotExist) && name != ".." {
		resolved, err = ResolvePath(parent)
	}
	return filepath.Join(resolved, name), err
}

// Open opens the directory at path. Only its parents may be symlinks.
func Open(path string, jobs int) (*Root, error) {
	resolvedPath, err := ResolvePath(path)
	if err != nil {
		return nil, err
	}
	fd, err := sys.OpenDirPath(resolvedPath)
	if err != nil {
		if linkErr := checkNotSymlink(resolvedPath); linkErr != nil {
			return nil, linkErr
		}
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return newRoot(resolvedPath, fd, jobs)
}

// OpenStrict is like Open, but fails if any component of path is a symlink.
func OpenStrict(path string, jobs int) (*Root, error) {
	resolvedPath, err := ResolvePath(path)
	if err != nil {
		return nil, err
	}
	fd, err := sys.WorkingDir.OpenDirNoSymlinks(path)
	if err == nil {
		return newRoot(resolvedPath, fd, jobs)
	}
	for end := 1; end <= len(path); end++ {
		if end == len(path) || path[end] == '/' {
			if linkErr := checkNotSymlink(path[:end]); linkErr != nil {
				linkErr.Real, _ = filepath.EvalSymlinks(resolvedPath)
				return nil, linkErr
			}
		}
	}
	return nil, &fs.PathError{Op: "open", Path: path, Err: err}
}

func checkNotSymlink(path string) *model.RootLinkError {
	if target, _ := os.Readlink(path); target == "" {
		return nil
	}
	resolved, _ := filepath.EvalSymlinks(path)
	return &model.RootLinkError{Link: path, Real: resolved}
}

func newRoot(path string, fd sys.FD, jobs int) (*Root, error) {
	stat, err := fd.StatDir()
	if err != nil {
		_ = fd.Close()
		return nil, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	root := &Root{Path: path, FD: fd, Stat: stat, Jobs: jobs, opened: sys.ReadFileClock(), sharingStore: findSharingStore(path)}
	root.ctimeIsReliable = sync.OnceValue(fd.IsCtimeReliable)
	root.mountTable = sync.OnceValues(root.readMountTable)
	return root, nil
}

// OpenSubRoot opens the directory at a clean path below r as a separate Root.
func (r *Root) OpenSubRoot(path string) (*Root, error) {
	fd, err := r.openDir(path)
	if err == nil {
		return newRoot(r.Abs(path), fd, r.Jobs)
	}
	if _, statErr := r.StatPath(path + "/."); statErr != nil && !errors.Is(statErr, fs.ErrNotExist) {
		return nil, statErr
	}
	return nil, &fs.PathError{Op: "open", Path: r.Abs(path), Err: err}
}

// StatPath returns the status of the entry at a clean path. It returns a ComponentError if a parent is not a directory.
func (r *Root) StatPath(path string) (sys.Stat, error) {
	parent, name := relpath.Split(path)
	fd, err := r.openDir(parent)
	if errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENOTDIR) {
		stat, err := r.StatPath(parent)
		if err != nil {
			return stat, err
		}
		return stat, &ComponentError{Path: parent, Actual: GetKind(stat.Type), Expected: model.Dir}
	}
	var stat sys.Stat
	if err == nil {
		stat, err = fd.StatAt(name)
		_ = fd.Close()
	}
	if err != nil {
		return stat, &fs.PathError{Op: "stat", Path: r.Abs(path), Err: err}
	}
	return stat, nil
}

func (r *Root) openDir(path string) (sys.FD, error) {
	if path == "" {
		path = "."
	}
	return r.FD.OpenDir(path)
}

// Close closes the root directory, and releases any lock on it.
func (r *Root) Close() { _ = r.FD.Close() }

// Abs returns the absolute path of an entry.
func (r *Root) Abs(path string) string { return filepath.Join(r.Path, path) }

// IsFrozen reports whether the root directory had no write bit when it was opened.
func (r *Root) IsFrozen() bool { return r.Stat.Mode&0o222 == 0 }

// CheckNotMoved fails if the root's path no longer refers to the open directory.
func (r *Root) CheckNotMoved() error {
	stat, err := sys.WorkingDir.StatAt(r.Path)
	if err == nil && !stat.IsSameInode(r.Stat) {
		err = model.ErrChanged
	}
	return r.WrapError("check", "", err)
}

// WrapError adds op and the entry's path to err, and returns nil if err is nil. The entry must be known to have existed,
// so its absence is reported as model.ErrChanged. To test whether an entry exists, use FindDir or Dir.Load.
func (r *Root) WrapError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	if isAbsent(err) {
		err = fmt.Errorf("%w (%s)", model.ErrChanged, err.Error())
	}
	return &fs.PathError{Op: op, Path: r.Abs(path), Err: err}
}

// isAbsent reports whether err means that a name does not exist, or has an unexpected file type.
func isAbsent(err error) bool {
	absent := []error{syscall.ENOENT, syscall.ELOOP, syscall.ENOTDIR, syscall.ENXIO, syscall.EISDIR}
	return slices.ContainsFunc(absent, func(errno error) bool { return errors.Is(err, errno) })
}
