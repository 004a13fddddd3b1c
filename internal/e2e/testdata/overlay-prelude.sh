# The start of each script in overlay/. They run in a new mount namespace, as root or under unshare -Urm.
set -euo pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR

# expect_exit CODE COMMAND... runs COMMAND with its output in the files stdout and stderr.
expect_exit() {
	local code=0
	"${@:2}" >stdout 2>stderr || code=$?
	[ "$code" = "$1" ] || { echo "${*:2}: expected exit $1, got $code"; cat stdout stderr; false; } >&2
}

expect_equal() { [ "$1" = "$2" ] || { echo "expected [$1], got [$2]"; false; } >&2; }

# describe_tree DIR [FIND_FORMAT] prints the metadata and the checksum of each entry outside .git.
describe_tree() {
	(cd "$1"; find . -path ./.git -prune -o -printf "%p %y %m %U:%G %l ${2-%T@}\n" | sort
		find . -path ./.git -prune -o -type f -exec cksum {} + | sort)
}

expect_same_tree() { expect_equal "$(describe_tree "$1" "${@:3}")" "$(describe_tree "$2" "${@:3}")"; }

count_cached_layers() { find "$1" -maxdepth 1 -name '.snapfreeze-staged-*' | wc -l; }

is_real_root() { [ "$(tr -s ' ' </proc/self/uid_map)" = ' 0 0 4294967295' ]; }

# create_task sets task to a source layer on the dependency layer deps, in the store st.
create_task() {
	mkdir -p src/{lib/deep,node_modules/m} other
	echo 1 >src/lib/a; echo 2 >src/lib/deep/b; echo 3 >src/node_modules/m/i; ln -s m/i src/node_modules/l; echo 4 >src/gone
	deps=$(snapfreeze capture src --dependency node_modules --dependencies-only --store st)
	task=$(snapfreeze capture src --exclude ./node_modules --on "$deps" --store st)
	snapfreeze capture other --store st --lock other.lock --name other
}
