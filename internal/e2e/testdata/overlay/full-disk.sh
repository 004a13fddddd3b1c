create_task

# A run fills the filesystem of the store, and the next task has no cached layer.
mkdir disk; mount -t tmpfs -o size=2m none disk
first=$(snapfreeze capture src --exclude node_modules --store disk/st)
if snapfreeze stage "$first" disk/ws --overlay 2>stderr; then
	for mode in overlay exact; do
		echo $mode >other/file
		next=$(snapfreeze capture other --store disk/st)
		snapfreeze stage "$first" disk/ws --$mode
		expect_exit 1 sh -c 'cat /dev/zero >disk/ws/large'
		snapfreeze stage "$next" disk/ws --overlay
		expect_equal $mode "$(cat disk/ws/*)"
	done
else
	grep 'extended attributes' stderr # tmpfs has no user.* attributes before Linux 6.6.
	exit 0
fi

# With few free inodes, the kernel would mount the overlay read-only.
mkdir inodes
for free_count in 0 1 2 3 4 5 6 7 8; do
	mount -t tmpfs -o nr_inodes=40 none inodes
	snapfreeze stage "$task" inodes/ws --overlay
	for ((index = $(stat -f -c %d inodes); index > free_count; index--)); do : 2>/dev/null >inodes/ws/$index || break; done
	snapfreeze stage "$task" inodes/ws --overlay
	rm -r inodes/ws/lib; mkdir inodes/ws/lib
	umount -R inodes
done
