package stage

import (
	"cmp"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
)

// action is the operation that a stage applies to one directory entry of DEST.
type action uint8

const (
	actionKeep     action = iota // leave the entry and its subtree unchanged
	actionDelete                 // delete the entry
	actionCopy                   // create a new copy, replacing any existing entry
	actionDescend                // keep the directory, and apply steps to its entries
	actionRecreate               // create a new directory, and move the kept entries into it
)

// step is the plan for one name. actual or expected is nil if that tree does not have the name.
type step struct {
	action           action
	name             string
	actual, expected *model.Entry
	// children are the steps of actionDescend and actionRecreate.
	children []step
}

// stepPlanner turns a scan of DEST into steps. It does no I/O.
type stepPlanner struct {
	canReplace, recopiesReusable bool
	// sharedDirs contains the directories in which entries that are not in the stack are kept.
	sharedDirs map[string]*model.Entry
	mounts     []string
	// reusable contains the subtrees that are correct. retained contains the correct subtrees that cannot be moved.
	reusable, retained relpath.Set
	// refusals contains an error for each step that the mode does not permit.
	refusals rules.Findings
}

// planDir returns the steps inside the directory at path.
func (p *stepPlanner) planDir(path string, actualDir, expectedDir *model.Entry) (steps []step) {
	for actual, expected := range model.PairChildren(actualDir, expectedDir) {
		next := step{action: actionCopy, name: cmp.Or(actual, expected).Name, actual: actual, expected: expected}
		childPath := relpath.Join(path, next.name)
		if expected == nil {
			next.action = actionDelete
		} else if actual != nil {
			next.action, next.children = p.planExistingEntry(childPath, actual, expected)
		}
		if next.action == actionDelete || next.action == actionCopy && !p.reusable.Has(childPath) {
			p.checkPermitted(childPath, actual, expected)
		}
		steps = append(steps, next)
	}
	return steps
}

// planExistingEntry plans a path that both DEST and the stack have.
func (p *stepPlanner) planExistingEntry(path string, actual, expected *model.Entry) (action, []step) {
	if p.reusable.Has(path) && p.recopiesReusable && !p.retained.Has(path) && !p.retained.HasDescendant(path) {
		return actionCopy, nil
	}
	if p.retained.Has(path) || p.reusable.Has(path) {
		return actionKeep, nil
	}
	if !actual.IsDir() || !expected.IsDir() || actual.Incomplete {
		return actionCopy, nil
	}
	if _, isShared := p.sharedDirs[path]; isShared || p.retained.HasDescendant(path) {
		steps := p.planDir(path, actual, expected)
		if !slices.ContainsFunc(steps, func(s step) bool { return s.action != actionKeep }) {
			return actionKeep, nil
		}
		return actionDescend, steps
	}
	if p.canReplace && p.reusable.HasDescendant(path) {
		return actionRecreate, p.planDir(path, actual, expected)
	}
	return actionCopy, nil
}

// checkPermitted adds a refusal unless the stage may delete actual and create expected at path.
func (p *stepPlanner) checkPermitted(path string, actual, expected *model.Entry) {
	_, isShared := p.sharedDirs[path]
	switch {
	case actual == nil:
	case isShared && !actual.IsDir(), !p.canReplace && expected != nil && actual.Kind > model.Dir && actual.Kind != expected.Kind:
		_ = p.refusals.AddTypeViolation(path, actual.Kind, expected.Kind)
	case isShared && actual.Mount:
		p.refusals.Add(rules.MountPoint, rules.Error, path, "is a mount point, and stage does not cross mount points",
			"unmount it, or stage into it directly")
	case isShared || !p.canReplace:
		p.refusals.Add(rules.TargetExists, rules.Error, path,
			"is already in the workspace, and is not a private, writable copy of the snapshot's entry",
			"add --replace to overwrite it with the snapshot's entry, or --exact to also delete everything else")
	default:
		p.refusals = append(p.refusals, findMountsBelow(path, p.mounts)...)
	}
}

// selectEntriesToCopy returns the part of the directory expected that steps must copy.
func selectEntriesToCopy(expected *model.Entry, steps []step) *model.Entry {
	var children []*model.Entry
	for _, s := range steps {
		switch s.action {
		case actionCopy:
			children = append(children, s.expected)
		case actionDescend, actionRecreate:
			children = append(children, selectEntriesToCopy(s.expected, s.children))
		}
	}
	return expected.WithChildren(children)
}

type obsoleteEntry struct {
	path  string
	entry *model.Entry
}

// listObsoleteEntries returns the topmost entries that the steps inside dir delete or replace.
func listObsoleteEntries(dir string, steps []step) (obsolete []obsoleteEntry) {
	for _, s := range steps {
		path := relpath.Join(dir, s.name)
		if s.action == actionDescend || s.action == actionRecreate {
			obsolete = append(obsolete, listObsoleteEntries(path, s.children)...)
		} else if s.action != actionKeep && s.actual != nil {
			obsolete = append(obsolete, obsoleteEntry{path, s.actual})
		}
	}
	return obsolete
}
