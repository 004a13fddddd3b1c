package changeset

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"math"
	"slices"

	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/changeset/compare"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/git/patch"
)

// maxBufferedBytes is the maximum size of changed content for which the patch is buffered in memory, not in a file.
const maxBufferedBytes = 4 << 20

// WritePatch writes the differences as a complete patch, or writes nothing. It omits, with warnings, the changes that a patch
// cannot contain. maxBytes limits the changed content, excluding renamed files.
func (c *Changeset) WritePatch(ctx context.Context, output io.Writer, maxBytes int64) error {
	if c.Before.Files == nil || c.After.Files == nil {
		return usage.Errorf("--patch reads file content, which is not in a manifest; name the tree instead")
	}
	if err := c.omitUnpatchableChanges(ctx); err != nil {
		return err
	}
	renames, err := c.findRenames(ctx, maxBytes)
	if err != nil {
		return err
	}
	// The size limit and its finding apply to the content that the patch contains.
	unmoved := *c
	unmoved.Differences = slices.DeleteFunc(slices.Clone(c.Differences), renames.Contains)
	files := unmoved.listLargestFiles()
	size := sumSizes(files)
	if size > maxBytes {
		*c.findings = append(*c.findings, newSizeFinding(rules.Error,
			"the patch has "+text.FormatSize(size)+" of changed content, over the limit of "+text.FormatSize(maxBytes),
			"omit build products with --gitignore or --ignore, or raise --max-total-size", files))
		return rules.ErrViolation
	}
	if size <= maxBufferedBytes {
		var buffer bytes.Buffer
		if err := c.formatPatch(ctx, &buffer, renames); err != nil {
			return err
		}
		_, err = buffer.WriteTo(output)
		return err
	}
	file, err := createUnlinkedFile()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := c.formatPatch(ctx, file, renames); err != nil {
		return err
	}
	_, err = io.Copy(output, io.NewSectionReader(file, 0, math.MaxInt64))
	return err
}

func (c *Changeset) formatPatch(ctx context.Context, output io.Writer, renames patch.Renames) error {
	nonUTF8Paths, err := patch.Write(ctx, output, patch.Input{
		Differences: c.Differences, Renames: renames, Before: c.Before.Files, After: c.After.Files,
		Algorithm: c.Algorithm, UsesSHA256: len(c.commitID) == 2*sha256.Size,
	})
	c.warnOfPaths(rules.ContentConversion, nonUTF8Paths,
		"store the patch as bytes, not as text or a JSON string, or use capture --changes-from", func(string) string {
			return "is not valid UTF-8, so the patch is not valid UTF-8 either"
		})
	return err
}

// omitUnpatchableChanges omits, with a warning each, the differences that git cannot apply and the symlinks that escape.
func (c *Changeset) omitUnpatchableChanges(ctx context.Context) error {
	lastRejected := ""
	c.omitIf(func(d compare.Difference) bool {
		if lastRejected != "" && relpath.IsWithin(d.Path, lastRejected) {
			return true
		}
		reason := patch.GetRejectionReason(d)
		if reason != "" {
			lastRejected = d.Path
			c.findings.Add(rules.ChangeOmitted, rules.Warn, d.Path, "is omitted from the patch: "+reason,
				"use capture --changes-from, which records more than a patch can")
		}
		return reason != ""
	})
	escaping, err := c.findEscapingHardlinks(ctx)
	*c.findings = append(*c.findings, escaping...)
	if err = cmp.Or(err, escaping.Err()); err != nil || !slices.ContainsFunc(c.Differences, involvesSymlink) {
		return err
	}
	checker, err := rules.Compile(rules.Policy{}, rules.ForPatch)
	if err != nil {
		return err
	}
	return c.checkDifferences(ctx, checker, true, nil)
}
