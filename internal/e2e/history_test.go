//go:build linux

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The history has a fix commit for each kind of change, to paths that match the test patterns and to paths that do not.
const createHistory = `git init -qb main repo; cd repo
commit() { git add -A; git commit -qm "$1"; }
mkdir -p src/package tests/unit data
for name in src/a src/b src/run src/package/c data/d tests/one tests/two tests/unit/three; do echo "$name" > "$name"; done
echo '*.log' > .gitignore; ln -s ../data src/data; commit start

git mv src/package src/renamed; git mv tests/one tests/unit/one; git rm -q src/b tests/two; commit 'Fix by renames and deletions'

chmod +x src/run tests/unit/one; ln -sfn ../src src/data; ln -s ../src/a tests/source; ln -s /usr/bin/env src/env
commit 'Fix modes and symlinks'

rm -r src/a data tests/unit; mkdir src/a; echo 1 > src/a/file; ln -s src data; echo 2 > tests/unit
echo 3 > src/forced.log; git add -f src/forced.log; commit 'Fix types, with an ignored file'

echo 4 > src/run; commit 'Fix without a test'`

func TestRealHistoryScriptGradesGeneratedFixes(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "git", "python3")
	p := newFixture(t)
	p.runShell(createHistory)
	output := p.expectExit(0, "python3", getKitPath("scripts/real-history.py"), "repo", "--tests", "tests").getOutput()
	require.Contains(t, output, "3 of 3 fixes: 2 matched, 1 matched without --gitignore")
}
