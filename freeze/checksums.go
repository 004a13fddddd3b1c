package freeze

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/check/scan"
	"github.com/snapfreeze/snapfreeze/internal/format/checksums"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
	"github.com/snapfreeze/snapfreeze/tree"
)

// verifyChecksums compares root with the checksum list at options.ManifestPath. dir is the caller's path for root.
func verifyChecksums(ctx context.Context, root *disk.Root, dir string, options VerifyOptions,
	exclude relpath.Globs, findings *rules.Findings,
) (tree.Changes, error) {
	format := checksums.Format(options.Format)
	algorithm, err := format.GetAlgorithm()
	if err != nil {
		return nil, err
	}
	file, err := disk.OpenInput(ctx, options.ManifestPath)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	absoluteDir, _ := filepath.Abs(dir)
	listed, err := checksums.Read(file, options.ManifestPath, format, []string{root.Path, cmp.Or(absoluteDir, root.Path)}, findings)
	if err != nil {
		return nil, err
	}
	listed.PruneByFilter(exclude.GetSkipFilter())
	actual, err := scan.Run(ctx, disk.Source{Root: root},
		scan.Job{Skip: exclude.GetSkipFilter(), Hash: algorithm, Expected: listed, Jobs: root.Jobs}, findings)
	if actual == nil {
		return nil, err
	}
	checksums.FollowListedLinks(listed, actual, findings)
	resolvedList, _ := disk.ResolvePath(options.ManifestPath)
	if listPath, isInside := strings.CutPrefix(resolvedList, root.Path+string(filepath.Separator)); isInside {
		listed, actual = omitListFile(listPath, listed, actual, findings)
	}
	warnAboutAlgorithm(format, listed, actual, findings)
	warnAboutTrailingWhitespace(listed, actual, findings)
	changes := compare.Comparison{ContentOnly: true}.ListChanges(listed, actual)
	return changes, cmp.Or(err, changes.Err())
}

// omitListFile removes the list at listPath from both trees, since a file cannot contain its own hash.
// If the list names no other file, its entry is retained in actual, so that the comparison fails.
func omitListFile(listPath string, listed, actual *model.Entry, findings *rules.Findings) (_, _ *model.Entry) {
	if entry := listed.Lookup(listPath); entry != nil && entry.Kind == model.File {
		findings.Add(rules.InputSuspicious, rules.Warn, listPath, "the list has a line for itself, which was skipped",
			"write the list outside the tree, and then move the list into the tree")
		listed = listed.WithEntry(listPath, nil)
	}
	if listed.ContainsMatch(func(entry *model.Entry) bool { return entry.Kind == model.File }) {
		actual = actual.WithEntry(listPath, nil)
	}
	return listed, actual
}

// warnAboutTrailingWhitespace reports the first pair of an added and a removed path that differ only in trailing whitespace.
func warnAboutTrailingWhitespace(listed, actual *model.Entry, findings *rules.Findings) {
	for cursor := range listed.All() {
		if strings.TrimRight(cursor.Name, " \t\r") != cursor.Name && actual.Lookup(cursor.Path()) == nil {
			findings.Add(rules.InputSuspicious, rules.Warn, cursor.Path(),
				"its line in the list ends in a blank or a CR, which is part of the name",
				"if an editor added the trailing whitespace, remove it")
			return
		}
	}
}

// warnAboutAlgorithm warns if no file has its listed hash: b3sum and sha256sum lists have the same syntax.
func warnAboutAlgorithm(format checksums.Format, listed, actual *model.Entry, findings *rules.Findings) {
	hasMismatch := false
	for cursor := range listed.All() {
		if entry := actual.Lookup(cursor.Path()); entry != nil && entry.Hashed && cursor.Hashed {
			if entry.Sum == cursor.Sum {
				return
			}
			hasMismatch = true
		}
	}
	other := checksums.B3sum
	if format == checksums.B3sum {
		other = checksums.SHA256sum
	}
	if hasMismatch {
		findings.Add(rules.InputSuspicious, rules.Warn, "", "no file has its listed "+string(format)+" hash",
			fmt.Sprintf("if %[1]s wrote the list, use --format %[1]s", other))
	}
}
