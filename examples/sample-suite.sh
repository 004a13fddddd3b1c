#!/bin/sh
# Creates a sample suite in DIR: two bug fixes from a small repository, and one directory task.
# It captures the repository's dependency directory, "tools", into the store DIR/st.
# usage: sample-suite.sh DIR
set -eu
mkdir -p "$1/repo/tests" "$1/repo/tools" "$1/tasks/square/tests"
cd "$1/repo"
git init -q
commit_and_tag() { git add -A && git -c user.name=sample -c user.email=sample@example.invalid commit -qm "$1" && git tag "$1"; }

printf '%s\n' tools/ build/ >.gitignore
printf 'build/sums.sh: sums.sh\n\tmkdir -p build && cp sums.sh build/\n' >Makefile
cat >tools/run-tests <<'END'
[ ! -e test-config.sh ] || . ./test-config.sh
for test in tests/*.sh; do sh -e "$test" || exit 1; done
END
cat >sums.sh <<'END'
add() { echo $(($1 - $2)); }
double() { echo $(($1 * 3)); }
END
echo '. ./sums.sh; add 1 0 | grep -x 1' >tests/zero.sh
commit_and_tag v1
sed 's/ - / + /' sums.sh >fixed && mv fixed sums.sh
echo '. ./sums.sh; add 2 3 | grep -x 5' >tests/add.sh
commit_and_tag v2
sed 's/ 3/ 2/' sums.sh >fixed && mv fixed sums.sh
echo '. ./sums.sh; double 4 | grep -x 8' >tests/double.sh
commit_and_tag v3
cd ..

echo 'Write square.sh, which defines the shell function square.' >tasks/square/task.md
cat >tasks/square/square.sh <<'END'
square() { echo $(($1 * $1)); }
END
echo '. ./square.sh; square 3 | grep -x 9' >tasks/square/tests/square.sh

cat >suite.toml <<'END'
[[task]]
name = "add"
repo = "repo"
rev = "v1"
solution-rev = "v2"
tests = ["./tests"]
protected = ["./test-config.sh"]
on = "tools"
labels = { test = "sh tools/run-tests" }

[[task]]
name = "double"
repo = "repo"
rev = "v2"
solution-rev = "v3"
tests = ["./tests"]
protected = ["./test-config.sh"]
on = "tools"
labels = { test = "sh tools/run-tests" }

[[task]]
path = "tasks/*"
tests = ["./tests"]
solution = ["./square.sh"]
ignore = ["*.bak"]
labels = { test = "sh -e tests/square.sh" }
END
snapfreeze capture -q repo --dependency tools --dependencies-only --store st --lock suite.lock --name tools >/dev/null
