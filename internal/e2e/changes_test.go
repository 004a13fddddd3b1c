//go:build linux

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snapfreeze/snapfreeze/internal/base/text"
	"github.com/snapfreeze/snapfreeze/internal/testkit"
)

// edits lists shell commands that a run applies to the paths $p and $q. An inapplicable command fails without effect.
var edits = []string{
	`echo more >> "$p"`, `printf X | dd of="$p" conv=notrunc`, `: > "$p"`, `printf 'a\nb' > "$p"`, `chmod u+x "$p"`, `[ -f "$p" ] && chmod a-x "$p"`,
	`touch "$p"`, `rm -rf "$p"`, `mv -T "$p" "$p.moved"`, `mv -T "$p" "$q"`, `mv "$p" "$q/"`, `mv -T "$p" temporary && mv -T temporary "$p"`,
	`mv -T "$p" temporary && mv -T "$q" "$p" && mv -T temporary "$q"`, `[ "$p" != ./. ] && cp -a "$p" copy && rm -rf "$p" && mv -T copy "$p"`,
	`rm -rf "$p" && mkdir "$p"`, `rm -rf "$p" && mkdir -p "$p/x/y" && echo new > "$p/x/y/z"`, `rm -rf "$p" && echo file > "$p"`,
	`rm -rf "$p" && ln -s nowhere "$p"`, `echo log > "$p/run.log"`, `mkdir -p "$p/build" && echo o > "$p/build/o"`,
	`[ -f "$p" ] && ln "$p" "$p.hard"`, `echo '*' > "$p/.gitignore"`, `rm "$p/.gitignore"`, `mv -T "$p" "$p.moved" && mkdir "$p"`,
}

// createLayeredTask captures a random tree as three layers, the last with removals. It returns the last layer and the paths.
func (p fixture) createLayeredTask(seed int) (task string, paths []string) {
	random := testkit.NewRandom(seed)
	paths = testkit.CreateRandomTree(p.T, random, p.getPath("src"), 50)
	p.runShell(`find src -type l -lname '.*' -delete`) // These symlinks would escape if moved to a parent directory.
	p.createTree("src", ".gitignore=*.log\n", "lib/.gitignore=build/\n", "lib/a/b/c=1", "lib/a/d=2", "lib/old/f=3")
	base := p.run(0, "capture", "src", "--dependency", "dependencies", "--dependencies-only", "--store", "store")
	middle := p.run(0, "capture", "src", "--exclude", "./dependencies", "--on", base, "--store", "store")
	p.run(0, "stage", middle, "edited")
	p.runShell(`rm -r edited/lib/old edited/lib/a/d; echo 4 > edited/lib/a/e`)
	paths = append(paths, ".", "lib", "lib", "lib/a", "lib/a", "lib/a/b", "lib/a/b/c", "lib/a/d", "lib/old", "dependencies")
	return p.run(0, "capture", "edited", "--changes-from", middle, "--store", "store"), paths
}

// generateEdits returns a script to run in a workspace. It follows no symlink.
func generateEdits(random *rand.Rand, paths []string) string {
	script := ""
	for range 1 + random.IntN(12) {
		script += fmt.Sprintf(`p=./%s q=./%s; [ -L "$p" ] || [ -L "$q" ] || (%s) 2>/dev/null || true`+"\n",
			text.Quote(testkit.ChooseElement(random, paths...)), text.Quote(testkit.ChooseElement(random, paths...)), testkit.ChooseElement(random, edits...))
	}
	return script
}

// describeFiles describes the tree at dir without its directories, which git does not track.
func (p fixture) describeFiles(dir string) map[string]string {
	content := p.describeContent(dir)
	maps.DeleteFunc(content, func(path, _ string) bool {
		info, err := os.Lstat(p.getPath(dir + "/" + path))
		return err == nil && info.IsDir() || strings.HasPrefix(path, ".git/")
	})
	return content
}

func TestChangesAndPatchesReproduceTheRunsTree(t *testing.T) {
	for seed := range 2 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			p := newFixture(t)
			task, paths := p.createLayeredTask(seed)
			for round := range testkit.GetRoundCount(4, 500) {
				run := generateEdits(testkit.NewRandom(1000*seed+round), paths)
				p.run(0, "stage", task, "ws", "--exact")
				p.runShell("cd ws\n" + run)

				layer := p.run(0, "capture", "ws", "--changes-from", task, "--symlinks-under", ".", "--store", "store")
				p.run(0, "stage", layer, "staged", "--exact")
				require.Equal(t, p.describeContent("ws"), p.describeContent("staged"), "after:\n%s", run)

				patched := p.runJSON(0, "diff", task, "ws", "--patch", "-o", "patch")
				p.run(0, "stage", task, "applied", "--exact", "--git-init")
				p.runShell("cd applied; git apply --allow-empty ../patch")
				expected, actual := p.describeFiles("ws"), p.describeFiles("applied")
				for _, omitted := range patched.Findings { // For example, a patch cannot represent an empty directory.
					if omitted.Rule == "content-conversion" {
						continue
					}
					require.Equal(t, "change-omitted", omitted.Rule)
					path := omitted.Path
					if omitted.Raw != "" {
						path, _ = url.PathUnescape(omitted.Raw)
					}
					isOmitted := func(name, _ string) bool { return name == path || strings.HasPrefix(name, path+"/") }
					maps.DeleteFunc(expected, isOmitted)
					maps.DeleteFunc(actual, isOmitted)
				}
				require.Equal(t, expected, actual, "after:\n%s", run)
			}
		})
	}
}

// compareOverlayWithCopyScript applies each edit script to an overlay and to a copy, and compares each command's two outputs.
const compareOverlayWithCopyScript = `
task=$1; shift
log_output() { snapfreeze "$@" 2>&1 && echo "exit 0" || echo "exit $?"; }
for kind in exact overlay; do snapfreeze stage "$task" $kind/ws --$kind --git-init; done
for edits; do
	for kind in exact overlay; do
		cd $kind
		snapfreeze stage "$task" ws --$kind --git-init --json | sed 's/.*"findings"//' > output
		snapfreeze diff "$task" ws
		(cd ws; eval "$edits")
		{
			log_output diff "$task" ws; log_output diff "$task" ws --gitignore; log_output diff ws "$task"; log_output diff "$task" ws --only ./lib/a --exclude c
			log_output diff "$task" ws --patch --ignore "*.log" --exclude "c*" --exclude ./lib/a/e --only lib
			log_output diff "$task" ws --patch; log_output diff "$task" ws --patch --gitignore
			log_output capture ws --changes-from "$task" --store ../store -q --symlinks-under .
			log_output capture ws --changes-from "$task" --store ../store -q --gitignore --skip-invalid --exclude ./lib/a
		} >> output
		cd ..
	done
	diff -a exact/output overlay/output || { echo "after: $edits"; exit 1; }
	if grep -a '^exit [23]' exact/output; then cat exact/output; exit 1; fi
done
snapfreeze unstage overlay/ws`
