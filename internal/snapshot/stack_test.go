//go:build linux

package snapshot_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/taskfile"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// layerStore creates snapshots with arbitrary task files.
type layerStore struct {
	*testing.T
	dir string
}

func newLayerStore(t *testing.T) layerStore { return layerStore{t, testkit.TempDir(t)} }

// add stores a snapshot of entries, in testkit.CreateTree's notation.
func (s layerStore) add(task taskfile.File, entries ...string) manifest.Digest {
	dir := testkit.CreateTree(s.T, s.dir+"/new", entries...)
	require.NoError(s, os.WriteFile(dir+"/"+taskfile.Name, task.Encode(), 0o600))
	listed, err := digest.Dir(s.Context(), dir, digest.Options{OutputPath: dir + ".manifest"})
	require.NoError(s, err)
	path := s.dir + "/" + listed.Digest.Hex()
	require.NoError(s, errors.Join(os.Rename(dir, path), os.Rename(dir+".manifest", path+".manifest")))
	require.NoError(s, exec.Command("chmod", "-R", "a-w", path).Run())
	return listed.Digest
}

func (s layerStore) tryOpen(digests ...manifest.Digest) (*snapshot.Stack, error) {
	var paths []string
	for _, digest := range digests {
		paths = append(paths, s.dir+"/"+digest.Hex())
	}
	stack, err := snapshot.OpenStack(s.Context(), paths, snapshot.Pin{}, 0, new(rules.Findings))
	if err == nil {
		s.Cleanup(stack.Close)
	}
	return stack, err
}

func (s layerStore) open(digests ...manifest.Digest) *snapshot.Stack {
	stack, err := s.tryOpen(digests...)
	require.NoError(s, err)
	return stack
}

func listLeaves(tree *model.Entry) (paths []string) {
	for cursor := range tree.All() {
		if len(cursor.Children()) == 0 {
			paths = append(paths, cursor.Path())
		}
	}
	return paths
}

var commitTask = taskfile.Task{Labels: map[string]string{taskfile.CommitLabel: "1"}}

func TestArgumentOrder(t *testing.T) {
	s := newLayerStore(t)
	base, other := s.add(taskfile.File{}, "a=1"), s.add(taskfile.File{}, "b=1")
	layer := s.add(taskfile.File{Base: base}, "c=1")
	prebuilt := s.add(taskfile.File{Base: base, Changes: taskfile.ByRun, Mtimes: []int64{1, 2}}, "out=1")
	require.Equal(t, []manifest.Digest{base, other, layer}, s.open(base, other, layer, layer).Digests())
	_, err := s.tryOpen(layer, base)
	require.ErrorIs(t, err, fs.ErrInvalid)
	_, err = s.tryOpen(base, other, prebuilt)
	require.ErrorContains(t, err, "only directly on its base")
}

func TestTrackedPaths(t *testing.T) {
	s := newLayerStore(t)
	base := s.add(taskfile.File{}, "dependencies/lib/x=1", "venv/python=1")
	task := s.add(taskfile.File{Task: commitTask, Base: base}, ".gitignore=venv\n*.o\nlib/\n", "dependencies/auth.py=1", "vendored.o=1")
	run := s.add(taskfile.File{Base: task, Changes: taskfile.ByRun}, ".gitignore=*.o\n", "lib/new.py=1", "new.o=1", "venv/python=2")
	environment := s.open(run).BuildEnvironment(t.Context())
	require.Equal(t, []string{"dependencies/lib"}, environment.DependencyPaths)
	tracked, err := environment.FilterTracked()
	require.NoError(t, err)
	require.Equal(t, []string{".gitignore", "dependencies/auth.py", "lib/new.py", "vendored.o", "venv"}, listLeaves(tracked))
}

func TestReplacePaths(t *testing.T) {
	s := newLayerStore(t)
	dependencies := taskfile.Task{Dependencies: []taskfile.Dependency{{Source: "nm", Target: "nm"}}}
	base := s.add(taskfile.File{Task: dependencies}, "dependencies/nm/tests/t=1", "venv/tests/t=1")
	task := s.add(taskfile.File{Task: commitTask, Base: base}, ".gitignore=venv\n*.pyc\n", "tests/old=1", "src/a=1", "docs/d=1")
	run := s.add(taskfile.File{Base: task, Changes: taskfile.ByRun},
		"tests/planted.pyc=1", "venv/tests/planted=1", "real/conftest.py=1", "pkg->real", "root->.", "manual->docs", "file->src/a")
	hidden := s.add(taskfile.File{Replace: relpath.Globs{"pkg/conftest.py", "tests"}}, "tests/new=1")
	require.Equal(t,
		[]string{".gitignore", "docs/d", "file", "manual", "nm/tests/t", "real/conftest.py", "src/a", "tests/new", "venv/tests/t"},
		listLeaves(s.open(run, hidden).Tree))
}

func TestReplacePathsRestoreTheEnvironment(t *testing.T) {
	s := newLayerStore(t)
	base := s.add(taskfile.File{}, "venv/tests/edited=1", "venv/tests/retyped/t=1", "venv/tests/empty/")
	task := s.add(taskfile.File{Task: commitTask, Base: base}, ".gitignore=venv\n")
	run := s.add(taskfile.File{Base: task, Changes: taskfile.ByRun},
		"venv/tests/edited=22", "venv/tests/retyped->..", "venv/tests/empty/planted=1", "tests/impl/new=1", "tests/planted=1")
	hidden := s.add(taskfile.File{Replace: relpath.Globs{"tests"}, Retain: relpath.Globs{"tests/impl"}})
	graded := s.open(run, hidden).Tree
	require.Equal(t, []string{".gitignore", "tests/impl/new", "venv/tests/edited", "venv/tests/empty", "venv/tests/retyped/t"}, listLeaves(graded))
	require.EqualValues(t, 1, graded.Lookup("venv/tests/edited").Size)
}

func TestRunMayNotLinkToALaterArgument(t *testing.T) {
	s := newLayerStore(t)
	task, hidden := s.add(taskfile.File{}, "a=1"), s.add(taskfile.File{}, "tests/expected=42")
	check := func(author taskfile.Author, allowTarget ...string) error {
		checker, err := rules.Compile(rules.Policy{AllowTarget: allowTarget}, rules.ForAudit)
		require.NoError(t, err)
		work := s.add(taskfile.File{Base: task, Changes: author}, "answer->tests/expected", "harmless->a", fmt.Sprint("id=", allowTarget))
		return s.open(work, hidden).CheckLinks(t.Context(), checker, nil, new(rules.Findings))
	}
	require.ErrorIs(t, check(taskfile.ByRun), rules.ErrViolation)
	require.NoError(t, check(taskfile.ByRun, "tests/*"))
	require.NoError(t, check(taskfile.BySolution))
}

func TestRootsOfAChangesLayer(t *testing.T) {
	s := newLayerStore(t)
	task := s.add(taskfile.File{Task: taskfile.Task{Copy: []string{"app/pkg", "old"}}}, "app/pkg/a=1", "old=1")
	roots := s.open(s.add(taskfile.File{Base: task, Changes: taskfile.ByRun, Removed: []string{"old"}}, "app/pkg/a=2", "app/new=1")).Roots()
	for path, expected := range map[string]bool{"app/pkg/b": true, "app/new": true, "old": true, "app/notes.txt": false} {
		require.Equal(t, expected, roots.Covers(path), path)
	}
}

func TestMtimeTable(t *testing.T) {
	s := newLayerStore(t)
	task := s.add(taskfile.File{Task: commitTask}, ".gitignore=*.o\n", "edited.c=1", "same.c=1")
	prebuilt := s.add(taskfile.File{Base: task, Changes: taskfile.ByRun, Mtimes: []int64{1, 1_600_000_000e9 + 5}}, "same.o=1")
	run := func(base manifest.Digest) manifest.Digest {
		return s.add(taskfile.File{Base: base, Changes: taskfile.ByRun}, "edited.c=22", "edited.o=1", "added.c=1")
	}
	hidden, start := s.add(taskfile.File{}, "test.c=1"), time.Now()
	// describe lists paths from the oldest to the newest, each with the year of its mtime or "now".
	describe := func(mode snapshot.MtimeMode, digests ...manifest.Digest) string {
		stack := s.open(digests...)
		mtimes, err := stack.PlanMtimes(t.Context(), mode)
		require.NoError(t, err)
		mtimeOf := func(path string) time.Time { return mtimes.GetMtime(path, stack.Tree.Lookup(path)) }
		paths := listLeaves(stack.Tree)[1:]
		slices.SortStableFunc(paths, func(a, b string) int { return mtimeOf(a).Compare(mtimeOf(b)) })
		for i, path := range paths {
			switch mtime := mtimeOf(path); {
			case !mtime.Before(start):
				paths[i] += ":now"
			case mtime.Year() >= 2000 && mtime.Year() < 2005:
				paths[i] += ":fixed"
			default:
				paths[i] += fmt.Sprint(":", mtime.UTC().Year())
			}
		}
		return strings.Join(paths, " ")
	}
	onTask, onPrebuilt := run(task), run(prebuilt)
	require.Equal(t, "edited.c:fixed same.c:fixed", describe(snapshot.MtimeAuto, task))
	require.Equal(t, "edited.c:fixed same.c:fixed same.o:2020", describe(snapshot.MtimeAuto, prebuilt))
	require.Equal(t, "edited.c:now same.c:now test.c:now", describe(snapshot.MtimeAuto, task, hidden))
	require.Equal(t, "edited.o:1990 added.c:now same.c:now edited.c:now test.c:now", describe(snapshot.MtimeAuto, onTask, hidden))
	require.Equal(t, "edited.o:1990 same.c:fixed same.o:2020 added.c:now edited.c:now", describe(snapshot.MtimeAuto, onPrebuilt))
	require.Equal(t, "edited.o:now added.c:now same.c:now same.o:now edited.c:now", describe(snapshot.MtimeNow, onPrebuilt))
	require.Equal(t, "same.c:fixed same.o:fixed added.c:fixed edited.c:fixed edited.o:fixed", describe(snapshot.MtimeFixed, onPrebuilt))
}
