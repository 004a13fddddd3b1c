package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// maxOverrunBytes limits the content that is decompressed after a limit is exceeded, in order to report further findings.
const maxOverrunBytes = 256 << 20

const rebuildHint = "if you created the archive, recreate it with a standard tool"

var errStoppedAtLimit = errors.New("stopped at a size limit")

// fatalError is an error that is not a defect of the archive being read, such as a full disk.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// header is a member's metadata, independent of the format.
type header struct {
	name  string
	kind  model.Kind
	mode  uint16
	size  int64
	mtime time.Time
	// target is a symlink's target or, with isHardLink, the name of the linked member.
	target     string
	isHardLink bool
	// isNameUnsafe is set if the name escapes in a way that relpath.Clean does not detect.
	isNameUnsafe  bool
	isModeMissing bool
}

// Totals counts the members that are not excluded, in an archive and all archives nested in it.
type Totals struct {
	Files, Bytes int64
	// IsOverLimit is set once a size limit is exceeded. No content is read after that.
	IsOverLimit bool
}

// sharedState contains the limits and counters that an archive shares with the archives nested in it.
type sharedState struct {
	model.ScanLimits
	nameBudget *model.Budget
	totals     Totals
	// totalMembers and totalEntries include excluded members, and totalEntries includes implied directories.
	totalMembers, includedMembers, totalEntries int64
	// overrunBytes counts the bytes that members have declared since a size limit was exceeded.
	overrunBytes int64
	// visits logs the nested archives that were passed to AuditOptions.Visit.
	visits []Nested
	// openZipRecords counts the central directory records that the enclosing zips retain in memory.
	openZipRecords int64
	work           workBudget
	decoders       [len(maxWindowByDepth)]*decoders
}

func newSharedState(limits model.ScanLimits, audit *AuditOptions) *sharedState {
	shared := &sharedState{ScanLimits: limits, nameBudget: model.NewBudget(limits.MaxEntries)}
	if audit != nil {
		shared.work.minBytes = audit.MinWorkBytes
	}
	return shared
}

// lister builds the tree of one archive, and enforces the limits.
type lister struct {
	ctx    context.Context
	source *Source
	*sharedState
	// archivePath and depth locate a nested archive. They are zero for the outermost archive.
	archivePath string
	depth       int

	builder  *model.Builder
	result   model.Tree
	warnings []Warning
	// firstLink maps each entry of a hard-linked file to that file's first entry.
	firstLink map[*model.Entry]*model.Entry
	inspected map[*model.Entry]inspectedMember
	stripState
	memberCount     int64
	rootMtime       int64
	hasTrailingData atomic.Bool
	// hasRandomAccess is set for a format whose members can be skipped without decompressing them.
	hasRandomAccess bool
	// memberName is the name of the member being read.
	memberName string
	// memberStart is the buffer for detecting a member's format.
	memberStart [blockSize]byte
}

func newLister(ctx context.Context, source *Source, shared *sharedState, archivePath string, depth int) *lister {
	return &lister{
		ctx: ctx, source: source, sharedState: shared, archivePath: archivePath, depth: depth,
		builder: model.NewBuilder(), firstLink: map[*model.Entry]*model.Entry{},
		inspected: map[*model.Entry]inspectedMember{},
	}
}

func (l *lister) getDecoders() *decoders {
	if l.decoders[l.depth] == nil {
		l.decoders[l.depth] = newDecoders(maxWindowByDepth[l.depth])
	}
	return l.decoders[l.depth]
}

func (l *lister) addWarning(message, hint string) {
	warning := Warning{Path: l.archivePath, Message: message, Hint: hint}
	if !slices.Contains(l.warnings, warning) {
		l.warnings = append(l.warnings, warning)
	}
}

// isExcluded reports whether an exclude pattern covers path, and updates Source.UnmatchedExcludes.
func (l *lister) isExcluded(path string, isDir bool) bool {
	path = path[:min(len(path), 2*model.MaxPathBytes)]
	if l.source.ExcludeAs != nil {
		path = l.source.ExcludeAs(path)
	}
	if len(l.Exclude) == 0 || path == "" {
		return false
	}
	path = relpath.Join(l.archivePath, path)
	if !l.Exclude.Covers(path, isDir) {
		return false
	}
	if unmatched := l.source.UnmatchedExcludes; unmatched.Covers(path, isDir) {
		l.source.UnmatchedExcludes = slices.DeleteFunc(slices.Clone(unmatched),
			func(pattern string) bool { return relpath.Globs{pattern}.Covers(path, isDir) })
	}
	return true
}

// quoteMemberName truncates and quotes a member's name, which can have any length, for a message.
func quoteMemberName(name string) string { return text.QuoteName(name[:min(len(name), 200)]) }

// addMember adds one member. It returns errStoppedAtLimit or a *model.LimitError if reading must stop.
func (l *lister) addMember(h header, content io.Reader) error {
	if err := l.ctx.Err(); err != nil {
		return err
	}
	l.memberName = h.name
	path, isInside := l.resolveName(h.name)
	isInside = isInside && !h.isNameUnsafe
	if isInside && l.source.Strip > 0 {
		if isSkipped, err := l.checkStrippedMember(&h, path); err != nil {
			return err
		} else if isSkipped {
			return l.builder.ConsumeBudget(l.nameBudget, len(h.name), blockSize)
		}
	}
	isExcluded := isInside && l.isExcluded(path, h.kind == model.Dir)
	l.memberCount++
	l.totalMembers++
	if !isExcluded {
		l.includedMembers++
	}
	if l.ExceedsEntryLimit(l.includedMembers-1, max(l.totalMembers-1, l.totalEntries)) { // One member may be the root.
		return model.NewEntryLimitError(l.MaxEntries)
	}
	previousEntryCount := l.builder.GetEntryCount()
	member, unsafeReason := l.insertEntry(&h, path, isInside)
	l.totalEntries += l.builder.GetEntryCount() - previousEntryCount
	retainedBytes := len(h.target)
	if unsafeReason != "" {
		record := model.Unsafe{Name: strings.Clone(h.name[:min(len(h.name), model.MaxPathBytes)]), Reason: unsafeReason}
		l.result.Unsafe = append(l.result.Unsafe, record)
		retainedBytes += len(l.archivePath) + len(record.Name) + len(unsafeReason)
	}
	if err := l.builder.ConsumeBudget(l.nameBudget, len(l.archivePath)+len(h.name), retainedBytes); err != nil {
		return err
	}
	switch {
	case h.kind != model.File || member.isRedundant:
		return nil
	case isExcluded && l.source.Audit != nil && !h.isHardLink && !l.hasRandomAccess:
		return l.recordExcludedMember(member.entry, h.size, content)
	case isExcluded:
		return nil
	}
	return l.addContent(path, &h, member, content)
}

// addContent counts a file against the limits, and then spools it or reads it as a nested archive.
func (l *lister) addContent(path string, h *header, member insertedMember, content io.Reader) error {
	if member.entry != nil && !member.isReplacement {
		l.totals.Files++
	}
	l.totals.Bytes = model.AddSizes(l.totals.Bytes, h.size)
	if l.overrunBytes > 0 || h.size > l.MaxFileSize || l.totals.Bytes > l.MaxTotalSize || l.totals.Files > l.MaxFiles {
		l.totals.IsOverLimit, l.overrunBytes = true, model.AddSizes(l.overrunBytes, max(h.size, 1))
	}
	spool := l.source.spool
	switch {
	case l.overrunBytes > maxOverrunBytes && !l.hasRandomAccess:
		return errStoppedAtLimit
	case member.entry == nil:
		return nil
	case l.source.Audit != nil && !l.totals.IsOverLimit:
		if h.isHardLink {
			return l.inspectHardLink(member.entry, path, h)
		}
		return l.inspectAndRecordMember(member.entry, path, h.size, content)
	case spool == nil:
		return nil
	case l.totals.IsOverLimit || len(l.result.Unsafe) > 0:
		member.entry.Stamp.Inode = 0
		return nil
	case member.linkedEntry == nil:
		// The holes of a sparse member are generated without reading the input, so they bypass the input's ctx check.
		return spool.appendFile(member.entry, h.size, cancelableReader{l.ctx, content})
	case !HasContent(member.linkedEntry):
		return fatalError{fmt.Errorf("%s is a hard link to the excluded file %s; exclude both or neither",
			quoteMemberName(h.name), quoteMemberName(member.linkedEntry.Name))}
	}
	member.entry.Stamp = member.linkedEntry.Stamp
	return nil
}

// finishTree returns the tree, and readErr with the position at which it occurred. An exceeded limit is not returned as an error.
func (l *lister) finishTree(readErr error) (*model.Tree, error) {
	if limit, ok := errors.AsType[*model.LimitError](readErr); ok {
		return limit.NewTruncatedTree(), nil
	}
	l.result.Root = l.builder.Finish()
	l.result.Root.Stamp.Mtime = l.rootMtime
	if len(l.Exclude) > 0 {
		l.result.Root.PruneEntries(func(path string, entry *model.Entry) bool { return l.isExcluded(path, entry.IsDir()) })
	}
	if l.hasTrailingData.Load() {
		l.addWarning("data that is not an archive follows the end of the archive, and was ignored", rebuildHint)
	}
	if readErr == nil {
		return &l.result, nil
	}
	// A symlink's target may be in the part that was not read.
	l.result.Root.Incomplete = true
	for cursor := range l.result.Root.All() {
		cursor.Incomplete = cursor.Incomplete || cursor.Kind == model.Dir
	}
	if failure, ok := errors.AsType[fatalError](readErr); ok {
		return &l.result, failure.error
	}
	if errors.Is(readErr, errStoppedAtLimit) {
		l.result.StoppedEarly = true
		return &l.result, nil
	}
	if errors.Is(readErr, io.ErrUnexpectedEOF) {
		readErr = errors.New("the archive is truncated")
	}
	position := ""
	if l.memberName != "" {
		position = " at or after " + quoteMemberName(l.memberName)
	}
	return &l.result, fmt.Errorf("cannot read the archive%s: %w", position, readErr)
}
