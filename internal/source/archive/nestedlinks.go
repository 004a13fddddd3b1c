package archive

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
)

// A hard link in a tar has no content, and the content of the linked member has already been consumed.
// Waivers and excludes depend on the path, so that member's nested archives are visited again under the link's path.

// repeatedVisitBytes is the cost of one repeated visit in the name budget, which bounds the memory and time of such visits.
const repeatedVisitBytes = 1 << 10

// inspectedMember records a member that is, or may be, an archive.
type inspectedMember struct {
	// path is relative to the outermost root. visits contains the archives at and below path.
	path   string
	visits []Nested
	// isPartlyExcluded is set if exclude patterns prevented all or part of the member from being read.
	isPartlyExcluded bool
}

// visitNestedArchive passes nested to AuditOptions.Visit, and logs it for later hard links.
func (l *lister) visitNestedArchive(nested Nested) error {
	l.visits = append(l.visits, nested)
	if err := l.source.Audit.Visit(nested); err != nil {
		return fatalError{err}
	}
	return nil
}

// inspectAndRecordMember calls inspectMember for the file entry, and records the result for later hard links.
func (l *lister) inspectAndRecordMember(entry *model.Entry, path string, size int64, content io.Reader) error {
	visitCount, excludedCount := len(l.visits), l.totalMembers-l.includedMembers
	err := l.inspectMember(path, size, content)
	delete(l.inspected, entry) // An earlier member may have had this path.
	if len(l.visits) > visitCount {
		l.inspected[entry] = inspectedMember{
			path: relpath.Join(l.archivePath, strings.Clone(path)), visits: l.visits[visitCount:],
			isPartlyExcluded: l.totalMembers-l.includedMembers > excludedCount,
		}
	}
	return err
}

// recordExcludedMember records the excluded file entry if its first block may be the start of an archive.
func (l *lister) recordExcludedMember(entry *model.Entry, size int64, content io.Reader) error {
	start := firstBlock(l.memberStart[:min(size, blockSize)])
	if _, err := io.ReadFull(content, start); err != nil {
		return err
	}
	if detected := detectMemberFormat(start); detected != nil && detected.kind != nonArchive {
		l.inspected[entry] = inspectedMember{isPartlyExcluded: true}
	}
	return nil
}

// inspectHardLink visits the nested archives of the member that the hard link h at path refers to.
func (l *lister) inspectHardLink(entry *model.Entry, path string, h *header) error {
	original, isArchive := l.inspected[l.firstLink[entry]]
	linkPath := relpath.Join(l.archivePath, strings.Clone(path))
	_, name := relpath.Split(path)
	var cause error
	switch hasArchiveName, _ := classifyName(name); {
	case original.isPartlyExcluded:
		cause = errors.New("is a hard link to an archive that is excluded in whole or in part; exclude this name too")
	case !isArchive && hasArchiveName && h.size > 0 && !strings.HasPrefix(name, "._"):
		cause = fmt.Errorf("is a hard link to %s, which was not read as an archive", quoteMemberName(l.firstLink[entry].Name))
	}
	if cause != nil {
		return l.visitNestedArchive(Nested{Path: linkPath, Tree: &model.Tree{Root: &model.Entry{Kind: model.Dir}}, Err: cause})
	}
	for _, nested := range original.visits {
		l.totalEntries += 1 + nested.entryCount
		if l.ExceedsEntryLimit(0, l.totalEntries) {
			return model.NewEntryLimitError(l.MaxEntries)
		}
		// The warnings do not depend on the path.
		nested.Path, nested.Warnings = linkPath+strings.TrimPrefix(nested.Path, original.path), nil
		if err := l.nameBudget.Consume(int64(len(nested.Path))+repeatedVisitBytes, 0); err != nil {
			return err
		}
		if err := l.visitNestedArchive(nested); err != nil {
			return err
		}
	}
	return nil
}
