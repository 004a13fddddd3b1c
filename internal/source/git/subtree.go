package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
)

// Subtree is the directory of a commit that corresponds to Repo.Dir.
type Subtree struct {
	CommitID string
	// Prefix is the directory's path from the repository's root, without a trailing slash. The root is "".
	Prefix string
	// TreeID is the Source.Revision that lists the directory. For the root it equals CommitID.
	TreeID string
}

// NotInCommitError reports that a commit has no directory that corresponds to Repo.Dir.
type NotInCommitError struct{ Dir, CommitID, Prefix string }

func (e *NotInCommitError) Error() string {
	return fmt.Sprintf("commit %s has no directory %q, which is the path of %q in its repository",
		AbbreviateID(e.CommitID), e.Prefix, e.Dir)
}

// ResolveSubtree returns r.Dir's subtree of the commit that revision names, or a *NotInCommitError.
// A directory may exist only in the commit; r.Dir then becomes its nearest existing parent, so that git can run there.
func (r *Repo) ResolveSubtree(ctx context.Context, revision string) (Subtree, error) {
	requestedDir := r.Dir
	var missingPath string
	r.Dir, missingPath = splitExistingDirectory(r.Dir)
	var prefix string
	prefixErr := make(chan error, 1)
	go func() {
		var err error
		prefix, err = r.FindPrefix(ctx)
		prefixErr <- err
	}()
	commitID, err := r.ResolveCommit(ctx, revision)
	if otherErr := <-prefixErr; err == nil {
		err = otherErr
	}
	if err != nil {
		return Subtree{}, err
	}
	subtree, err := r.LookupSubtree(ctx, commitID, path.Join(prefix, missingPath))
	if notInCommit, ok := errors.AsType[*NotInCommitError](err); ok {
		notInCommit.Dir = requestedDir
	}
	return subtree, err
}

// splitExistingDirectory splits dir into its longest prefix that is a directory, and the remaining components.
func splitExistingDirectory(dir string) (existingDir, missingPath string) {
	for {
		info, err := os.Stat(dir)
		isMissing := err == nil && !info.IsDir() || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
		parent, name := filepath.Split(strings.TrimRight(dir, "/"))
		if !isMissing || name == "" || name == ".." { // Git reports any other error.
			return dir, missingPath
		}
		dir, missingPath = parent, path.Join(name, missingPath)
	}
}

// LookupSubtree returns the subtree at prefix in the commit commitID, or a *NotInCommitError.
func (r Repo) LookupSubtree(ctx context.Context, commitID, prefix string) (Subtree, error) {
	if prefix == "" {
		return Subtree{CommitID: commitID, TreeID: commitID}, nil
	}
	entry, err := r.LookupEntry(ctx, commitID, prefix)
	if err != nil {
		return Subtree{}, err
	}
	if entry == nil || !isTree(entry) {
		return Subtree{}, &NotInCommitError{Dir: r.Dir, CommitID: commitID, Prefix: prefix}
	}
	return Subtree{CommitID: commitID, Prefix: prefix, TreeID: FormatID(entry)}, nil
}

// LookupEntry returns the entry at path in a commit or tree, without children, size or symlink target.
// It returns nil if path does not exist.
func (r Repo) LookupEntry(ctx context.Context, id, path string) (entry *model.Entry, err error) {
	err = r.streamOutput(ctx, nil, func(output *bufio.Reader) error {
		return forEachRecord(output, func(record []byte) error {
			fields, listedPath, ok := splitListing(record)
			if entry != nil { // A crafted tree can contain duplicate names.
				return newMalformedError(record)
			}
			entry = &model.Entry{Name: path[strings.LastIndexByte(path, '/')+1:]}
			if !ok || string(listedPath) != path || !parseObject(entry, fields[0], fields[2]) {
				return newMalformedError(record)
			}
			return nil
		})
	}, "ls-tree", "-z", "--full-tree", id, "--", ":(top,literal)"+path)
	return entry, err
}

// FindPrefix returns the path of r.Dir from the root of its work tree, without a trailing slash.
// It is "" for that root and for the git directory itself.
func (r Repo) FindPrefix(ctx context.Context) (string, error) {
	r.ignoresInheritedRepository = canDiscoverInheritedRepository(ctx, r.getDir())
	stdout, err := r.readOutput(ctx, "rev-parse", "--is-inside-work-tree", "--show-prefix")
	if err != nil {
		return "", err
	}
	isInWorkTree, prefix, _ := strings.Cut(stdout, "\n")
	if isInWorkTree != "true" && !IsGitDirectory(r.getDir()) {
		return "", fmt.Errorf("%q is neither in a work tree nor a git directory; name the repository's root", r.Dir)
	}
	return strings.TrimSuffix(strings.TrimSuffix(prefix, "\n"), "/"), nil
}
