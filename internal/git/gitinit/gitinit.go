// Package gitinit writes a git repository with one commit of a task's files.
// It does not run git, so no configuration or environment variable affects the result.
package gitinit

import (
	"context"
	"fmt"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitobject"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// DirName is the name of the repository in a workspace.
const DirName = ".git"

const (
	dirMode  = 0o755
	fileMode = 0o644

	userName  = "snapfreeze"
	userEmail = "snapfreeze@example.invalid"
	// signature is part of every commit id, so it must never change. Its date is 2000-01-01.
	signature = userName + " <" + userEmail + "> 946684800 +0000"

	// config overrides the user's settings that would omit a change from git's output or make a commit fail.
	config = `[core]
	repositoryformatversion = 0
	bare = false
	filemode = true
	symlinks = true
	logallrefupdates = true
	checkStat = default
	trustctime = true
	ignoreStat = false
	autocrlf = false
[commit]
	gpgSign = false
[user]
	name = ` + userName + `
	email = ` + userEmail + "\n"

	// attributes disables the conversions that the task's .gitattributes may enable.
	attributes = "* -text -ident !eol !filter !working-tree-encoding\n"
)

// input describes the repository to write.
type input struct {
	// tree contains the entries to commit, hashed with algorithm. files provides their content.
	tree      *model.Entry
	files     source.Files
	algorithm model.Algorithm
	// excludedPaths is written to .git/info/exclude.
	excludedPaths []string
	// tag, unless empty, is the name of an annotated tag of the commit.
	tag string
	// copy, if set, is performed while the packs are written.
	copy *worktreeCopy
}

// writeRepository creates .git in the private directory parent. After an error, the caller deletes parent.
func writeRepository(ctx context.Context, parent *disk.Root, in input) (*Repository, error) {
	repository, err := planRepository(in.tree, in.algorithm)
	if err != nil {
		return nil, err
	}
	for _, path := range []string{
		".git", ".git/hooks", ".git/info", ".git/objects", ".git/objects/info", packDir,
		".git/refs", ".git/refs/heads", ".git/refs/tags",
	} {
		if err := parent.FD.Mkdir(path, dirMode); err != nil {
			return nil, parent.WrapError("mkdir", path, err)
		}
	}
	if err := writeBlobs(ctx, parent, in, repository.blobs); err != nil {
		return nil, err
	}
	var history objectList
	repository.root.addTrees(&history)
	commit := history.add(commitType, encodeCommit(repository.root.treeID))
	files := map[string][]byte{
		".git/HEAD":            []byte("ref: refs/heads/main\n"),
		".git/config":          []byte(config),
		indexPath:              repository.encodeIndex(),
		".git/info/attributes": []byte(attributes),
		".git/info/exclude":    encodeExcludes(in.excludedPaths),
		".git/refs/heads/main": fmt.Appendf(nil, "%x\n", commit[:]),
	}
	if in.tag != "" {
		tag := history.add(tagType, encodeTag(commit, in.tag))
		files[".git/packed-refs"] = fmt.Appendf(nil, "%x refs/tags/%s\n", tag[:], in.tag)
	}
	for path, data := range files {
		if err := writeFile(parent.Dir(), path, data); err != nil {
			return nil, err
		}
	}
	return repository, writeHistoryPack(parent, history.objects)
}

func writeFile(dir *disk.Dir, name string, data []byte) error {
	return dir.Create(name, fileMode, func(fd sys.FD) error { return dir.WrapError("write", name, fd.WriteAt(data, 0)) })
}

func encodeCommit(tree gitobject.ID) []byte {
	return fmt.Appendf(nil, "tree %x\nauthor %s\ncommitter %s\n\nInitial commit\n", tree[:], signature, signature)
}

func encodeTag(commit gitobject.ID, name string) []byte {
	return fmt.Appendf(nil, "object %x\ntype commit\ntag %s\ntagger %s\n\n%s\n", commit[:], name, signature, name)
}

// encodeExcludes returns gitignore patterns that match exactly paths and their descendants.
func encodeExcludes(paths []string) (lines []byte) {
	// A pattern cannot contain a newline, so a newline is matched by a negated class of all other bytes.
	escaper := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `,
		"\r", "[\r]", "\n", "[!\x01-\t\v-\xff]")
	for _, path := range paths {
		// The second pattern still applies if a .gitignore re-includes the directory, as "!*/" does.
		lines = fmt.Appendf(lines, "/%[1]s\n/%[1]s/**\n", escaper.Replace(path))
	}
	return lines
}
