mkdir -p src/tests hidden/tests
printf 'build/\n' >src/.gitignore; echo old >src/tests/removed; echo new >hidden/tests/added
create_task
tests=$(snapfreeze capture hidden --replace-path ./tests --store st)

# describe_mtimes DIR prints each fixed mtime, and for each current one its rank among those.
describe_mtimes() {
	(cd "$1"; find . -path ./.git -prune -o -printf '%T@ %p\n') | sort -n |
		awk -v start="$start" '$1 >= start { rank += ($1 "" != previous); previous = $1 ""; $1 = "current " rank } 1'
}

expect_mtimes_of_copy() {
	start=$(date +%s)
	snapfreeze stage "$@" copy --exact
	snapfreeze stage "$@" ws --overlay
	touch after
	expect_equal '' "$(find ws -newer after)"
	expect_same_tree copy ws ''
	expect_equal "$(describe_mtimes copy)" "$(describe_mtimes ws)"
}

snapfreeze stage "$task" ws --overlay
(cd ws; echo edit >lib/a; echo new >lib/new; mkdir build; echo product >build/out; touch -d @1500000000 build/out lib/* lib; rm gone)
work=$(snapfreeze capture ws --changes-from "$task" --store st)
prebuilt=$(snapfreeze capture ws --changes-from "$task" --preserve-mtime --store st)
snapfreeze unstage ws
rm -rf st/.snapfreeze-staged-*

# A grading stack caches only its dependencies.
expect_mtimes_of_copy "$work" "$tests" --git-init
expect_equal 1 "$(count_cached_layers st)"
test ws/lib/deep/b -nt ws/lib/new
expect_equal 631152000 "$(stat -c %Y ws/build/out)"
expect_equal added "$(ls ws/tests)"
git -C ws diff-files --quiet
expect_equal '' "$(git -C ws status --porcelain)"

# The upper directory still gives the changes on top of a private layer.
expect_mtimes_of_copy "$work"
echo again >ws/lib/deep/b; rm ws/node_modules/m/i
expect_exit 1 snapfreeze diff "$work" ws
expect_equal 'modified lib/deep/b,removed node_modules/m/i' "$(paste -sd, stdout)"

expect_mtimes_of_copy "$task" --mtime now
expect_mtimes_of_copy "$prebuilt" --mtime now
expect_mtimes_of_copy "$prebuilt"
expect_equal 1500000000 "$(stat -c %Y ws/build/out)"
expect_mtimes_of_copy "$prebuilt" --mtime fixed
expect_mtimes_of_copy "$prebuilt" "$tests"
expect_equal 1500000000 "$(stat -c %Y ws/build/out)"
