create_task

# expect_refusal PATTERN COMMAND... expects exit 3 with and without --dry-run.
expect_refusal() {
	expect_exit 3 "${@:2}" --dry-run
	grep "$1" stderr
	expect_exit 3 "${@:2}"
	grep "$1" stderr
}

expect_exit 1 snapfreeze stage "$task" src --overlay
grep not-a-workspace stderr
expect_exit 2 snapfreeze stage "$task" new --overlay --mounts
expect_exit 0 snapfreeze stage "$task" missing/new --overlay --dry-run
expect_equal 0 "$(count_cached_layers st)"
test ! -e missing

expect_refusal 'unshare -Urm' setpriv --bounding-set -sys_admin snapfreeze stage "$task" new --overlay
expect_refusal 'security module' unshare -Ur snapfreeze stage "$task" new --overlay
expect_refusal 'not mapped' unshare -Urm snapfreeze stage "$task" new --overlay --owner 4242
test ! -e new

# A refused mount leaves a copy as it was.
snapfreeze stage "$task" copy --exact
echo edit >copy/lib/a
expect_exit 3 unshare -Ur snapfreeze stage "$task" copy --overlay
expect_exit 1 snapfreeze diff "$task" copy
expect_equal 'modified lib/a' "$(cat stdout)"

mkdir ramfs; mount -t ramfs none ramfs
expect_refusal 'extended attributes' snapfreeze stage "$task" ramfs/ws --overlay
expect_equal '' "$(ls -A ramfs)"

snapfreeze stage "$task" outer --overlay
expect_refusal 'on overlayfs' snapfreeze stage "$task" outer/ws --overlay

mkdir read-only; mount --bind -o ro st read-only
expect_refusal 'write access to the store' snapfreeze stage "read-only/${task##*/}" new --overlay
test ! -e new

# DEST may be a mount point, whose noexec still applies.
mkdir point; mount -t tmpfs -o noexec none point
snapfreeze stage "$task" point --overlay
findmnt -no OPTIONS point | tail -n1 | grep noexec
snapfreeze unstage point

if is_real_root; then
	snapfreeze stage "$task" owned --overlay --owner 4242:4242
	snapfreeze stage "$task" copy --exact --owner 4242:4242
	expect_same_tree copy owned
fi
