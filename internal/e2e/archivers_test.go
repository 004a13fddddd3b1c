//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// archivedTreeScript creates the cases that archivers handle differently: symlinks, hard links, long and non-ASCII names, and a hole.
const archivedTreeScript = `mkdir -p t/d/empty t/bin; cd t; echo one > a; : > zero; ln a d/twin; ln -s ../a d/link
echo run > bin/run; chmod +x bin/run; echo two > 'd/é 日本'; seq 60000 > numbers
long=$(printf 'n%.0s' $(seq 90)); mkdir $long; echo three > $long/$long; truncate -s 1M hole; echo end >> hole`

// TestCaptureEqualsExtraction compares the capture of each archive with the tree that the format's standard tool extracts.
func TestCaptureEqualsExtraction(t *testing.T) {
	const (
		untar    = "tar -xf ../x"
		bsdUntar = "bsdtar -xf ../x"
		unzip    = "unzip -q ../x"
		pyTar    = `python3 -c 'import sys, tarfile; t = tarfile.open("x", sys.argv[1]); t.add("t"); t.close()' `
		commit   = "cd t; git init -q; git add .; git commit -qm c; "
		inParts  = "tar -c t | split -b 300k --filter "
	)
	for name, test := range map[string]struct{ programs, create, extract string }{
		"gnu":               {"tar", "tar -cf x t", untar},
		"from inside":       {"tar", "tar -cf x -C t .", untar},
		"oldgnu":            {"tar", "tar --format=oldgnu -cSf x t", untar},
		"ustar":             {"tar", "tar --format=ustar -cf x t", untar},
		"v7":                {"tar", "tar --format=v7 --exclude 'nn*' -cf x t", untar},
		"pax":               {"tar", "tar --format=pax --xattrs -cSf x t", untar},
		"old sparse":        {"tar", "tar --format=pax --sparse-version=0.0 -cSf x t", untar},
		"label":             {"tar", "tar -V label -b 1 -cf x t", untar},
		"incremental":       {"tar", "tar -g state -cf x t", untar},
		"named twice":       {"tar", "find t | tar -cf x -T -", untar},
		"appended":          {"tar", "tar -cf x t; echo new > t/zero; tar -rf x t/zero t/d/link", untar},
		"gzip":              {"gzip", "tar -czf x t", untar},
		"pigz":              {"pigz gzip", "tar -c t | pigz -i --rsyncable > x", untar},
		"gzip in parts":     {"gzip", inParts + "gzip > x", untar},
		"bzip2":             {"bzip2", "tar -cjf x t", untar},
		"pbzip2":            {"pbzip2 bzip2", "tar -c t | pbzip2 -b1 > x", untar},
		"xz":                {"xz", "tar -cJf x t", untar},
		"xz in blocks":      {"xz", "tar -c t | xz -1 -T2 --block-size=200k -C sha256 > x", untar},
		"xz with a filter":  {"xz", "tar -c t | xz --x86 --lzma2=preset=1 -C none > x", untar},
		"xz in parts":       {"xz", inParts + "'xz -1' > x", untar},
		"zstd":              {"zstd", "tar --zstd -cf x t", untar},
		"zstd long":         {"zstd", "tar -c t | zstd --long > x", untar},
		"zstd in parts":     {"zstd", inParts + "zstd > x", untar},
		"pzstd":             {"pzstd bsdtar", "tar -c t | pzstd -q > x", bsdUntar},
		"bsdtar":            {"bsdtar", "bsdtar -cf x t", bsdUntar},
		"bsdtar pads gzip":  {"bsdtar", "bsdtar -czf - t | cat > x", bsdUntar},
		"bsdtar pads bzip2": {"bsdtar", "bsdtar -cjf - t | cat > x", bsdUntar},
		"bsdtar pads xz":    {"bsdtar", "bsdtar -cJf - t | cat > x", bsdUntar},
		"bsdtar pads zstd":  {"bsdtar zstd", "bsdtar --zstd -cf - t | cat > x", "(zstd -dcq ../x || true) | tar -x"},
		"bsdtar zip":        {"bsdtar unzip", "bsdtar --format zip -cf - t | cat > x", unzip},
		"tarfile":           {"python3", pyTar + "w", untar},
		"tarfile xz":        {"python3 xz", pyTar + "w:xz", untar},
		"tarfile stream":    {"python3 gzip", pyTar + "'w|gz'", untar},
		"zipfile":           {"python3 unzip", "python3 -m zipfile -c x t", unzip},
		"git tar":           {"git gzip", commit + "git archive --format tgz --prefix p/ HEAD > ../x", untar},
		"git zip":           {"git unzip", commit + "git archive --format zip HEAD > ../x", unzip},
		"zip":               {"zip unzip", "zip -qry x.zip t; mv x.zip x", unzip},
		"zip to a pipe":     {"zip unzip", "zip -qr - t | cat > x", unzip},
		"zip from a pipe":   {"zip unzip", "seq 9 | zip -q x.zip -; mv x.zip x", unzip},
		"zip64":             {"zip unzip", "zip -qrD -fz -0 x.zip t; mv x.zip x", unzip},
		"zip bzip2":         {"zip unzip", "zip -qr -Z bzip2 x.zip t; mv x.zip x", unzip},
		"zip for DOS":       {"zip unzip", "zip -qrk x.zip t/a t/bin; mv x.zip x", unzip},
		"zipapp":            {"python3", "python3 -m zipapp t -m a:b -p /usr/bin/python3 -o x", "python3 -m zipfile -e ../x .; chmod +x bin/run"},
		"7z zip":            {"7zz unzip", "7zz a -snl x.zip t; mv x.zip x", unzip},
		"7z tar":            {"7zz", "7zz a -snl x.tar t; mv x.tar x", untar},
		"npm": {
			"npm gzip", `cd t; rm d/twin; echo '{"name":"p","version":"1.0.0"}' > package.json
			mv "$(npm pack --silent --offline --cache ../cache)" ../x`, untar,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if !slices.Contains([]string{"pax", "bsdtar pads bzip2", "zip"}, name) {
				testkit.RequireSlowTests(t)
			}
			requirePrograms(t, strings.Fields("tar "+test.programs)...)
			p := newFixture(t)
			p.runShell(archivedTreeScript)
			p.runShell("export LC_ALL=C.UTF-8; " + test.create)
			p.runShell("export LC_ALL=C.UTF-8; mkdir out; cd out; " + test.extract)
			p.run(0, "audit", "--archive", "x")
			p.runShell("cat x | snapfreeze audit --archive -")
			captured := p.run(0, "capture", "--archive", "x", "--store", "store", "--rule", "symlink-forbidden=off")
			require.Equal(t, p.run(0, "digest", "out", "-o", "-"), p.run(0, "digest", captured, "-o", "-"))
		})
	}
}
