//go:build linux

package e2e

import (
	"encoding/json"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// listEdgeCaseNames returns every byte that a name can contain, alone and at each end, and the sequences that are
// special to a terminal, a shell or a parser.
func listEdgeCaseNames() []string {
	names := []string{
		"a b", "#h", "%41", "--", "a\r\nb", "\x1b[31m", "\x1b]0;x\a", "x\n::error::forged", "::error::forged", "##[error]forged",
		"\u202egnp.exe", "\u2028", "\u0085", "\u009b", "\ufeffbom", "é", "e\u0301", "\xc3", "$(touch ran)", "`touch ran`", "a'b", `\n`,
		"[text](link)", "https:x", "a,title=b", "end 0", strings.Repeat("\xff", 255),
	}
	stride := 256 / testkit.GetRoundCount(32, 256) // A quick run takes a sample of the bytes.
	for b := 1; b < 256; b += stride {
		if one := string([]byte{byte(b)}); b != '/' {
			if names = append(names, "x"+one, one+"y"); b != '.' {
				names = append(names, one)
			}
		}
	}
	return names
}

func TestEveryByteRoundTrips(t *testing.T) {
	t.Parallel()
	p := newFixture(t)
	p.createTree("t", "files/", "dirs/", "dependencies/")
	for _, name := range listEdgeCaseNames() {
		require.NoError(t, os.WriteFile(p.getPath("t/files/"+name), []byte(name), 0o644))
		require.NoError(t, os.MkdirAll(p.getPath("t/dirs/"+name+"/"+name), 0o755))
		_ = os.Symlink("../files/"+name, p.getPath("t/dependencies/"+name)) // "xy" is in the list twice.
	}
	expected, digest := p.describeContent("t"), p.run(0, "freeze", "t")
	require.Regexp(t, `^[\n -~]*$`, p.readFile("t.manifest"))
	p.run(0, "verify", "t", "--digest", digest, "-m", "t.manifest")
	p.run(0, "pack", "t", "-o", "t.tar")
	p.run(0, "stage", p.run(0, "capture", "--archive", "t.tar", "--store", "store", "--expect", digest), "ws")
	require.Equal(t, expected, p.describeContent("ws"))
	p.run(0, "remove", "t")
}

func requirePlainText(t *testing.T, output string) {
	t.Helper()
	require.NotEmpty(t, output)
	require.True(t, utf8.ValidString(output))
	require.NotContains(t, output, "##[")
	for _, r := range output {
		require.False(t, r != '\n' && (unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)), "%U", r)
	}
}

func TestNamesAreEscapedInEveryOutput(t *testing.T) {
	t.Parallel()
	p := newFixture(t)
	p.createTree("t", "links/")
	p.createTree("empty")
	names := map[string]bool{}
	for _, name := range listEdgeCaseNames() {
		names["links/"+name] = true
		_ = os.Symlink("../../"+name, p.getPath("t/links/"+name))
	}
	for _, command := range []string{"audit t", "freeze t", "capture t --store store", "collect t", "diff empty t"} {
		r := p.expectExit(1, "snapfreeze", append(strings.Fields(command), "--all")...)
		output := r.stdout.String() + r.stderr.String()
		requirePlainText(t, output)
		for line := range strings.Lines(output) {
			require.Regexp(t, `^(error: |warning: |  fix: |added |audited |snapfreeze: |\d+ changes)`, line)
		}
		requirePlainText(t, p.run(1, append(strings.Fields(command), "--json")...))
	}
	for _, name := range listEdgeCaseNames()[:27] {
		requirePlainText(t, p.expectExit(3, "snapfreeze", "audit", "--", name).stderr.String())
	}

	findings, seen := p.runJSON(1, "audit", "t").Findings, map[string]bool{}
	for _, finding := range findings {
		if finding.Raw != "" {
			finding.Path, _ = url.PathUnescape(finding.Raw)
		}
		seen[finding.Path] = true
	}
	require.Equal(t, names, seen)

	annotations := p.run(1, "audit", "t", "--format", "github")
	requirePlainText(t, annotations)
	require.Len(t, strings.Split(annotations, "\n"), len(findings))
	for line := range strings.Lines(annotations) {
		require.Regexp(t, `^::(error|warning) file=t/links/[^:,]+,title=[a-z-]+::`, line)
	}

	var log struct {
		Runs []struct {
			Results []struct {
				Locations []struct {
					PhysicalLocation struct{ ArtifactLocation struct{ URI string } }
				}
			}
		}
	}
	sarif := p.run(1, "audit", "t", "--format", "sarif")
	requirePlainText(t, sarif)
	require.NoError(t, json.Unmarshal([]byte(sarif), &log))
	require.Len(t, log.Runs[0].Results, len(findings))
	for _, result := range log.Runs[0].Results {
		uri, err := url.Parse(result.Locations[0].PhysicalLocation.ArtifactLocation.URI)
		require.NoError(t, err)
		require.True(t, names[strings.TrimPrefix(uri.Path, "t/")], uri)
	}
}

// The flag in a hint must work when pasted into a shell, without side effects.
func TestHintFlagsAreShellQuoted(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "bash")
	p := newFixture(t)
	p.createTree("t")
	for _, name := range listEdgeCaseNames() {
		_ = unix.Mkfifo(p.getPath("t/"+name), 0o644)
	}
	command := "snapfreeze digest t"
	for _, finding := range p.runJSON(1, "digest", "t").Findings {
		_, pattern, _ := strings.Cut(finding.Hint, "--exclude ")
		command += " --exclude " + pattern
	}
	p.expectExit(0, "bash", "-c", command)
	require.False(t, p.exists("ran"))
}

func TestEverySpecialFile(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]uint32{"FIFO": unix.S_IFIFO, "socket": unix.S_IFSOCK, "character": unix.S_IFCHR, "block": unix.S_IFBLK} {
		t.Run(name, func(t *testing.T) {
			p := newFixture(t)
			p.createTree("t", "a.csv=1", "d/x.csv=1")
			p.run(0, "digest", "t", "-o", "before")
			require.NoError(t, os.Remove(p.getPath("t/d/x.csv")))
			// Major number 240 is reserved for local use, so the node refers to no real device.
			if err := unix.Mknod(p.getPath("t/d/x.csv"), mode|0o644, int(unix.Mkdev(240, 0))); err != nil {
				t.Skipf("skipped: cannot make a %s device: %v", name, err)
			}
			before := p.describeTree("t")
			for _, command := range []string{"audit t", "freeze t", "digest t", "capture t --store store", "collect t"} {
				require.Equal(t, []string{"special-file d/x.csv"}, p.runJSON(1, strings.Fields(command)...).listFindings(), command)
			}
			require.Equal(t, "retyped d/x.csv", p.run(1, "verify", "t", "-m", "before", "--writable"))
			require.Equal(t, "retyped d/x.csv", p.run(1, "diff", "t", "before"))
			require.Equal(t, before, p.describeTree("t"))
		})
	}
}

func TestExternalToolsVerifyChecksumLists(t *testing.T) {
	t.Parallel()
	for tool, c := range map[string]struct{ format, check, tampered string }{
		"sha256sum": {"sha256sum", "cd t; sha256sum --quiet --strict -c ../list", "FAILED"},
		"b3sum":     {"b3sum", "cd t; b3sum --quiet -c ../list", "FAILED"},
		"mtree":     {"mtree", "mtree -p t -f list", "sha256"},
		"gomtree":   {"mtree", "gomtree validate --strict -p t -f list", "sha256"},
	} {
		t.Run(tool, func(t *testing.T) {
			requirePrograms(t, tool)
			p := newFixture(t)
			p.createTree("t", "plain=1", "empty/", "run*=1")
			for _, name := range listEdgeCaseNames() {
				// NetBSD mtree treats the sibling names "?" and "*" as patterns that match each other.
				suitsB3sum := utf8.ValidString(name) && !strings.HasSuffix(name, "\r")
				if (tool != "b3sum" || suitsB3sum) && (tool != "mtree" || !slices.Contains([]string{"?", "x?", "?y"}, name)) {
					require.NoError(t, os.WriteFile(p.getPath("t/"+name), []byte(name), 0o644))
				}
			}
			p.createTree("t", "d\nx/f=1")
			if c.format == "mtree" {
				p.createTree("t", "link->a b")
			}
			p.run(0, "digest", "t", "--format", c.format, "-o", "list")
			// The mtree checkers can exit 0 on a mismatch, so assert that their output is empty.
			require.Empty(t, p.runShell(c.check+" 2>&1"))
			if c.format != "mtree" {
				p.runShell("cd t; find . -type f -exec " + tool + " {} + > ../theirs")
				p.run(0, "verify", "t", "-m", "theirs", "--format", c.format)
			}
			p.createTree("t", "plain=2")
			require.Contains(t, p.runShell(c.check+" 2>&1 || true"), c.tampered)
		})
	}
}

func TestB3sumPrintsTheDigest(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "b3sum")
	p := newFixture(t)
	p.runShell(`cp -R "$1" t; head -c 5000001 /dev/urandom > t/large`, getKitPath("testdata/sample-task"))
	require.Equal(t, p.run(0, "freeze", "t"), "blake3:"+p.runShell("b3sum --no-names t.manifest"))
	require.Contains(t, p.readFile("t.manifest"), p.runShell("b3sum --no-names t/large"))
}
