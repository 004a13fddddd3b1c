package stage

import (
	"context"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/internal/git/gitinit"
	"github.com/snapfreeze/snapfreeze/internal/workspace/state"
)

// listChanges compares actual with expected, like the diff command. An unreadable directory counts as modified.
func (p *Plan) listChanges(actual, expected *model.Entry) compare.Changes {
	changes := compare.Comparison{Skip: p.isUnlisted}.ListChanges(actual, expected)
	for cursor := range actual.All() {
		if cursor.IsDir() && cursor.Incomplete && expected.Lookup(cursor.Path()).IsDir() {
			changes = append(changes, compare.Change{Kind: compare.Modified, Path: cursor.Path()})
		}
	}
	changes.Sort()
	return changes
}

// isUnlisted selects the .git that this stage creates, and the marker beneath an overlay.
func (p *Plan) isUnlisted(dir, name string, _ bool) bool {
	return dir == "" && (p.GitInit && name == gitinit.DirName || name == state.MountPointMarker)
}

// compareDestination sets p.Changes from a full read of DEST, for a stage that will discard all of DEST's content.
// A DEST that cannot be read fails only a dry run, since the reset does not depend on the list.
func (p *Plan) compareDestination(ctx context.Context, expected *model.Entry) error {
	if p.SkipChanges {
		return nil
	}
	actual, err := p.readDestination(ctx, expected)
	if err == nil {
		p.Changes = p.listChanges(actual, expected)
	} else if p.DryRun {
		return err
	}
	return ctx.Err()
}

func (p *Plan) readDestination(ctx context.Context, expected *model.Entry) (*model.Entry, error) {
	if record := p.dest.record; !p.dest.exists || record.Overlay != nil && !record.Mounted {
		return &model.Entry{Kind: model.Dir}, nil
	}
	root, err := disk.Open(p.Dest, p.Jobs)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	scanner := &destinationScanner{root: root, expected: expected, job: content.NewJob(ctx, p.stack.Algorithm()), readsAll: true}
	return scanner.scan(ctx)
}
