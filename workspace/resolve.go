package workspace

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// ResolveOptions are the settings of Resolve.
type ResolveOptions struct {
	// Write treats the paths as destinations, which need not exist.
	Write bool
}

// Resolved is the result of Resolve.
type Resolved struct {
	// Paths contains the absolute real path of each input path, or "" for a rejected path.
	Paths    []string
	Findings audit.Findings
}

// Resolve returns the real path of each path, which is relative to root or absolute below it. It follows
// symlinks as the kernel would, and refuses a path that leaves root at any step. The result is valid until the tree changes.
func Resolve(ctx context.Context, root string, paths []string, options ResolveOptions) (result Resolved, err error) {
	findings := (*rules.Findings)(&result.Findings)
	defer findings.Finalize(&err)
	if slices.Contains(paths, "") {
		return result, usage.Errorf("PATH must not be empty")
	}
	resolved, err := disk.ResolvePath(root)
	if err != nil {
		return result, err
	}
	realRoot, err := filepath.EvalSymlinks(resolved)
	if err != nil {
		return result, err
	}
	r := &resolver{
		ResolveOptions: options, findings: findings, tree: &model.Entry{Kind: model.Dir},
		loaded: map[childKey]*model.Entry{},
	}
	workspace, err := state.OpenWorkspace(realRoot, 0)
	if err != nil {
		return result, err
	}
	r.dirs.Root = workspace.Root
	defer r.dirs.Root.Close()
	defer r.dirs.Close()
	r.rootPaths = []string{realRoot, resolved}
	if absolute, err := filepath.Abs(root); err == nil && !strings.Contains(root, "..") {
		r.rootPaths = append(r.rootPaths, absolute)
	}
	var errs disk.ErrorCollector
	result.Paths = make([]string, len(paths))
	for i, path := range paths {
		if err := ctx.Err(); err != nil {
			return result, err
		}
		result.Paths[i], err = r.resolvePath(path)
		errs.Append(err)
	}
	return result, errs.Err()
}

type resolver struct {
	ResolveOptions
	dirs disk.DirCache
	// rootPaths contains the absolute paths that name the root.
	rootPaths []string
	tree      *model.Entry
	// loaded caches directories and symlinks, which many paths share.
	loaded   map[childKey]*model.Entry
	cache    model.ResolveCache
	findings *rules.Findings
}

type childKey struct {
	dir  *model.Entry
	name string
}

func (r *resolver) loadEntry(dir *model.Entry, path, name string) (*model.Entry, error) {
	if entry := r.loaded[childKey{dir, name}]; entry != nil {
		return entry, nil
	}
	d, err := r.dirs.Open(path)
	if err != nil {
		return nil, err
	}
	entry, err := d.LoadEntry(name)
	if entry != nil && entry.Kind != model.File {
		r.loaded[childKey{dir, name}] = entry
	}
	return entry, err
}

// trimRoot makes an absolute path relative to the root.
func (r *resolver) trimRoot(path string) (string, bool) {
	if !strings.HasPrefix(path, "/") {
		return path, true
	}
	for _, rootPath := range r.rootPaths {
		if rest, found := cutComponents(path, rootPath); found {
			return cmp.Or(rest, "."), true
		}
	}
	return path, false
}

// cutComponents removes the components of dir from the start of path, ignoring repeated slashes and ".".
func cutComponents(path, dir string) (rest string, found bool) {
	for expected := range strings.FieldsFuncSeq(dir, func(r rune) bool { return r == '/' }) {
		name := "."
		for name == "." {
			name, path, _ = strings.Cut(strings.TrimLeft(path, "/"), "/")
		}
		if name != expected {
			return "", false
		}
	}
	return strings.TrimLeft(path, "/"), true
}

// resolvePath returns the real path of given. If given is rejected, resolvePath adds a finding and returns "".
func (r *resolver) resolvePath(given string) (string, error) {
	path, inside := r.trimRoot(given)
	refuse := func(rule rules.Rule, message, hint string) (string, error) {
		shown := path
		if clean, ok := relpath.Clean(path); ok {
			shown = clean
		}
		r.findings.Add(rule, rules.Error, shown, message, hint)
		return "", nil
	}
	const escapeHint = "use a path that stays inside the root, or delete the link"
	if !inside {
		return refuse(rules.PathEscapes, "is outside "+text.QuoteName(r.dirs.Root.Path), escapeHint)
	}
	found, err := model.Resolver{Load: r.loadEntry, Cache: &r.cache}.Resolve([]*model.Entry{r.tree}, path)
	hops := ""
	if len(found.Hops) > 0 {
		hops = ": " + found.FormatHops()
	}
	switch {
	case errors.Is(err, syscall.ENAMETOOLONG), errors.Is(err, syscall.EINVAL):
		return refuse(rules.PathUndecided, "has a component that cannot be a file name", "correct the path")
	case err != nil:
		return "", err
	case found.Outcome == model.Escapes && strings.HasPrefix(found.Path, "/"):
		return refuse(rules.PathEscapes,
			"passes through an absolute symlink, which counts as leaving the root"+hops, escapeHint)
	case found.Outcome == model.Escapes:
		return refuse(rules.PathEscapes, "leads out of the root"+hops, escapeHint)
	case found.Outcome == model.Found, found.Outcome == model.Missing && r.Write:
		return r.dirs.Root.Abs(found.Path), nil
	case found.Outcome == model.Missing:
		return refuse(rules.PathMissing, "does not exist"+hops, "to resolve a destination, add --write")
	case found.Outcome == model.Loop:
		return refuse(rules.PathUndecided, "passes through a symlink loop"+hops, "delete one of the links")
	}
	return refuse(rules.PathUndecided, "passes through a file, or leaves a missing directory with .."+hops,
		"correct the path")
}
