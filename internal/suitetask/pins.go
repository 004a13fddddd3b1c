package suitetask

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/lockfile"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/format/suitefile"
	"github.com/snapfreeze/snapfreeze/policy"
)

// Pins is a lock file, indexed by normalized name.
type Pins struct {
	lock      lockfile.Lock
	spellings map[string]string
}

// NewPins indexes lock, which must not change afterwards.
func NewPins(lock lockfile.Lock) Pins {
	pins := Pins{lock: lock, spellings: make(map[string]string, len(lock))}
	for _, name := range lock.ListNames() {
		pins.spellings[lockfile.NormalizeName(name)] = name
	}
	return pins
}

// findSpelling returns the lock file's spelling of name, or name itself if it is not in the file.
func (p Pins) findSpelling(name string) string {
	if _, found := p.lock[name]; found {
		return name
	}
	return cmp.Or(p.spellings[lockfile.NormalizeName(name)], name)
}

// Lookup returns the digest of name, as lockfile.Lock.Lookup does, but in constant time.
func (p Pins) Lookup(name string) (digest manifest.Digest, found bool) {
	digest, found = p.lock[p.findSpelling(name)]
	return digest, found
}

// CheckLock compares snapshots with options.Pins. With update it returns the lock that matches the suite.
// Otherwise only the new names are added to the lock, and every other difference is a lock-outdated finding.
func (s *Suite) CheckLock(snapshots []Snapshot, options BuildOptions, update bool) (lockfile.Lock, rules.Findings, error) {
	const hint = "if the change is intended, run snapfreeze lock with --update"
	check := lockCheck{suite: s, options: options, hint: hint}
	updated := lockfile.Lock{}
	maps.Copy(updated, options.Pins.lock)
	for _, snapshot := range snapshots {
		switch pinned, found := options.Pins.Lookup(snapshot.Name); {
		case pinned.Accepts(snapshot.Digest):
		case !found || update:
			updated[options.Pins.findSpelling(snapshot.Name)] = snapshot.Digest
		default:
			check.reportMismatch(snapshot, pinned)
		}
	}
	for _, name := range s.listStaleNames(options.Pins) {
		if update {
			delete(updated, name)
		} else {
			check.reportStaleName(name)
		}
	}
	return updated, check.findings, check.err
}

// listStaleNames returns the lock file's names that belong to no task and no "on".
func (s *Suite) listStaleNames(pins Pins) (names []string) {
	for name := range pins.lock {
		task, found := s.findTask(name)
		// An earlier release could write a second spelling of a task's name.
		isCurrent := found && slices.ContainsFunc(task.listSnapshotNames(),
			func(expected string) bool { return pins.findSpelling(expected) == name })
		if !isCurrent && !s.baseNames[lockfile.NormalizeName(name)] {
			names = append(names, name)
		}
	}
	return names
}

// lockCheck collects lock-outdated findings. The path of each is the name in the lock file.
type lockCheck struct {
	suite    *Suite
	options  BuildOptions
	hint     string
	findings rules.Findings
	err      error
}

func (c *lockCheck) addFinding(table *suitefile.Table, taskName, snapshotName, message string) {
	reporter, err := c.suite.newRuleReporter(c.options, table, taskName)
	if err != nil {
		c.err = err
		return
	}
	c.findings.Add(policy.LockOutdated, reporter.checker.GetLevel(policy.LockOutdated, ""), snapshotName, message, c.hint)
}

func (c *lockCheck) reportMismatch(snapshot Snapshot, pinned manifest.Digest) {
	message := fmt.Sprintf("has the digest %s, but the lock file pins %s", snapshot.Digest, pinned)
	if snapshot.changedPaths != "" {
		message += ": " + snapshot.changedPaths
	}
	c.addFinding(snapshot.task.Table, snapshot.task.Name, snapshot.Name, message)
}

func (c *lockCheck) reportStaleName(name string) {
	message := `is in the lock file, but belongs to no task and no "on" of the suite file`
	if strings.Contains(name, " #") {
		message += "; a comment needs its own line"
	}
	c.addFinding(findTable(c.suite.File, getTaskName(name)), getTaskName(name), name, message)
}
