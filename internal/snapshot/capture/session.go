package capture

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/checkout"
	"github.com/snapfreeze/snapfreeze/internal/snapshot"
	"github.com/snapfreeze/snapfreeze/internal/snapshot/store"
	"github.com/snapfreeze/snapfreeze/internal/source/git"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// Session runs captures that share an open store and a cache of git blobs. It is safe for concurrent use.
type Session struct {
	// storePath is resolved. It is empty for a session that only computes digests.
	storePath string
	// storeFindings contains the violations caused by storePath. Each capture returns them.
	storeFindings rules.Findings
	blobs         *checkout.Cache
	gitWarnings   git.Warnings
	loadHints     func() *checkout.Hints
	// hasStoredBlobs is set once a tree from git has been published.
	hasStoredBlobs atomic.Bool

	mutex                sync.Mutex
	store                *store.Store
	reportedWarningCount int
}

// NewSession creates nothing until a capture writes. If storePath is empty, captures only compute their digests.
// The session must be closed, and ctx must not be canceled before that.
func NewSession(ctx context.Context, storePath string) (_ *Session, err error) {
	s := new(Session)
	s.blobs, s.loadHints = checkout.NewCache(ctx, &s.gitWarnings), sync.OnceValue(s.readHints)
	if storePath == "" {
		return s, nil
	}
	if s.storePath, err = disk.ResolvePath(storePath); err != nil {
		return nil, err
	}
	_ = snapshot.CheckOutside(ctx, s.storePath, &s.storeFindings) // Each capture returns its finding.
	if workspace, found := state.FindEnclosingWorkspace(s.storePath); found {
		s.storeFindings.Add(rules.PathsOverlap, rules.Error, "",
			"the store "+text.QuoteName(s.storePath)+" is inside the workspace "+text.QuoteName(workspace)+
				", so the next reset would delete it", "set --store to a directory outside the workspace")
	}
	return s, nil
}

// Close terminates the git processes, and unlocks the published snapshots.
func (s *Session) Close(ctx context.Context) {
	s.blobs.Close()
	if s.hasStoredBlobs.Load() {
		s.writeHints(ctx)
	}
	if s.store != nil {
		s.store.Close(ctx)
	}
}

func (s *Session) hasStore() bool { return s.storePath != "" }

// openStore is called as late as possible, so that most rejected captures do not create a store.
func (s *Session) openStore(ctx context.Context, request *Request) (_ *store.Store, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.store == nil {
		s.store, err = store.Create(ctx, s.storePath, request.Jobs, request.WorldReadable)
	}
	return s.store, err
}

// takeGitWarnings returns the lines of git's stderr that no capture has reported yet.
func (s *Session) takeGitWarnings() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	lines := s.gitWarnings.Lines()[s.reportedWarningCount:]
	s.reportedWarningCount += len(lines)
	return lines
}
