package lockfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// document is a parsed lock file with the comments that a rewrite preserves. Each comment block is text with a final
// newline, and includes its blank lines.
type document struct {
	lock           Lock
	header, footer string
	commentsByName map[string]string // The block that precedes each name's line.
}

// Load reads the lock file at path. If the file does not exist, the error matches [io/fs.ErrNotExist].
func Load(ctx context.Context, path string) (Lock, error) {
	parsed, err := loadDocument(ctx, path)
	return parsed.lock, err
}

// Read parses a lock file. It accepts comments, CRLF, a byte-order mark, extra whitespace, blank lines, any letter case
// in a digest and any line order. Anything else is a [manifest.SyntaxError] that names fileName.
func Read(input io.Reader, fileName string) (Lock, error) {
	parsed, err := readDocument(input, fileName)
	return parsed.lock, err
}

func loadDocument(ctx context.Context, path string) (document, error) {
	file, err := disk.OpenInput(ctx, path)
	if err != nil {
		return document{}, err
	}
	defer file.Close()
	return readDocument(file, path)
}

func readDocument(input io.Reader, fileName string) (document, error) {
	data, err := io.ReadAll(io.LimitReader(text.StripBOM(input), MaxBytes+1))
	if err != nil {
		return document{}, err
	}
	if len(data) > MaxBytes {
		reason := errors.New("lock file exceeds the size limit of " + text.FormatSize(MaxBytes))
		return document{}, &manifest.SyntaxError{File: fileName, Line: 1, Reason: reason}
	}
	parsed := document{lock: Lock{}, commentsByName: map[string]string{}}
	var block strings.Builder
	lineNumber := 0
	for line := range strings.Lines(string(data)) {
		lineNumber++
		line = strings.TrimSpace(line)
		switch {
		case strings.Contains(line, "\r"):
			err = errors.New("lock file has CR line endings; convert them to LF")
		case line == "" || line[0] == '#':
			block.WriteString(line + "\n")
		default:
			err = parsed.addEntry(line, block.String())
			block.Reset()
		}
		if err != nil {
			return document{}, &manifest.SyntaxError{File: fileName, Line: lineNumber, Reason: err}
		}
	}
	switch comments := block.String(); {
	case !strings.Contains(comments, "#"):
	case len(parsed.lock) == 0:
		parsed.header = comments
	default:
		parsed.footer = comments
	}
	return parsed, nil
}

// addEntry parses one "DIGEST NAME" line. comments is the block of comments and blank lines that precedes it.
func (d *document) addEntry(line, comments string) error {
	digestEnd := strings.IndexAny(line+" ", " \t")
	name := strings.TrimSpace(line[digestEnd:])
	digest, err := manifest.Parse(line[:digestEnd])
	if err != nil {
		return errors.New("expected a digest and a name: " + err.Error())
	}
	if err := CheckName(name); err != nil {
		return errors.New(err.Error()) // Invalid file content is not a usage error.
	}
	if earlier, found := d.lock[name]; found && earlier.Sum != digest.Sum {
		return fmt.Errorf("name %.100q has a different digest on an earlier line", name)
	}
	if strings.Contains(comments, "#") {
		if len(d.lock) == 0 {
			d.header, comments = splitHeader(comments)
		}
		d.commentsByName[name] += comments
	}
	d.lock[name] = digest
	return nil
}

// splitHeader splits the file's first comment block at its last blank line. Without a blank line, the entire block is the header.
func splitHeader(block string) (header, firstEntryComments string) {
	if index := strings.LastIndex(block, "\n\n"); index >= 0 && strings.Contains(block[:index], "#") {
		return block[:index+2], block[index+2:]
	}
	return block, ""
}
