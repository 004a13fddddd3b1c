create_task
mkdir -p more/lib; echo 5 >more/lib/c
more=$(snapfreeze capture more --store st)

# An overlay shows the tree of --exact.
snapfreeze stage "$task" "$more" copy --exact --git-init --mtime fixed
snapfreeze stage "$task" "$more" ws --overlay --git-init --mtime fixed
mountpoint ws
expect_same_tree copy ws
expect_equal "$(git -C copy rev-parse HEAD)" "$(git -C ws rev-parse HEAD)"
expect_equal '' "$(git -C ws status --porcelain)"

# A reset leaves no trace, even of a writer that survives it.
exec 7>>ws/lib/a
(cd ws; rm -r gone lib/deep; echo x >node_modules/m/i; chmod 700 . lib; mkdir locked; chmod 0 locked; git commit -qam run)
expect_exit 0 snapfreeze stage "$task" "$more" ws --overlay --git-init --mtime fixed --json
grep '"change":"modified","path":"node_modules/m/i"' stdout
echo late >&7; exec 7>&-
expect_same_tree copy ws
expect_equal 1 "$(git -C ws rev-list --all --count)"

# A layer with removals, and with a directory that the run replaced.
snapfreeze stage "$task" ws --overlay
expect_exit 0 snapfreeze diff "$task" ws
(cd ws; rm -r gone lib; mkdir lib; echo 6 >lib/new)
work=$(snapfreeze capture ws --changes-from "$task" --store st)
snapfreeze stage "$work" ws --overlay --mtime fixed
snapfreeze stage "$work" copy --exact --mtime fixed
expect_same_tree copy ws
expect_exit 1 snapfreeze diff "$task" ws
expect_equal 5 "$(wc -l <stdout)"

# A mount inside the workspace is a change, although the upper directory is empty.
mount -t tmpfs none ws/node_modules/m
expect_exit 1 snapfreeze diff "$work" ws
umount ws/node_modules/m

# The store verifies its cached layers, and retains those in use.
expect_exit 0 snapfreeze store verify st
expect_exit 1 snapfreeze remove "$work"
grep snapshot-in-use stderr
cached_file=$(find st -path '*/tree/lib/new')
echo 7 >"$cached_file"
expect_exit 1 snapfreeze store verify st

# A workspace changes between a copy and an overlay at any reset.
echo edit >>ws/lib/new
expect_exit 0 snapfreeze stage "$work" ws --exact --json
grep -F '"changes":[{"change":"modified","path":"lib/new"}]' stdout
snapfreeze stage "$task" ws --exact
expect_exit 1 findmnt ws
expect_exit 0 snapfreeze diff "$task" ws
expect_exit 0 snapfreeze remove "$work"
test ! -e "$cached_file"
expect_exit 0 snapfreeze stage "$task" copy --overlay --json
grep -F '{"change":"removed","path":"lib/new"}' stdout
umount copy
expect_equal .snapfreeze-overlay-not-mounted "$(ls -A copy)"
expect_exit 0 snapfreeze unstage copy
test ! -e copy

# A hard link inside the workspace does not escape.
snapfreeze stage "$task" ws --overlay
ln ws/lib/a ws/lib/twin
expect_exit 0 snapfreeze diff "$task" ws --patch
grep lib/twin stdout
expect_exit 0 snapfreeze audit ws --symlinks-under .

# After the last unstage, prune deletes the snapshots with their cached layers.
snapfreeze unstage ws
snapfreeze store prune st --lock other.lock
expect_equal 0 "$(count_cached_layers st)"
expect_equal '' "$(find . -maxdepth 1 -name '.snapfreeze-*')"
