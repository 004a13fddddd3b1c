package git

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

// NewBlobSource returns a Source that only reads blobs. It is valid until ctx is done.
func (r Repo) NewBlobSource(ctx context.Context) *Source { return &Source{Repo: r, ctx: ctx} }

// HasCommit reports whether the repository has the commit with this full id.
func (r Repo) HasCommit(ctx context.Context, id string) (bool, error) {
	actual, err := r.peelRevision(ctx, id, "^{commit}")
	if errors.Is(err, errNoSuchRevision) {
		return false, nil
	}
	return actual == id, err
}

// readPath returns the absolute path that rev-parse prints for option.
func (r Repo) readPath(ctx context.Context, option string) (string, error) {
	stdout, err := r.readOutput(ctx, "rev-parse", "--path-format=absolute", option)
	return strings.TrimSuffix(stdout, "\n"), err
}

// FindLFSStorage returns the directory in which git-lfs keeps the repository's "objects" directory.
func (r Repo) FindLFSStorage(ctx context.Context) (string, error) {
	stdout, err := r.readOutput(ctx, "config", "--default", "", "--get", "lfs.storage")
	storage := cmp.Or(strings.TrimSuffix(stdout, "\n"), "lfs")
	if err != nil || filepath.IsAbs(storage) {
		return storage, err
	}
	commonDir, err := r.readPath(ctx, "--git-common-dir")
	return filepath.Join(commonDir, storage), err
}

// SubmoduleLayout specifies where the repositories of a commit's submodules may be. The paths need not exist.
type SubmoduleLayout struct {
	// WorkTree is the root of the superproject's work tree, or its git directory if it has none.
	WorkTree string
	// GitDirs maps a submodule's path to its possible git directories.
	GitDirs map[string][]string
}

// ReadSubmoduleLayout returns the layout for a commit whose .gitmodules entry is gitmodules, which may be nil.
func (r Repo) ReadSubmoduleLayout(ctx context.Context, gitmodules *model.Entry) (SubmoduleLayout, error) {
	gitDir, gitDirErr := r.readPath(ctx, "--git-dir")
	commonDir, commonDirErr := r.readPath(ctx, "--git-common-dir")
	isInWorkTree, err := r.readOutput(ctx, "rev-parse", "--is-inside-work-tree")
	layout := SubmoduleLayout{WorkTree: gitDir, GitDirs: map[string][]string{}}
	if err = cmp.Or(gitDirErr, commonDirErr, err); err == nil && isInWorkTree == "true\n" {
		layout.WorkTree, err = r.readPath(ctx, "--show-toplevel")
	}
	if err != nil || gitmodules == nil || gitmodules.Kind != model.File {
		return layout, err
	}
	stdout, err := r.readOutput(ctx, "config", "--blob", FormatID(gitmodules), "--no-includes", "--null", "--list")
	for record := range strings.SplitSeq(stdout, "\x00") {
		key, path, _ := strings.Cut(record, "\n")
		name, isSubmodule := strings.CutPrefix(key, "submodule.")
		if name, isPath := strings.CutSuffix(name, ".path"); isSubmodule && isPath && filepath.IsLocal(name) {
			layout.GitDirs[path] = append(layout.GitDirs[path],
				filepath.Join(gitDir, "modules", name), filepath.Join(commonDir, "modules", name))
		}
	}
	return layout, err
}
