package manifest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/snapfreeze/snapfreeze/internal/base/content"
	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/base/relpath"
	"github.com/snapfreeze/snapfreeze/internal/base/stream"
	"github.com/snapfreeze/snapfreeze/internal/fs/disk"
)

// maxExcludeLines exceeds the number of patterns that the command line or the policy file of any release could supply.
const maxExcludeLines = 1_000_000

// Load reads the manifest at path, as Read does.
func Load(ctx context.Context, path string) (*Manifest, Digest, error) {
	file, err := disk.OpenInput(ctx, path)
	if err != nil {
		return nil, Digest{}, err
	}
	defer file.Close()
	return Read(file, path)
}

// ReadHeader reads only the algorithm and the excludes of the manifest at path.
// It returns nil unless path is a regular file that starts with a manifest header.
func ReadHeader(ctx context.Context, path string) (*Manifest, error) {
	file, err := disk.OpenInput(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	p := &parser{LineReader: NewLineReader(file, path)}
	err = p.parseHeader()
	if _, malformed := errors.AsType[*SyntaxError](err); malformed && !bytes.HasPrefix(p.line, []byte(Magic)) {
		return nil, nil
	}
	for err == nil {
		err = p.readNonBlankLine()
		if _, malformed := errors.AsType[*SyntaxError](err); malformed || errors.Is(err, io.EOF) ||
			err == nil && !bytes.HasPrefix(p.line, []byte("exclude ")) {
			return &p.manifest, nil // Load validates the lines after the excludes.
		}
		if err == nil {
			err = p.parseLine()
		}
	}
	return &p.manifest, err
}

// Read parses a manifest and returns it with its digest. CRLF, a byte-order mark, trailing
// whitespace, blank lines and a missing final newline affect neither result. Any other input that is not
// canonical is a [SyntaxError]. If the error is after the first line, the manifest is not nil,
// and contains the algorithm and the excludes but no Root.
func Read(source io.Reader, name string) (*Manifest, Digest, error) {
	p := &parser{LineReader: NewLineReader(source, name)}
	if err := p.parseHeader(); err != nil {
		return nil, Digest{}, err
	}
	hash := content.NewHash(p.manifest.Algorithm)
	canonical := stream.WriteBehind(context.Background(), hash)
	err := p.parseBody(canonical)
	_ = canonical.Close() // Writing to a hash cannot fail.
	if err != nil {
		return &p.manifest, Digest{}, err
	}
	return &p.manifest, New(p.manifest.Algorithm, model.Sum(hash.Sum(nil))), nil
}

// parseBody parses the lines after the first, and copies every line to canonical as Write would format it.
func (p *parser) parseBody(canonical *stream.Writer) error {
	newline := []byte{'\n'}
	for {
		_, _ = canonical.Write(p.line)
		_, _ = canonical.Write(newline)
		if more, err := p.readBodyLine(); !more {
			return err
		}
		if err := p.parseLine(); err != nil {
			return err
		}
	}
}

// readBodyLine reads the next line to parse. At the end of the input, it completes the tree or returns an error.
func (p *parser) readBodyLine() (more bool, err error) {
	switch err := p.readNonBlankLine(); {
	case err == nil && p.ended:
		return false, p.Errorf("text follows the end line")
	case err == nil:
		return true, nil
	case !errors.Is(err, io.EOF):
		return false, err
	case !p.ended:
		return false, p.Errorf("the manifest is truncated: it has no end line")
	}
	p.manifest.Root = p.open[0].entry
	p.closeDirs(0)
	return false, nil
}

type parser struct {
	*LineReader
	manifest Manifest
	line     []byte
	ended    bool
	count    int64

	// open contains the directories from the root to the current directory, whose escaped path is dirPath.
	// The entries parsed so far for each open directory are a contiguous range of siblings.
	open     []openDir
	dirPath  []byte
	siblings []*model.Entry

	// Entries and names are allocated in blocks, to reduce the number of allocations.
	slab    []model.Entry
	names   strings.Builder
	scratch []byte
}

// readNonBlankLine reads the next line that is not blank.
func (p *parser) readNonBlankLine() (err error) {
	for p.line = nil; len(p.line) == 0 && err == nil; {
		p.line, err = p.ReadLine()
		if len(p.line) > 0 && p.line[len(p.line)-1] <= ' ' {
			p.line = bytes.TrimRight(p.line, " \t\r")
		}
	}
	return err
}

func (p *parser) parseHeader() error {
	if err := p.readNonBlankLine(); errors.Is(err, io.EOF) {
		return p.Errorf("the manifest is empty")
	} else if err != nil {
		return err
	}
	fields := strings.Split(string(p.line), " ")
	if fields[0] != Magic {
		return p.Errorf("not a manifest: expected %q; for a checksum list, add --format sha256sum or --format b3sum", Magic)
	}
	switch {
	case len(fields) > 1 && fields[1] != version:
		return p.Errorf("unknown manifest version %.20q; this release reads version %s", fields[1], version)
	case bytes.IndexByte(p.line, '\r') >= 0:
		return p.Errorf("lines end in a bare CR; convert them to LF")
	case len(fields) != 3 || fields[2] != string(BLAKE3) && fields[2] != string(SHA256):
		return p.Errorf("unknown hash algorithm: the first line must end in blake3 or sha256, got %.80q", p.line)
	}
	p.manifest.Algorithm = Algorithm(fields[2])
	p.open = []openDir{{entry: &model.Entry{Kind: model.Dir, Mode: 0o755}}}
	return nil
}

func (p *parser) parseLine() error {
	keyword, rest, _ := cutField(p.line)
	path, fields, hasFields := cutField(rest)
	switch string(keyword) {
	case "file":
		return p.parseFile(path, fields, 0o644)
	case "exec":
		return p.parseFile(path, fields, 0o755)
	case "dir":
		if hasFields {
			return p.Errorf("a dir line must contain exactly one path, got %.80q", p.line)
		}
		_, err := p.insertEntry(path, model.Dir, 0o755)
		return err
	case "link":
		return p.parseLink(path, fields)
	case "exclude":
		return p.parseExclude(rest)
	case "end":
		if count, ok := parseNumber(rest); !ok || count != p.count {
			return p.Errorf("the end line counts %.20q entries, but there are %d; lines were lost or added", rest,
				p.count)
		}
		p.ended = true
		return nil
	}
	return p.Errorf("unknown kind of line %.20q", keyword)
}

func (p *parser) parseFile(path, fields []byte, mode uint16) error {
	entry, err := p.insertEntry(path, model.File, mode)
	if err != nil {
		return err
	}
	return p.parseFileFields(entry, fields)
}

func (p *parser) parseFileFields(entry *model.Entry, fields []byte) error {
	size, digits, _ := cutField(fields)
	entry.Size, entry.Hashed = parseNumber(size)
	if !entry.Hashed {
		return p.Errorf("%.30q is not a size; expected a decimal integer without a sign or leading zeros", size)
	}
	if !decodeLowerHex(&entry.Sum, digits) {
		return p.Errorf("the hash is not 64 lower-case hex digits: %.80q", digits)
	}
	return nil
}

func (p *parser) parseLink(path, escapedTarget []byte) error {
	entry, err := p.insertEntry(path, model.Link, 0)
	if err != nil {
		return err
	}
	target, err := p.unescapeField(escapedTarget)
	switch {
	case err != nil:
		return err
	case len(target) == 0:
		return p.Errorf("the target is missing for the symlink %.200q", path)
	case len(target) > model.MaxPathBytes:
		return p.Errorf("the target of the symlink %.200q is too long: over %d bytes", path, model.MaxPathBytes)
	}
	entry.SetTarget(string(target))
	return p.consumeBudget(target)
}

// consumeBudget counts a name or target against the limits.
func (p *parser) consumeBudget(name []byte) error {
	if p.count > p.MaxEntries {
		return p.WrapLimitError(model.NewEntryLimitError(p.MaxEntries))
	}
	if limit := p.Budget.Consume(int64(len(name)), 0); limit != nil {
		return p.WrapLimitError(limit)
	}
	return nil
}

func (p *parser) parseExclude(escaped []byte) error {
	raw, err := p.unescapeField(escaped)
	if err != nil {
		return err
	}
	pattern, earlier := string(raw), p.manifest.Exclude
	globs, err := relpath.ParseStoredGlobs([]string{pattern})
	switch {
	case err != nil:
		return p.Errorf("%v", err)
	case len(earlier) == maxExcludeLines:
		return p.Errorf("there are over %d exclude lines", maxExcludeLines)
	case globs[0] != pattern:
		return p.Errorf("the pattern %q must be written %q", pattern, globs[0])
	case p.count > 0 || len(earlier) > 0 && earlier[len(earlier)-1] >= pattern:
		return p.Errorf("out of order: exclude lines come first, sorted and unique")
	}
	p.manifest.Exclude = append(p.manifest.Exclude, pattern)
	return p.consumeBudget(raw)
}
