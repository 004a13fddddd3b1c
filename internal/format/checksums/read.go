package checksums

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/base/usage"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
	"github.com/snapfreeze/snapfreeze/internal/format/manifest"
)

// maxEntriesPerLine bounds the average number of entries that a line implies: one path can imply 255 directories.
const maxEntriesPerLine = 4

var formatsByTag = map[string]Format{"BLAKE3": B3sum, "SHA256": SHA256sum, "SHA2-256": SHA256sum}

// getHashPattern matches a line that has a hash at the checksum position, even if the hash is corrupt or uses another
// algorithm. Skipping such a line as prose would hide a missing file.
var getHashPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\W*\w*[[:xdigit:]]{16}|\) ?= ?\w*[[:xdigit:]]{16}`)
})

// checksumLine is "HEX  PATH", "HEX *PATH" or "TAG (PATH) = HEX", after a backslash if the path is escaped.
type checksumLine struct {
	sum       model.Sum
	path, tag string
	isEscaped bool
}

func parseLine(line string) (parsed checksumLine, ok bool) {
	line, parsed.isEscaped = strings.CutPrefix(strings.TrimLeft(line, " \t"), `\`)
	const digitCount = 2 * len(model.Sum{})
	if len(line) > digitCount+1 && (line[digitCount] == ' ' || line[digitCount] == '\t') &&
		decodeSum(&parsed.sum, line[:digitCount]) {
		parsed.path = line[digitCount+1:]
		if len(parsed.path) > 1 && (parsed.path[0] == ' ' || parsed.path[0] == '*') {
			parsed.path = parsed.path[1:]
		}
		return parsed, true
	}
	tag, rest, _ := strings.Cut(line, "(")
	end := strings.LastIndexByte(rest, ')')
	if end < 0 {
		return parsed, false
	}
	parsed.tag, parsed.path = strings.ToUpper(strings.TrimSpace(tag)), rest[:end]
	digits, hasEquals := strings.CutPrefix(strings.TrimSpace(rest[end+1:]), "=")
	return parsed, hasEquals && parsed.tag != "" && decodeSum(&parsed.sum, strings.TrimSpace(digits))
}

func decodeSum(sum *model.Sum, digits string) bool {
	if len(digits) != 2*len(sum) {
		return false
	}
	_, err := hex.Decode(sum[:], []byte(digits))
	return err == nil
}

type listReader struct {
	*manifest.LineReader
	format       Format
	rootPrefixes []string
	builder      *model.Builder
	// proseCount counts the skipped lines, and firstProseLine is the number of the first.
	proseCount, firstProseLine int
}

type numberedLine struct {
	number int
	text   string
}

// Read parses a b3sum or sha256sum list as the tree of the files that it names. Their sizes are unknown, so compare
// with Comparison.ContentOnly. Each path is relative, or absolute below one of rootPrefixes.
// Lines without a checksum are skipped with a warning, as in b3sum and sha256sum.
func Read(source io.Reader, name string, format Format, rootPrefixes []string, findings *rules.Findings) (*model.Entry, error) {
	if format != B3sum && format != SHA256sum {
		return nil, usage.Errorf("cannot read the format %q; expected b3sum or sha256sum", format)
	}
	r := &listReader{
		LineReader: manifest.NewLineReader(source, name), format: format, rootPrefixes: rootPrefixes,
		builder: model.NewBuilder(),
	}
	if err := r.readLines(); err != nil {
		return nil, err
	}
	if r.proseCount > 0 && r.builder.GetEntryCount() == 0 {
		r.Number = r.firstProseLine
		return nil, r.Errorf("no %s line found: expected 64 hex digits, two spaces and a path", format)
	}
	if r.proseCount > 0 {
		findings.Add(rules.InputSuspicious, rules.Warn, "",
			fmt.Sprintf("skipped %s of %s without a checksum, starting at line %d",
				text.FormatCount(r.proseCount, "line", "lines"), text.QuoteName(name), r.firstProseLine),
			"start each comment line with #")
	}
	return r.builder.Finish(), nil
}

func (r *listReader) readLines() error {
	// Older versions of b3sum do not escape a CR in a name, so a CR is a line ending only if every line ends with CR.
	var linesWithCR []numberedLine
	hasBareLF := false
	for {
		raw, err := r.ReadLine()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		line, endsInCR := strings.CutSuffix(string(raw), "\r")
		switch {
		case strings.TrimSpace(line) == "" || line[0] == '#':
		case endsInCR && r.format == B3sum:
			linesWithCR = append(linesWithCR, numberedLine{r.Number, line})
			if limitErr := r.Budget.Consume(int64(len(line)), 0); limitErr != nil {
				return r.WrapLimitError(limitErr)
			}
		default:
			proseCount := r.proseCount
			if err := r.addLine(line); err != nil {
				return err
			}
			hasBareLF = hasBareLF || r.HasNewline && r.proseCount == proseCount
		}
	}
	for _, line := range linesWithCR {
		r.Number = line.number
		if hasBareLF {
			line.text += "\r"
		}
		if err := r.addLine(line.text); err != nil {
			return err
		}
	}
	return nil
}

func (r *listReader) addLine(line string) error {
	parsed, ok := parseLine(line)
	switch {
	case strings.HasPrefix(line, manifest.Magic):
		return r.Errorf("the file is a manifest; read it without --format")
	case strings.HasPrefix(line, "-----BEGIN PGP"): // Lines outside the signed part would be trusted too.
		return r.Errorf("the list has a PGP signature; verify and remove it with gpg --decrypt")
	case strings.Contains(line, "\x00"):
		return r.Errorf("the line contains a NUL; create the list without -z")
	case hasBareCR(line):
		return r.Errorf("lines end in a bare CR; convert them to LF")
	case !ok && getHashPattern().MatchString(line):
		return r.Errorf("invalid %s line: expected 64 hex digits, two spaces and a path, got %.80q", r.format, line)
	case !ok:
		if r.proseCount++; r.proseCount == 1 {
			r.firstProseLine = r.Number
		}
		return nil
	case parsed.tag != "" && formatsByTag[parsed.tag] != r.format:
		return r.Errorf("the line has a %.20s hash, which --format %s does not support", parsed.tag, r.format)
	case parsed.isEscaped:
		if strings.Contains(strings.NewReplacer(`\\`, "", `\n`, "", `\r`, "").Replace(parsed.path), `\`) {
			return r.Errorf("the path %.200q has an unknown backslash escape", parsed.path)
		}
		parsed.path = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r").Replace(parsed.path)
	}
	return r.addFile(parsed.path, parsed.sum)
}

func (r *listReader) addFile(listedPath string, sum model.Sum) error {
	for _, prefix := range r.rootPrefixes {
		listedPath = strings.TrimPrefix(listedPath, strings.TrimSuffix(prefix, "/")+"/")
	}
	path, inside := relpath.Clean(listedPath)
	if !inside || path == "" {
		return r.Errorf("the path %.200q is not below the verified directory", listedPath)
	}
	entry, existed, err := r.builder.Add(path, model.File)
	switch {
	case err != nil:
		return r.Errorf("%.200q %v of this list", path, err)
	case len(path) > model.MaxPathBytes:
		return r.Errorf("the path is over %d bytes long", model.MaxPathBytes)
	case entry == nil || strings.Count(path, "/") >= model.MaxDepth:
		return r.Errorf("the path is over %d levels deep", model.MaxDepth)
	case existed && (entry.Kind != model.File || entry.Sum != sum):
		return r.Errorf("%.200q conflicts with an earlier line", path)
	case r.builder.GetEntryCount() > min(r.MaxEntries, model.DefaultMaxRecords+maxEntriesPerLine*int64(r.Number)):
		return r.Errorf("the list has too many entries, including implied directories: %d", r.builder.GetEntryCount())
	}
	if limitErr := r.builder.ConsumeBudget(r.Budget, 0, 0); limitErr != nil {
		return r.WrapLimitError(limitErr)
	}
	entry.Sum, entry.Hashed, entry.Size = sum, true, model.UnknownSize
	return nil
}

// hasBareCR reports whether another checksum line starts after a CR in line.
func hasBareCR(line string) bool {
	_, rest, found := strings.Cut(line, "\r")
	next, _, _ := strings.Cut(rest, "\r")
	_, ok := parseLine(next)
	return found && ok
}
