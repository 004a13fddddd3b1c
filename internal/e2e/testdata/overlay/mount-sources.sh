create_task

# stage_with_mounts SNAPSHOT sets source to the source of its only mount.
stage_with_mounts() {
	expect_exit 0 snapfreeze stage "$1" ws --exact --mounts --json "${@:2}"
	source=$(sed 's/.*"source":"\([^"]*\)".*/\1/' stdout)
}

stage_with_mounts "$task" --dry-run
predicted=$source
expect_equal 0 "$(count_cached_layers st)"
mkdir read-only; mount --bind -o ro st read-only
stage_with_mounts "read-only/${task##*/}"
grep "without the snapshot's time" stdout
expect_equal 3 "$(cat "$source/m/i")"

# The source is read-only, and has the mtimes of a copy.
stage_with_mounts "$task"
expect_equal "$predicted" "$source"
expect_equal '' "$(find "$source" ! -type l -perm /222)"
snapfreeze stage "$task" copy --exact
expect_equal "$(cd copy/node_modules; find . -printf '%p %T@\n' | sort)" "$(cd "$source"; find . -printf '%p %T@\n' | sort)"

# Each stage verifies it.
echo 9 >"$source/m/i"
stage_with_mounts "$task"
expect_equal 3 "$(cat "$source/m/i")"

# Prune retains it until the workspace is reset without --mounts.
snapfreeze store prune st --lock other.lock
expect_equal 3 "$(cat "$source/m/i")"
other=$(snapfreeze capture other --store st)
snapfreeze stage "$other" ws --exact
snapfreeze store prune st --lock other.lock
test ! -e "$source"
test ! -e "$deps"
