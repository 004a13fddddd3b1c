package git

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
)

// The ids of the empty tree and the empty blob, by object format.
var (
	emptyTrees = map[string]string{
		"sha1":   "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
		"sha256": "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321",
	}
	emptyBlobs = map[string]string{
		"sha1":   "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
		"sha256": "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
	}
)

// Index is the tree that a commit would record, without sizes or link targets.
type Index struct {
	*model.Tree
	// Changes lists the differences from HEAD, or every entry before the first commit.
	Changes []Change
	// Unmerged lists the paths in conflict. Tree has stage 2 ("ours") of each, or else stage 3 ("theirs").
	Unmerged []string
}

// Change is a path that differs between two versions of a tree. Old or New is nil where the path does not exist.
type Change struct {
	Path     string
	Old, New *model.Entry
}

// ReadIndex reads the index that git would commit: it honours GIT_INDEX_FILE.
func (r Repo) ReadIndex(ctx context.Context) (index Index, err error) {
	listed := make(chan error, 1)
	go func() { listed <- r.listIndex(ctx, "", &index) }()
	changes, intentToAdd, err := r.diffIndex(ctx)
	listErr := <-listed
	if err == nil {
		err = listErr
	}
	if err != nil {
		return Index{}, err
	}
	if len(intentToAdd) > 0 {
		index.Root.PruneEntries(func(path string, _ *model.Entry) bool { return intentToAdd[path] })
	}
	for i := range changes {
		// Use the index entry: the diff has no new side for an unmerged path, and a directory may have replaced a file.
		entry := index.Root.Lookup(changes[i].Path)
		if entry != nil && entry.Kind == model.Dir && !entry.Incomplete {
			entry = nil
		}
		changes[i].New = entry
	}
	index.Changes = changes
	return index, nil
}

// ReadIndexPath lists the index entries at and below path, which is relative to the root. It leaves Changes empty.
func (r Repo) ReadIndexPath(ctx context.Context, path string) (index Index, err error) {
	err = r.listIndex(ctx, path, &index)
	return index, err
}

func (r Repo) listIndex(ctx context.Context, path string, index *Index) error {
	return r.streamOutput(ctx, nil, func(output *bufio.Reader) (err error) {
		index.Tree, index.Unmerged, err = parseIndex(output, r.getEntryLimit())
		return err
	}, "ls-files", "--stage", "-z", "--full-name", "--", ":(top,literal)"+path)
}

// diffIndex compares the index with HEAD. intentToAdd contains the paths of "git add -N",
// which the index lists as empty files and a commit omits.
func (r Repo) diffIndex(ctx context.Context) (changes []Change, intentToAdd map[string]bool, err error) {
	base, objectFormat, err := r.resolveIndexBase(ctx)
	if err != nil {
		return nil, nil, err
	}
	readDiff := func(visibility string) (changes []Change, err error) {
		err = r.streamOutput(ctx, nil, func(output *bufio.Reader) (err error) {
			changes, err = parseChanges(output, r.getEntryLimit())
			return err
		}, "diff-index", "--cached", "--raw", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules=none",
			visibility, base, "--")
		return changes, err
	}
	changes, err = readDiff("--ita-visible-in-index")
	if err != nil {
		return nil, nil, err
	}
	intentToAdd = map[string]bool{}
	for _, change := range changes {
		if change.New != nil && FormatID(change.New) == emptyBlobs[objectFormat] {
			intentToAdd[change.Path] = true
		}
	}
	if len(intentToAdd) > 0 {
		changes, err = readDiff("--ita-invisible-in-index")
	}
	for _, change := range changes {
		if change.New != nil {
			delete(intentToAdd, change.Path)
		}
	}
	return changes, intentToAdd, err
}

// resolveIndexBase returns the id of HEAD, or of the empty tree before the first commit, and the name of its hash.
func (r Repo) resolveIndexBase(ctx context.Context) (id, objectFormat string, err error) {
	fields, err := r.readFields(ctx, "rev-parse", "--is-bare-repository", "--show-object-format", "--verify", "--quiet",
		"HEAD")
	switch {
	case err != nil && !isNegativeResult(err):
		return "", "", err
	case len(fields) < 2 || emptyTrees[fields[1]] == "":
		return "", "", fmt.Errorf("git rev-parse printed no known object format in %q; git 2.31 or later is required", fields)
	case fields[0] == "true":
		return "", "", usage.Errorf("a bare repository has no index; audit a revision with --rev HEAD")
	case len(fields) > 2:
		return fields[2], fields[1], nil
	}
	// HEAD names no commit. This state is valid on an unborn branch; symbolic-ref fails if the branch is corrupt.
	_, err = r.readFields(ctx, "symbolic-ref", "HEAD")
	return emptyTrees[fields[1]], fields[1], err
}

func parseIndex(output *bufio.Reader, maxEntries int64) (listed *model.Tree, unmerged []string, err error) {
	tree, sides := treeBuilder{builder: model.NewBuilder()}, map[string]*model.Entry{}
	budget := model.NewBudget(maxEntries)
	err = forEachRecord(output, func(record []byte) error {
		var object model.Entry
		fields, path, ok := splitListing(record)
		if !ok || !parseObject(&object, fields[0], fields[1]) {
			return newMalformedError(record)
		}
		if tree.builder.GetEntryCount()+int64(len(tree.unsafe)+len(unmerged)) > maxEntries {
			return model.NewEntryLimitError(maxEntries)
		}
		if string(fields[2]) == "0" {
			tree.addEntry(path, &object)
			return tree.consumeBudget(budget, path)
		}
		// Stages are listed in order: the merge base, ours, theirs.
		side, seen := sides[string(path)]
		if !seen {
			unmerged = append(unmerged, string(path))
		}
		if side == nil && string(fields[2]) != "1" {
			side = new(object)
		}
		sides[string(path)] = side
		return budget.Consume(int64(len(path)), int64(len(path)))
	})
	unsafeCount := len(tree.unsafe)
	for _, path := range unmerged {
		if sides[path] != nil && err == nil {
			tree.addEntry([]byte(path), sides[path])
			err = tree.consumeBudget(budget, nil)
		}
	}
	tree.unsafe = tree.unsafe[:unsafeCount] // A directory/file conflict is not unsafe.
	return tree.buildTree(), unmerged, err
}

func parseChanges(output *bufio.Reader, maxEntries int64) (changes []Change, err error) {
	budget := model.NewBudget(maxEntries)
	err = forEachRecord(output, func(record []byte) error {
		if int64(len(changes)) >= maxEntries {
			return &model.LimitError{Excess: text.FormatCount(maxEntries, "change", "changes") + " from HEAD"}
		}
		change, err := parseChange(record, output, budget)
		changes = append(changes, change)
		return err
	})
	return changes, err
}

// parseChange reads the record ":OLDMODE NEWMODE OLDID NEWID STATUS", and then the path that follows it in output.
func parseChange(record []byte, output *bufio.Reader, budget *model.Budget) (Change, error) {
	fields := bytes.Split(bytes.TrimPrefix(record, []byte(":")), []byte(" "))
	if len(fields) != 5 {
		return Change{}, newMalformedError(record)
	}
	var sides [2]*model.Entry
	for i := range sides {
		if string(fields[i]) != "000000" {
			sides[i] = new(model.Entry)
			if !parseObject(sides[i], fields[i], fields[2+i]) {
				return Change{}, newMalformedError(record)
			}
		}
	}
	path, err := readRecord(output, 0)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return Change{}, err
	}
	return Change{Path: string(path), Old: sides[0], New: sides[1]}, budget.Consume(int64(len(path)), 0)
}
