//go:build linux

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEverySourceProducesTheSameFindings(t *testing.T) {
	t.Parallel()
	p := newFixture(t)
	p.createTree("t", "Readme=1", "README=1", "big.bin=12345678901", "nul.txt=1", "a.b=1", "a/b=1", "tab\there=1", "d/up->..", "e->d/up/../out",
		"absolute->"+p.getPath("nowhere"), "dangling->missing", "loop->loop", "git->.git/config", "fine->a/b", "skipped/out->../../x", "into->skipped",
		"tasks/one/link->data", "tasks/one/data=1", "tasks/one/dependencies/up->../../../a")
	p.createTree("", `policy.toml=preset = "repo"
		max-file-size = 10
		max-files = 5
		exclude = ["skipped"]
		[[tree]]
		path = "tasks/*"
		preset = "snapshot"`)
	p.runShell("cd t; git init -q; git add -A; git commit -qm all; git archive -o ../git.tar HEAD; git archive -o ../git.zip HEAD; tar -czf ../t.tgz --exclude .git .")
	onDisk := p.runJSON(1, "audit", "t", "--policy", "policy.toml")
	require.Equal(t, []string{
		"too-many-files .", "name-collision Readme", "symlink-absolute absolute", "file-too-large big.bin", "symlink-dangling dangling",
		"symlink-escapes e", "symlink-escapes git", "symlink-escapes into", "symlink-loop loop", "name-unportable nul.txt",
		"name-unportable tab\there", "symlink-escapes tasks/one/dependencies/up", "symlink-forbidden tasks/one/link",
	}, onDisk.listFindings())
	p.runShell("cp -a t unborn; git -C unborn update-ref -d HEAD")
	for _, source := range []string{"--git t", "--rev HEAD t", "--staged unborn", "--archive git.tar", "--archive git.zip", "--archive t.tgz"} {
		require.Equal(t, onDisk.Findings, p.runJSON(1, strings.Fields("audit --policy policy.toml "+source)...).Findings, source)
	}
	require.Equal(t, p.run(1, "audit", "--archive", "git.tar"), p.expectExit(1, "sh", "-c", "cat git.zip | snapfreeze audit --archive -").getOutput())
}

func TestSARIFMatchesItsSchema(t *testing.T) {
	t.Parallel()
	schema := os.Getenv("SARIF_SCHEMA")
	if _, err := os.ReadFile(schema); err != nil {
		t.Skip("skipped: SARIF_SCHEMA does not name the published 2.1.0 schema")
	}
	requirePrograms(t, "jsonschema")
	p := newFixture(t)
	p.createTree("t", "link->../x", "a\xff:[b]=1")
	for dir, code := range map[string]int{"t": 1, "home": 0, "missing": 3} {
		require.NoError(t, os.WriteFile(p.getPath("log.sarif"), []byte(p.run(code, "audit", dir, "--format", "sarif")), 0o644))
		p.expectExit(0, "jsonschema", "-i", "log.sarif", schema)
	}
}
