package rules

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
)

// TaskFileName is the file in a snapshot's root that describes how to stage it.
const TaskFileName = ".snapfreeze-task.json"

// CheckTaskFile reports a task file in the root of a tree that is not a snapshot.
func (c *Checker) CheckTaskFile(root *model.Entry, findings *Findings) {
	if root.FindChild(TaskFileName) != nil {
		findings.Add(TaskFile, c.GetLevel(TaskFile, TaskFileName), TaskFileName,
			"is a task file in a tree that is not a snapshot, and could move files into protected paths",
			"delete it, or "+formatExcludeHint(TaskFileName))
	}
}

// textProbeBytes is the length of the prefix in which git searches for a NUL to detect a binary file.
const textProbeBytes = 8000

func isText(start []byte) bool {
	return bytes.IndexByte(start[:min(len(start), textProbeBytes)], 0) < 0
}

// EmbedsPath reports whether content is text that contains the absolute path dir, or a path below it.
func EmbedsPath(content []byte, dir string) bool {
	isNameByte := func(b byte) bool { return b|0x20-'a' < 26 || b-'0' < 10 || b == '-' || b == '_' }
	// A compiler flag such as -I may directly precede a path, but a short path such as /src is also a suffix of many
	// unrelated paths.
	short := strings.Count(dir, "/") == 1
	for from := 0; ; {
		start := bytes.Index(content[from:], []byte(dir))
		if start < 0 {
			return false
		}
		start += from
		from = start + len(dir)
		endsOther := short && start > 0 && (isNameByte(content[start-1]) || content[start-1] == '.')
		if !endsOther && (from == len(content) || !isNameByte(content[from])) {
			return isText(content)
		}
	}
}

// IsImportPathFile reports whether Python reads a file of this name to locate packages.
func IsImportPathFile(name string) bool {
	return strings.HasSuffix(name, ".pth") || strings.HasSuffix(name, ".egg-link") ||
		strings.HasPrefix(name, "__editable__")
}

// CheckImports reports the first absolute path that the policy does not accept, in a file for which IsImportPathFile
// is true.
func (c *Checker) CheckImports(filePath string, content io.Reader, findings *Findings) error {
	lines := bufio.NewReaderSize(text.StripBOM(content), 1<<20)
	if start, _ := lines.Peek(textProbeBytes); !isText(start) { // The loop below reports a read error.
		return nil
	}
	for {
		line, err := lines.ReadSlice('\n')
		for _, target := range findAbsolutePaths(string(line)) {
			if !c.allowsTargetOrAncestor(target) {
				findings.Add(ImportEscapes, c.GetLevel(ImportEscapes, filePath), filePath,
					"makes Python import from "+text.QuoteName(target)+", so a workspace would not test its own source",
					"write a relative path there; or, if the sandbox mounts the workspace at that path or above it, "+
						"specify the mount path, as in --allow-target "+text.QuoteShell(relpath.EscapeGlob(target)))
				return nil
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// findAbsolutePaths returns the line if it is an absolute path, and otherwise its quoted absolute paths.
func findAbsolutePaths(line string) (paths []string) {
	line = strings.TrimSpace(line)
	if strings.HasPrefix(line, "#") {
		return nil
	}
	for _, field := range strings.FieldsFunc(line, func(r rune) bool { return r == '"' || r == '\'' || r == '\r' }) {
		// In source code, the string "/" is a separator rather than a path.
		field = strings.TrimPrefix(field, "file://")
		if strings.HasPrefix(field, "/") && (field != "/" || line == "/") {
			paths = append(paths, path.Clean(field[:min(len(field), model.MaxPathBytes)]))
		}
	}
	return paths
}

// allowsTargetOrAncestor reports whether the policy accepts an absolute path, or one of its ancestors.
func (s *settings) allowsTargetOrAncestor(target string) bool {
	for ; target != "/"; target = path.Dir(target) {
		if s.AllowsTarget(target) {
			return true
		}
	}
	return s.AllowsTarget(target)
}
