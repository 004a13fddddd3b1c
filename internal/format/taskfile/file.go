package taskfile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/source"
)

// The size limits of a task file. Only its removed paths, patterns and mtimes can make it larger than MaxTaskBytes.
const (
	MaxTaskBytes    = 1 << 20
	MaxFileBytes    = 32 << 20
	MaxDependencies = 1000
)

// Author specifies whose changes a changes layer contains. It is empty for any other snapshot.
type Author string

// The authors of a changes layer.
const (
	ByRun      Author = "run"
	BySolution Author = "solution" // A suite's reference solution, whose symlinks are trusted.
)

// File is the content of a task file.
type File struct {
	Task
	// Base is the parent snapshot.
	Base manifest.Digest
	// Removed lists, sorted, the topmost paths that the layer deletes.
	Removed []string
	// Changes marks a changes layer.
	Changes Author
	// Replace contains the --replace-path patterns.
	Replace relpath.Globs
	// Retain contains the patterns of paths that Replace must not delete: a suite task's solution files among its tests.
	Retain relpath.Globs
	// Mtimes is nil without --preserve-mtime. It contains Unix times in nanoseconds: the root's mtime,
	// then the mtime of each entry of the snapshot's layout, in manifest order.
	Mtimes []int64
}

// IsZero reports whether f is empty, as for a snapshot without a task file.
func (f File) IsZero() bool { return f.Task.IsZero() && f.selectVersion() == 1 }

// PreservesMtimes reports whether the layer was captured with --preserve-mtime.
func (f File) PreservesMtimes() bool { return f.Mtimes != nil }

// IsSubmission reports whether the layer is a submission for grading: a changes layer without recorded mtimes.
func (f File) IsSubmission() bool { return f.Changes != "" && !f.PreservesMtimes() }

// HasCommit reports whether the layer has the label "commit".
func (f File) HasCommit() bool {
	_, found := f.Labels[CommitLabel]
	return found
}

// selectVersion returns the oldest version that can express f, so that older captures keep their digests.
func (f File) selectVersion() int {
	switch {
	case f.Changes != "" || len(f.Replace) > 0 || f.PreservesMtimes():
		return 3
	case !f.Base.IsZero():
		return 2
	}
	return 1
}

// Encode returns the canonical form. encoding/json cannot produce it, since it escapes more than JSON requires.
func (f File) Encode() []byte {
	var dependencies, labels []string
	for _, dependency := range f.Dependencies {
		dependencies = append(dependencies,
			`{"source":`+quoteJSON(dependency.Source)+`,"target":`+quoteJSON(dependency.Target)+"}")
	}
	for _, key := range slices.Sorted(maps.Keys(f.Labels)) {
		labels = append(labels, quoteJSON(key)+":"+quoteJSON(f.Labels[key]))
	}
	task := fmt.Sprintf(`"copy":[%s],"dependencies":[%s],"labels":{%s}`, quoteAll(f.Copy),
		strings.Join(dependencies, ","), strings.Join(labels, ","))
	switch f.selectVersion() {
	case 1:
		return fmt.Appendf(nil, `{%s,"version":1}`+"\n", task)
	case 2:
		return fmt.Appendf(nil, `{"base":"%s",%s,"removed":[%s],"version":2}`+"\n", f.Base, task, quoteAll(f.Removed))
	}
	mtimes, _ := json.Marshal(f.Mtimes) // Integers always encode.
	return fmt.Appendf(nil, `{"base":%s,"changes":%s,%s,"mtimes":%s,"removed":[%s],"replace":[%s],"retain":[%s],"version":3}`+"\n",
		quoteOrNull(f.Base.String()), quoteOrNull(string(f.Changes)), task, mtimes, quoteAll(f.Removed), quoteAll(f.Replace),
		quoteAll(f.Retain))
}

func quoteOrNull(value string) string {
	if value == "" {
		return "null"
	}
	return quoteJSON(value)
}

// Read reads the task file in stored. An invalid path in the file is a finding; any other defect is an error.
func Read(ctx context.Context, files source.Files, stored *model.Entry, algorithm model.Algorithm,
	findings *rules.Findings,
) (File, error) {
	entry := stored.FindChild(Name)
	switch {
	case entry == nil:
		return File{}, nil
	case entry.Kind != model.File:
		return File{}, findings.AddTypeViolation(Name, entry.Kind, model.File)
	case entry.Size > MaxFileBytes:
		return File{}, fmt.Errorf("%s is malformed: %w", Name, errTooLarge)
	}
	data, err := source.ReadAll(ctx, files, Name, new(*entry), algorithm)
	if err != nil {
		return File{}, err
	}
	file, invalidPaths, err := Parse(data)
	*findings = append(*findings, invalidPaths...)
	return file, err
}

var errTooLarge = fmt.Errorf("the size limit is %s, or %s with removed paths, patterns and mtimes",
	text.FormatSize(MaxTaskBytes), text.FormatSize(MaxFileBytes))

// Parse decodes a task file. If it contains invalid paths, the findings name them and the error is rules.ErrViolation.
func Parse(data []byte) (File, rules.Findings, error) {
	file, err := decodeFile(data)
	if err != nil {
		return File{}, nil, fmt.Errorf("%s is malformed: %s", Name, err.Error()) // Not %w: it must not match fs.ErrInvalid.
	}
	var findings rules.Findings
	file.Task, findings = file.normalize()
	for _, path := range file.Removed {
		if clean := cleanPath(path, &findings); clean != path && findings.Err() == nil {
			findings.Add(rules.PathEscapes, rules.Error, path,
				`is listed in "removed", but is not a clean path below the root`, "correct the task file")
		}
	}
	return file, findings, findings.Err()
}

func decodeFile(data []byte) (File, error) {
	var fields struct {
		Task
		Base    manifest.Digest `json:"base"`
		Changes Author          `json:"changes"`
		Mtimes  []int64         `json:"mtimes"`
		Removed []rawPath       `json:"removed"`
		Replace []rawPath       `json:"replace"`
		Retain  []rawPath       `json:"retain"`
		Version int             `json:"version"`
	}
	if len(data) > MaxTaskBytes && !bytes.HasPrefix(data, []byte(`{"base":`)) {
		return File{}, errTooLarge
	}
	decoder := json.NewDecoder(text.StripBOM(bytes.NewReader(data)))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&fields)
	switch {
	case errors.Is(err, io.EOF):
		return File{}, errors.New("the file is empty")
	case (fields.Version < 1 || fields.Version > 3) && (err == nil || fields.Version != 0):
		return File{}, fmt.Errorf("unknown version %d; this release reads versions 1 to 3", fields.Version)
	case err != nil:
		return File{}, err
	}
	if _, end := decoder.Token(); !errors.Is(end, io.EOF) {
		return File{}, errors.New("text follows the JSON object")
	}
	file := File{
		Task: fields.Task, Base: fields.Base, Removed: toStrings(fields.Removed), Changes: fields.Changes, Mtimes: fields.Mtimes,
	}
	if file.Replace, err = relpath.ParseStoredGlobs(toStrings(fields.Replace)); err != nil {
		return File{}, fmt.Errorf(`"replace": %w`, err)
	}
	if file.Retain, err = relpath.ParseStoredGlobs(toStrings(fields.Retain)); err != nil {
		return File{}, fmt.Errorf(`"retain": %w`, err)
	}
	if len(data) > MaxTaskBytes && len(File{Task: file.Task}.Encode()) > MaxTaskBytes {
		return File{}, errTooLarge
	}
	return file, file.validate(fields.Version)
}

func (f File) validate(version int) error {
	switch {
	case version != f.selectVersion():
		return fmt.Errorf(`the keys require version %d, got version %d`, f.selectVersion(), version)
	case !f.Base.IsZero() && f.Base.Algorithm == "":
		return fmt.Errorf(`"base" must be ALGORITHM:HEX, got %q`, f.Base)
	case f.Base.IsZero() && (len(f.Removed) > 0 || f.Changes != ""):
		return errors.New(`"removed" and "changes" require "base"`)
	case len(f.Retain) > 0 && len(f.Replace) == 0:
		return errors.New(`"retain" requires "replace"`)
	case !slices.Contains([]Author{"", ByRun, BySolution}, f.Changes):
		return fmt.Errorf(`"changes" must be %q, %q or null, got %.100q`, ByRun, BySolution, f.Changes)
	case len(f.Dependencies) > MaxDependencies:
		return fmt.Errorf(`"dependencies" has %d elements, over the limit of %d`, len(f.Dependencies), MaxDependencies)
	}
	return nil
}
