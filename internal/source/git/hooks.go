package git

import (
	"context"
	"path/filepath"
	"strings"
)

// HooksDirectory is the directory that git runs a repository's hooks from.
type HooksDirectory struct {
	// Path is the absolute path of the directory.
	Path string
	// IsShared is set if a core.hooksPath outside the repository's own configuration sets this Path for every repository.
	IsShared bool
}

// FindHooksDirectory returns the directory that git runs the repository's hooks from.
func (r Repo) FindHooksDirectory(ctx context.Context) (HooksDirectory, error) {
	readLine := func(args ...string) (stdout string, err error) {
		// Use newBaseCommand, because newCommand overrides core.hooksPath.
		err = r.streamCommand(ctx, r.newBaseCommand(ctx, args...), args[0], nil, readAllInto(&stdout))
		return strings.TrimSuffix(stdout, "\n"), err
	}
	path, err := readLine("rev-parse", "--path-format=absolute", "--git-path", "hooks")
	if err != nil {
		return HooksDirectory{}, err
	}
	setting, err := readLine("config", "--show-scope", "--type=path", "--get", "core.hooksPath")
	if isNegativeResult(err) {
		return HooksDirectory{Path: path}, nil
	}
	// A relative path is specific to each repository, unless it resolves outside the repository.
	scope, value, _ := strings.Cut(setting, "\t")
	return HooksDirectory{Path: path, IsShared: scope != "local" && scope != "worktree" && !filepath.IsLocal(value)}, err
}
