package git

import (
	"bufio"
	"context"
)

// UnstagedPath is a path, from the repository's root, whose state in the work tree differs from the index.
// The path of an untracked repository ends in a slash.
type UnstagedPath struct {
	Path        string
	IsUntracked bool
}

// ListUnstagedPaths returns what "git status" lists as unstaged or untracked below dirs, which are paths from the root.
// Unlike the rest of this package it reads the work tree, so git may run the configured clean filters.
func (r Repo) ListUnstagedPaths(ctx context.Context, dirs []string) (paths []UnstagedPath, err error) {
	args := []string{"status", "--porcelain=v1", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none", "--"}
	for _, dir := range dirs {
		args = append(args, ":(top,literal)"+dir)
	}
	err = r.streamOutput(ctx, nil, func(output *bufio.Reader) error {
		return forEachRecord(output, func(record []byte) error {
			if len(record) < len("XY p") {
				return newMalformedError(record)
			}
			if workTreeState := record[1]; workTreeState != ' ' {
				paths = append(paths, UnstagedPath{Path: string(record[3:]), IsUntracked: workTreeState == '?'})
			}
			return nil
		})
	}, args...)
	return paths, err
}
