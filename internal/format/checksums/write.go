package checksums

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/snapfreeze/snapfreeze/internal/base/model"
	"github.com/snapfreeze/snapfreeze/internal/check/rules"
)

// CheckEntries adds an error finding for each name that b3sum or sha256sum could not verify,
// and a warning for the symlinks that the list omits.
func CheckEntries(root *model.Entry, format Format, findings *rules.Findings) error {
	refuseName := func(path, message string) {
		findings.Add(rules.NameUnportable, rules.Error, path, message, "rename it, or use --format sha256sum")
	}
	var resolver linkResolver
	warnings := linkWarnings{
		findings: findings, message: "is a symlink that does not resolve to a file inside the tree, so the list omits it",
		hint: "verify will report it as added: pass --exclude to verify, or use a manifest or --format mtree",
	}
	for cursor := range root.All() {
		switch isListed := resolver.resolveFile(cursor) != nil; {
		case !isListed && cursor.Kind == model.Link:
			warnings.addLink(cursor.Path())
		case !isListed || format != B3sum:
		case strings.ContainsRune(cursor.Path(), utf8.RuneError):
			refuseName(cursor.Path(), "b3sum cannot check a path that is not valid UTF-8 or contains U+FFFD")
		case strings.HasSuffix(cursor.Name, "\r"):
			refuseName(cursor.Path(), "its name ends in a CR, which old and new versions of b3sum escape differently")
		}
	}
	warnings.addOmittedCount()
	return findings.Err()
}

// Write writes a tree whose files are all hashed with the algorithm of format.
// A checksum list contains the files, and the symlinks that resolve to one of them.
func Write(w io.Writer, root *model.Entry, format Format) error {
	out := bufio.NewWriterSize(w, 64<<10)
	if format == Mtree {
		writeMtree(out, root)
	} else {
		writeChecksums(out, root, format)
	}
	return out.Flush()
}

func writeChecksums(out *bufio.Writer, root *model.Entry, format Format) {
	escapes := []string{`\`, `\\`, "\n", `\n`}
	if format == SHA256sum {
		escapes = append(escapes, "\r", `\r`) // b3sum 1.2 rejects this escape.
	}
	escaper := strings.NewReplacer(escapes...)
	var resolver linkResolver
	for cursor := range root.All() {
		file := resolver.resolveFile(cursor)
		if file == nil {
			continue
		}
		path := cursor.Path()
		escaped := escaper.Replace(path)
		if escaped != path {
			_ = out.WriteByte('\\')
		} else if path == "-" {
			escaped = "./-" // "-" would mean standard input.
		}
		fmt.Fprintf(out, "%x  %s\n", file.Sum[:], escaped)
	}
}

// writeMtree writes the dialect that NetBSD mtree, gomtree and bsdtar all accept.
func writeMtree(out *bufio.Writer, root *model.Entry) {
	fmt.Fprintf(out, "#mtree\n. type=dir mode=%04o\n", root.Mode)
	writeMtreeDir(out, "./", root)
}

// NetBSD mtree treats a name with *, ? or [ as a pattern, escaped or not, and uses the first
// line that matches. Those names are therefore written last, with longer, more specific names first.
func writeMtreeDir(out *bufio.Writer, prefix string, dir *model.Entry) {
	getSortKey := func(entry *model.Entry) int {
		if !strings.ContainsAny(entry.Name, "*?[") {
			return math.MinInt
		}
		return -len(strings.ReplaceAll(entry.Name, "*", ""))
	}
	compareSortKeys := func(a, b *model.Entry) int { return cmp.Compare(getSortKey(a), getSortKey(b)) }
	for _, entry := range slices.SortedStableFunc(slices.Values(dir.Children()), compareSortKeys) {
		path := prefix + string(escapeMtree(entry.Name))
		switch entry.Kind {
		case model.Dir:
			fmt.Fprintf(out, "%s type=dir mode=%04o\n", path, entry.Mode)
			writeMtreeDir(out, path+"/", entry)
		case model.Link:
			fmt.Fprintf(out, "%s type=link mode=0777 size=%d link=%s\n", path, len(entry.Target()),
				escapeMtree(entry.Target()))
		default:
			fmt.Fprintf(out, "%s type=file mode=%04o size=%d sha256digest=%x\n", path, entry.Mode, entry.Size,
				entry.Sum[:])
		}
	}
}

func escapeMtree(raw string) []byte {
	var escaped []byte
	for _, b := range []byte(raw) {
		if b < 33 || b > 126 || strings.IndexByte(`\#=*?[`, b) >= 0 {
			escaped = fmt.Appendf(escaped, `\%03o`, b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return escaped
}
