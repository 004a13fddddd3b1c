package report

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/snapfreeze/snapfreeze/audit"
	"github.com/snapfreeze/snapfreeze/digest"
	"github.com/snapfreeze/snapfreeze/display"
	"github.com/snapfreeze/snapfreeze/store"
	"github.com/snapfreeze/snapfreeze/tree"
	"github.com/snapfreeze/snapfreeze/workspace"
)

// jsonPath is a path in JSON, which supports only UTF-8.
type jsonPath struct {
	Path string `json:"path"`
	Raw  string `json:"path_raw,omitempty"`
}

func escapeInvalidPath(path string) string {
	if utf8.ValidString(path) {
		return ""
	}
	return display.EscapePath(path)
}

// omitInvalidPath returns "" for a path that is not UTF-8. JSON would substitute U+FFFD, and so name another file.
func omitInvalidPath(path string) string {
	if !utf8.ValidString(path) {
		return ""
	}
	return path
}

func newJSONPath(path string) jsonPath { return jsonPath{path, escapeInvalidPath(path)} }

type jsonHead struct {
	OK                 bool            `json:"ok"`
	Digest             *string         `json:"digest"`
	Error              *string         `json:"error"`
	Path               string          `json:"path,omitempty"`
	PathRaw            string          `json:"path_raw,omitempty"`
	Manifest           string          `json:"manifest,omitempty"`
	DependenciesDigest string          `json:"dependencies_digest,omitempty"`
	Reused             *bool           `json:"reused,omitempty"`
	Allowed            int             `json:"allowed,omitempty"`
	Summary            *jsonSummary    `json:"summary,omitempty"`
	NotChecked         *jsonNotChecked `json:"not_checked,omitempty"`
}

type jsonNotChecked struct {
	Submodules []jsonPath `json:"submodules"`
	LFSFiles   []jsonPath `json:"lfs_files"`
	PolicyFile *string    `json:"policy_file"`
}

func newJSONPaths(paths []string) []jsonPath {
	converted := []jsonPath{}
	for _, path := range paths {
		converted = append(converted, newJSONPath(path))
	}
	return converted
}

type jsonSummary struct {
	Entries     int64       `json:"entries"`
	Files       int64       `json:"files"`
	Directories int64       `json:"directories"`
	Links       int64       `json:"links"`
	Bytes       int64       `json:"bytes"`
	Allowed     int         `json:"allowed"`
	Largest     []jsonSized `json:"largest"`
}

type jsonSized struct {
	jsonPath
	Size int64 `json:"size"`
}

type jsonFinding struct {
	Rule     audit.Rule     `json:"rule"`
	Severity audit.Severity `json:"severity"`
	jsonPath
	Message string `json:"message"`
	Hint    string `json:"hint"`
}

type jsonChange struct {
	Change tree.ChangeKind `json:"change"`
	jsonPath
}

type jsonMount struct {
	Source string `json:"source"`
	Target string `json:"target"`
}

type jsonResolved struct {
	Given string  `json:"given"`
	Path  *string `json:"path"`
	Raw   string  `json:"path_raw,omitempty"`
}

type jsonArtifact struct {
	Name     string `json:"name"`
	Raw      string `json:"path_raw,omitempty"`
	Size     int64  `json:"size"`
	MIMEType string `json:"mime_type"`
	Digest   string `json:"digest"`
}

type jsonSnapshot struct {
	Name   *string `json:"name"`
	Digest string  `json:"digest"`
	jsonPath
	Bytes  int64             `json:"bytes"`
	Base   *string           `json:"base"`
	Labels map[string]string `json:"labels"`
}

func toNullable(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// WriteJSON writes one object on one line. Lists are streamed, so a long list needs no buffer.
func WriteJSON(w io.Writer, result *Result) error {
	out := newJSONWriter(w)
	head := jsonHead{
		OK: result.OK, Digest: toNullable(result.Digest.String()), Path: omitInvalidPath(result.Path), PathRaw: escapeInvalidPath(result.Path),
		Manifest:           omitInvalidPath(result.Manifest),
		DependenciesDigest: result.DependenciesDigest.String(), Reused: result.Reused,
		Summary: newJSONSummary(result.Summary, result.countAllowedFindings()),
	}
	head.Allowed = result.countAllowedFindings()
	if omitted := result.NotChecked; omitted != nil {
		head.NotChecked = &jsonNotChecked{newJSONPaths(omitted.Submodules), newJSONPaths(omitted.LFSFiles), toNullable(omitted.PolicyFile)}
	}
	if result.Err != nil {
		head.Error = new(formatError(result.Err))
	}
	openObject(out, head)
	writeList(out, "findings", result.listVisibleFindings(), func(f audit.Finding) {
		writeValue(out, jsonFinding{f.Rule, f.Severity, newJSONPath(f.Path), f.Message, f.Hint})
	})
	writeList(out, "changes", result.Changes,
		func(c digest.Change) { writeValue(out, jsonChange{c.Kind, newJSONPath(c.Path)}) })
	if result.Mounts != nil {
		writeList(out, "mounts", result.Mounts, func(m workspace.Mount) {
			writeValue(out, jsonMount{omitInvalidPath(m.Source), omitInvalidPath(m.Target)})
		})
	}
	if result.Resolved != nil {
		writeList(out, "paths", result.Resolved, func(r Resolved) {
			writeValue(out, jsonResolved{r.Given, toNullable(omitInvalidPath(r.Real)), escapeInvalidPath(r.Real)})
		})
	}
	if result.Artifacts != nil {
		writeList(out, "artifacts", result.Artifacts, out.writeArtifact)
	}
	if result.Layers != nil {
		writeList(out, "layers", result.Layers, func(layer digest.Digest) { writeValue(out, layer.String()) })
	}
	if result.Snapshots != nil {
		writeList(out, "snapshots", result.Snapshots, func(s store.Snapshot) {
			writeValue(out, jsonSnapshot{
				toNullable(s.Name), s.Digest.String(), newJSONPath(s.Path), s.Bytes,
				toNullable(s.Base.String()), s.Labels,
			})
		})
	}
	if result.Ignored != nil {
		writeList(out, "ignored", result.Ignored, func(path string) { writeValue(out, newJSONPath(path)) })
	}
	if result.Deleted != nil {
		writeList(out, "deleted", result.Deleted, func(path string) { writeValue(out, newJSONPath(path)) })
	}
	_, _ = out.WriteString("}\n")
	return out.Flush()
}

func formatError(err error) string {
	var joined []byte
	for _, failure := range SplitErrors(err) {
		joined = append(append(joined, "; "...), display.Sanitize(failure.Error())...)
	}
	return string(joined[len("; "):])
}

func newJSONSummary(s *tree.Summary, allowed int) *jsonSummary {
	if s == nil {
		return nil
	}
	summary := &jsonSummary{s.Entries, s.Files, s.Dirs, s.Links, s.Bytes, allowed, []jsonSized{}}
	for _, file := range s.Largest {
		summary.Largest = append(summary.Largest, jsonSized{newJSONPath(file.Path), file.Size})
	}
	return summary
}

// jsonWriter adds to encoding/json the escapes that prevent a name from injecting terminal or CI commands.
// Flush returns the first error.
type jsonWriter struct {
	*bufio.Writer
	encoded bytes.Buffer
	encoder *json.Encoder
}

func newJSONWriter(w io.Writer) *jsonWriter {
	out := &jsonWriter{Writer: bufio.NewWriterSize(w, 64<<10)}
	out.encoder = json.NewEncoder(&out.encoded)
	out.encoder.SetEscapeHTML(false)
	return out
}

// encodeValue writes value without its last trimBytes bytes.
func encodeValue[Value any](out *jsonWriter, value Value, trimBytes int) {
	out.encoded.Reset()
	_ = out.encoder.Encode(value) // Plain structs always encode.
	encoded := out.encoded.Bytes()[:out.encoded.Len()-len("\n")-trimBytes]
	start := 0
	for i := 0; i < len(encoded); i++ {
		if encoded[i] < 0x7f && encoded[i] != '#' {
			continue
		}
		r, size := utf8.DecodeRune(encoded[i:])
		if display.Sanitize(string(r)) != string(r) || bytes.HasPrefix(encoded[i:], []byte("##[")) {
			_, _ = out.Write(encoded[start:i])
			fmt.Fprintf(out, `\u%04x`, r)
			start = i + size
		}
		i += size - 1
	}
	_, _ = out.Write(encoded[start:])
}

func writeValue[Value any](out *jsonWriter, value Value) { encodeValue(out, value, 0) }

// openObject writes a struct without its closing brace, so that more keys can follow.
func openObject[Value any](out *jsonWriter, value Value) { encodeValue(out, value, len("}")) }

// writeList adds a key to an open object that already has at least one key.
func writeList[Item any](out *jsonWriter, key string, items []Item, write func(Item)) {
	_, _ = out.WriteString("," + strconv.Quote(key) + ":[")
	for i, item := range items {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		write(item)
	}
	_ = out.WriteByte(']')
}

func (out *jsonWriter) writeArtifact(a workspace.Artifact) {
	openObject(out, jsonArtifact{a.Name, escapeInvalidPath(a.Name), a.Size, a.MIMEType, a.Digest.String()})
	if a.Content != nil {
		_, _ = out.WriteString(`,"content_b64":"`)
		encoder := base64.NewEncoder(base64.StdEncoding, out)
		_, _ = encoder.Write(a.Content)
		_ = encoder.Close()
		_ = out.WriteByte('"')
	}
	_ = out.WriteByte('}')
}
