package disk

import (
	"os"
	"os/user"
	"path/filepath"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
)

// OpenForModification opens the directory at path for a command that modifies the tree, and validates it with CheckChangeable.
func OpenForModification(path string, jobs int) (*Root, error) {
	if err := CheckChangeable(path); err != nil {
		return nil, err
	}
	return Open(path, jobs)
}

// CheckChangeable returns an error for the user's home directory and its ancestors.
// It compares inodes, so it also detects an alternative path to the same directory, and a bind mount.
func CheckChangeable(path string) error {
	resolvedPath, err := ResolvePath(path)
	if err != nil {
		return err
	}
	if stat, err := sys.WorkingDir.StatAt(resolvedPath); err == nil && stat.Type == sys.TypeDir {
		for _, home := range listHomeDirs() {
			resolved, _ := filepath.EvalSymlinks(home)
			if ContainsPath(stat, home) || ContainsPath(stat, resolved) {
				return &model.ProtectedError{Path: resolvedPath}
			}
		}
	}
	return nil
}

// listHomeDirs returns "/", which is an ancestor of any home directory, and each path that may be the user's home directory.
func listHomeDirs() []string {
	homeDirs := []string{"/", os.Getenv("HOME")}
	if account, err := user.Current(); err == nil {
		homeDirs = append(homeDirs, account.HomeDir)
	}
	if name := os.Getenv("SUDO_USER"); name != "" {
		if account, err := user.Lookup(name); err == nil {
			homeDirs = append(homeDirs, account.HomeDir)
		}
	}
	return homeDirs
}

// ContainsPath reports whether dir is the directory at an absolute path, or one of its ancestors.
func ContainsPath(dir sys.Stat, path string) bool {
	for ; filepath.IsAbs(path); path = filepath.Dir(path) {
		if stat, err := sys.WorkingDir.StatAt(path); err == nil && stat.IsSameInode(dir) {
			return true
		}
		if path == filepath.Dir(path) {
			break
		}
	}
	return false
}
