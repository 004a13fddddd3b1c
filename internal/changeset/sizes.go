package changeset

import (
	"cmp"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
)

// maxUnallocatedBytes limits the holes and repeated hard links in a layer's files, unless --max-total-size is set.
// They use no disk space, but must be hashed.
const maxUnallocatedBytes = 8 << 30

// listLargestFiles returns the changed files, largest first, each with the size that it adds to a patch or a layer.
func (c *Changeset) listLargestFiles() (files []model.SizedPath) {
	for _, d := range c.Differences {
		var size int64
		if isFile(d.After) {
			size = d.After.Size
		}
		if c.options.Purpose == ForPatch && isFile(d.Before) {
			size = max(size, d.Before.Size)
		}
		isListed := len(files) > 0 && files[len(files)-1].Path == d.Path
		if size > 0 && !isListed && (d.Kind != compare.Exec || c.options.Purpose == ForLayer) {
			files = append(files, model.SizedPath{Path: d.Path, Size: size})
		}
	}
	sortLargestFirst(files)
	return files
}

func sortLargestFirst(files []model.SizedPath) {
	slices.SortStableFunc(files, func(a, b model.SizedPath) int { return cmp.Compare(b.Size, a.Size) })
}

func sumSizes(files []model.SizedPath) (total int64) {
	for _, file := range files {
		total = model.AddSizes(total, file.Size)
	}
	return total
}

// newSizeFinding returns a tree-too-large finding that names the first of files, which are sorted largest first.
func newSizeFinding(level rules.Severity, message, hint string, files []model.SizedPath) rules.Finding {
	finding := rules.Finding{Rule: rules.TreeTooLarge, Severity: level, Path: ".", Message: message, Hint: hint}
	var names []string
	for _, file := range files[:min(len(files), maxNamedPaths)] {
		names = append(names, text.QuoteName(file.Path)+" ("+text.FormatSize(file.Size)+")")
	}
	if len(files) > 0 {
		finding.Path, finding.Message = files[0].Path, message+"; the largest files are "+strings.Join(names, ", ")
	}
	return finding
}

// listFilesBySize returns the files of tree, largest first.
func listFilesBySize(tree *model.Entry) (files []model.SizedPath) {
	for cursor := range tree.All() {
		if cursor.Kind == model.File {
			files = append(files, model.SizedPath{Path: cursor.Path(), Size: cursor.Size})
		}
	}
	sortLargestFirst(files)
	return files
}

// findSparseFiles returns errors for the smallest set of changed files that must be omitted to satisfy maxUnallocatedBytes.
func (c *Changeset) findSparseFiles() (found rules.Findings, err error) {
	files := c.listLargestFiles()
	if sumSizes(files) <= maxUnallocatedBytes || c.After.Root == nil {
		return nil, nil
	}
	seen := map[model.Stamp]bool{}
	for index, file := range files {
		stat, err := c.After.Root.StatPath(file.Path)
		if err != nil {
			return nil, err
		}
		if stamp := c.After.Tree.Lookup(file.Path).Stamp; !seen[stamp] {
			files[index].Size, seen[stamp] = max(file.Size-stat.Blocks*512, 0), true
		}
	}
	sortLargestFirst(files)
	var total int64
	for _, file := range slices.Backward(files) {
		if total = model.AddSizes(total, file.Size); total > maxUnallocatedBytes {
			found.Add(rules.FileTooLarge, rules.Error, file.Path,
				"is sparse or a repeated hard link: "+text.FormatSize(file.Size)+" of it uses no disk space, and the limit for "+
					"all changed files is "+text.FormatSize(maxUnallocatedBytes),
				"omit it with --ignore or --skip-invalid, or set --max-total-size to replace this limit")
		}
	}
	return found, nil
}
