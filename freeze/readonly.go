package freeze

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/pool"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// readOnlyPass freezes and hashes a tree that has been audited.
//
// Each file is made read-only, checked for writers, and then read. After the first two steps, only root or a chmod by the
// owner can change the content, so the hash matches the frozen file.
type readOnlyPass struct {
	modeChange
	checker *rules.Checker
	job     *content.Job
	dryRun  bool
	// toDetach contains the files that are replaced with copies after a dry run, so their owners and writers are not checked.
	toDetach map[*model.Entry]bool

	// isRefused limits the pass to the check for writers, so that one run reports every file that has a writer.
	isRefused         atomic.Bool
	writerCheckFailed atomic.Bool
	findingsMutex     sync.Mutex
	findings          rules.Findings
}

func (p *readOnlyPass) freezeFiles(ctx context.Context) error {
	err := p.forEachFile(ctx, func(entry *model.Entry) bool { return !entry.Mount && !entry.Incomplete }, p.freezeFile)
	if p.writerCheckFailed.Load() && p.checker.GetLevel(rules.OpenForWriting, "") != rules.Off {
		p.findings.Add(rules.OpenForWriting, rules.Warn, "",
			"could not check that no process has a file open for writing",
			"the check needs Linux, a local filesystem, and the files' owner or root")
	}
	return err
}

func (p *readOnlyPass) freezeFile(w *pool.Worker, d *disk.Dir, file disk.File, entry *model.Entry) error {
	refused := p.isRefused.Load()
	switch {
	case len(p.toDetach) > 0 && p.toDetach[entry]:
		return p.hashFileUnlessRefused(refused, w, &file, entry)
	case refused:
	case !p.dryRun:
		if err := p.applyFileMode(&file, entry); err != nil {
			return err
		}
	case file.Stat.Mode != p.getTargetMode(entry) && !canChmod(file.Stat.UID):
		return file.WrapError("chmod", syscall.EPERM)
	}
	if hasWriter, err := file.HasWriter(); err != nil {
		p.writerCheckFailed.Store(true)
	} else if hasWriter {
		p.addFinding(rules.OpenForWriting, relpath.Join(d.Path, entry.Name),
			"a process has it open for writing, which chmod would not stop",
			"wait for that process or stop it; fuser or lsof identifies the process")
	}
	if entry.IsExecutable() { // Capabilities have no effect on other files, so skip the system call.
		if hasCapabilities, err := file.HasCapabilities(); err != nil {
			return file.WrapError("read the capabilities of", err)
		} else if hasCapabilities {
			p.addFinding(rules.Setuid, relpath.Join(d.Path, entry.Name),
				"has capabilities, which it keeps when frozen and no manifest records",
				"clear them with setcap -r")
		}
	}
	return p.hashFileUnlessRefused(refused, w, &file, entry)
}

func (p *readOnlyPass) hashFileUnlessRefused(refused bool, w *pool.Worker, file *disk.File, entry *model.Entry) error {
	if refused {
		return nil
	}
	return file.Hash(w, p.job, entry)
}

// canChmod predicts whether this process may chmod a file whose uid is owner.
func canChmod(owner uint32) bool { return os.Geteuid() == 0 || os.Geteuid() == int(owner) }

func (p *readOnlyPass) addFinding(rule rules.Rule, path, message, hint string) {
	level := p.checker.GetLevel(rule, path)
	if level == rules.Error {
		p.isRefused.Store(true)
	}
	p.findingsMutex.Lock()
	defer p.findingsMutex.Unlock()
	p.findings.Add(rule, level, path, message, hint)
}

// freezeDirs freezes the directories, the root last. Once a directory is frozen, its names
// are checked and each of its entries is compared with the listing.
func (p *readOnlyPass) freezeDirs(ctx context.Context, skip disk.Skip, beforeRoot func() error) error {
	err := p.root.Visit(ctx, p.rootEntry, disk.Pass{
		ChildrenFirst:   true,
		UnsharedFDTable: true,
		Enter: func(w *pool.Worker, d *disk.Dir) (err error) {
			if d.Path == "" {
				err = runWithSharedFDTable(beforeRoot)
			}
			frozen := d.Stat
			if err == nil && !p.dryRun {
				frozen, err = p.applyAndStatDir(d)
			}
			if err != nil || d.IsListingUnchanged(frozen) {
				return err
			}
			return d.CheckListing(w, skip)
		},
		Each: func(w *pool.Worker, d *disk.Dir, entry *model.Entry) error {
			if p.dryRun {
				return d.CheckEntry(w, entry, entry.Mode)
			}
			return d.CheckEntry(w, entry, p.getTargetMode(entry))
		},
	})
	if err != nil {
		return err
	}
	return p.root.CheckNotMoved()
}

// runWithSharedFDTable runs step on another goroutine, since a pass's unshared descriptor table omits the process's descriptors.
func runWithSharedFDTable(step func() error) error {
	result := make(chan error)
	go func() { result <- step() }()
	return <-result
}
