package stage

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/sys"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/copier"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
)

// planMerge plans a stage that leaves other content in DEST.
func (j *copyJob) planMerge(ctx context.Context) (applier, error) {
	if j.stack.Tasks().HasReplacePatterns() {
		return nil, j.findings.AddViolation(rules.TargetExists, "",
			"is not empty, and a layer has --replace-path patterns, which this stage would not apply to the existing files",
			"add --exact or --overlay")
	}
	j.addExistingRootParents()
	recopiesEqualRoots := j.Mode == ModeAdd && j.mtimes.HasCurrent()
	j.mtimes.MakeAllCurrent() // Build artifacts that remain in DEST must become stale.
	m := &merger{update: newUpdate(j)}
	m.sharedDirs = findSharedDirs(j.expected, j.roots)
	if j.mayChangeModes() {
		for _, path := range slices.Sorted(maps.Keys(m.sharedDirs)) {
			j.dest.grantAccessBelow(path)
		}
	}
	if err := m.planRepository(); err != nil {
		return nil, err
	}
	reuse := reusePolicy{units: j.roots, accepts: newOwnershipPredicate(j.Owner), recopies: recopiesEqualRoots}
	if j.Mode == ModeReplace {
		reuse = j.selectDependencyReuse(ctx, false)
	}
	if err := m.planSteps(ctx, reuse); err != nil {
		return nil, err
	}
	return m.apply, m.checkLinks(ctx)
}

// addExistingRootParents keeps each directory of DEST that the stack removes but that is only an ancestor of the stack's roots.
func (j *copyJob) addExistingRootParents() {
	for _, root := range j.stack.ListRoots() {
		for parent, _ := relpath.Split(root); j.expected.Lookup(parent) == nil && !j.roots.Covers(parent); parent, _ = relpath.Split(parent) {
			if stat, err := j.dest.root.StatPath(parent); err == nil && stat.Type == sys.TypeDir {
				j.expected = j.expected.WithEntry(parent, &model.Entry{Kind: model.Dir})
			}
		}
	}
}

type merger struct{ *update }

// findSharedDirs indexes by path the directories of expected that are only ancestors of roots. Their other entries are kept.
func findSharedDirs(expected *model.Entry, roots relpath.Set) map[string]*model.Entry {
	shared := map[string]*model.Entry{"": expected}
	for cursor := range expected.All() {
		if path := cursor.Path(); cursor.IsDir() && roots.HasDescendant(path) && !roots.Has(path) {
			shared[path] = cursor.Entry
		} else {
			cursor.SkipChildren()
		}
	}
	return shared
}

// planRepository rejects replacing a .git that stage did not create. In ModeAdd it retains a .git created for the same stack.
func (m *merger) planRepository() error {
	switch {
	case !m.GitInit || !slices.Contains(m.dest.names, gitinit.DirName):
	case !m.dest.record.GitInit:
		return m.findings.AddViolation(rules.TargetExists, gitinit.DirName,
			"is a repository that stage did not create, so it is not replaced", "omit --git-init, or stage into another directory")
	case m.Mode == ModeAdd && m.isRecordedStack():
		m.retained = append(m.retained, gitinit.DirName)
	}
	return nil
}

// checkLinks adds a finding for each symlink of the stack that would escape through a symlink that remains in DEST.
func (m *merger) checkLinks(ctx context.Context) error {
	var escapes rules.Findings
	err := m.stack.CheckLinks(ctx, m.checker, m.loadMerged, &escapes)
	for _, escape := range escapes {
		m.findings.Add(escape.Rule, escape.Severity, escape.Path, escape.Message,
			"delete the symlink that the workspace already contains, or use --exact")
	}
	return err
}

// loadMerged looks up name in DEST as it will be after the stage.
func (m *merger) loadMerged(dir *model.Entry, path, name string) (*model.Entry, error) {
	if entry := dir.FindChild(name); entry != nil || m.roots.Covers(relpath.Join(path, name)) {
		return entry, nil
	}
	d, err := m.dest.root.FindDir(path)
	if d == nil {
		return nil, err // Without an error, path is a parent that the stage will create.
	}
	defer d.Close()
	return d.LoadEntry(name)
}

func (m *merger) apply(ctx context.Context) error {
	if err := m.applySteps(ctx, m.setRootOwner); err != nil {
		return err
	}
	return cmp.Or(m.writeIndex(ctx, m.dest.root), m.extendRecord(ctx))
}

func (m *merger) setRootOwner() error {
	root, owner := m.dest.root, m.Owner
	switch {
	case owner == nil:
	case m.dest.record.Valid:
		return root.WrapError("chown", "", copier.Chown(root.FD, owner))
	case owner.UID != 0 && owner.UID != int(root.Stat.UID) && root.Stat.Mode&0o011 == 0:
		m.findings.Add(rules.OwnerShutOut, rules.Warn, "",
			"is not a workspace, so its owner is unchanged, and the --owner cannot enter it", "chown it, or let stage create it")
	}
	return nil
}
