create_task
export task

expect_not_mounted() {
	for command in "diff $task $1 --patch" "capture $1 --store st" "capture $1 --changes-from $task --store st" \
		"collect $1 out" "audit $1" "digest $1" "freeze $1" "stage $task $1 --replace"; do
		expect_exit 3 snapfreeze $command
		grep -e 'not mounted.*--resume.*discards the run' stderr
	done
}

unshare -m bash -euc 'snapfreeze stage "$task" parent/ws --overlay --git-init
	cd parent/ws; rm -r gone lib; mkdir lib; echo new >lib/new; git add lib/new'
expect_not_mounted parent/ws
cp -r parent copied
expect_not_mounted copied/ws
mkdir bound; mount --bind parent/ws bound
expect_not_mounted bound
umount bound
mv parent/ws parent/renamed
expect_not_mounted parent/renamed

# Neither prune nor a stage next to the renamed mount point deletes the run.
snapfreeze stage "$task" parent/sibling --exact
snapfreeze store prune st --lock other.lock
mv parent/renamed parent/ws

# A refused --resume deletes nothing.
expect_exit 2 snapfreeze stage "$task" parent/ws --resume
expect_exit 1 snapfreeze stage "$deps" parent/ws --overlay --resume
grep stack-mismatch stderr
expect_exit 1 snapfreeze stage "$task" parent/ws --overlay --resume --mtime now
expect_exit 1 snapfreeze stage "$task" parent/sibling --overlay --resume
expect_exit 1 snapfreeze stage "$task" parent/missing --overlay --resume
test ! -e parent/missing
echo 00000000-0000-0000-0000-000000000000 >boot_id
expect_exit 3 unshare -m sh -ec 'mount --bind boot_id /proc/sys/kernel/random/boot_id
	snapfreeze stage "$task" parent/ws --overlay --resume'
grep rebooted stderr

# The overlay cannot be mounted twice, in any namespace.
unshare -m snapfreeze stage "$task" parent/ws --overlay --resume
mkfifo ready finished
unshare -m sh -c 'snapfreeze stage "$task" parent/ws --overlay --resume; echo >ready; cat finished' &
cat ready
code=0; snapfreeze stage "$task" parent/ws --overlay --resume 2>stderr || code=$?
echo >finished; wait $!
expect_equal 3 $code
grep 'another mount namespace' stderr

expect_exit 0 snapfreeze stage "$task" parent/ws --overlay --resume --dry-run
expect_exit 1 findmnt parent/ws
for _ in mounting mounted; do
	snapfreeze stage "$task" parent/ws --overlay --resume
	expect_exit 1 snapfreeze diff "$task" parent/ws
	expect_equal 'removed gone,removed lib/a,removed lib/deep,removed lib/deep/b,added lib/new' "$(paste -sd, stdout)"
done
expect_equal lib/new "$(git -C parent/ws diff --cached --name-only)"

# A plain stage accepts a copied mount point, and a run cannot imitate one.
snapfreeze stage "$task" copied/ws --overlay
touch {copied/ws,parent/sibling}/.snapfreeze-overlay-not-mounted
expect_exit 1 snapfreeze diff "$task" copied/ws
expect_exit 1 snapfreeze diff "$task" parent/sibling

# A mounted overlay retains its layers when its parent is renamed.
mv parent moved
snapfreeze unstage copied/ws
snapfreeze store prune st --lock other.lock
test -f moved/ws/node_modules/m/i

# Another mount on top is not a run that deleted everything.
mount -t tmpfs none moved/ws
expect_exit 3 snapfreeze diff "$task" moved/ws --patch
umount moved/ws
rm -rf moved/.snapfreeze-*
expect_exit 3 snapfreeze unstage moved/ws
grep umount stderr
