create_task
snapfreeze stage "$task" ws --overlay
rm ws/gone
work=$(snapfreeze capture ws --changes-from "$task" --store st)
snapfreeze stage "$work" ws --overlay --mtime fixed --git-init
expect_equal 4 "$(count_cached_layers st)"

# A copy of the store may lack the whiteouts and the mtimes, so its layers are built again.
cp -r st copied 2>/dev/null || true
find copied -type c -delete
expect_exit 0 snapfreeze store verify copied
snapfreeze stage "copied/${work##*/}" second --overlay --mtime fixed
expect_same_tree ws second

# A layer is not synced, so no later boot uses or verifies it.
truncate -s 0 st/.snapfreeze-staged-*/tree/lib/a
echo 00000000-0000-0000-0000-000000000000 >boot_id
mount --bind boot_id /proc/sys/kernel/random/boot_id
expect_exit 0 snapfreeze store verify st
snapfreeze stage "$work" ws --overlay --mtime fixed --git-init
expect_same_tree second ws
umount /proc/sys/kernel/random/boot_id

# store verify reads the packs of a cached repository.
snapfreeze stage "copied/${work##*/}" second --overlay --mtime fixed --git-init
for pack in copied/.snapfreeze-staged-*/tree/.git/objects/pack/*.pack; do
	printf x | dd of="$pack" bs=1 seek=20 conv=notrunc status=none
done
expect_exit 1 snapfreeze store verify copied

# A store on overlayfs, as in a container, cannot contain a whiteout.
mkdir image upper work root
mount -t overlay -o lowerdir=image,upperdir=upper,workdir=work,userxattr none root
cp -r "$deps"* "$task"* "$work"* root
snapfreeze stage "root/${work##*/}" third --overlay --mtime fixed
expect_same_tree ws third
expect_exit 0 snapfreeze diff "root/${work##*/}" third

# The cache takes at most a tenth of the filesystem: here three layers.
mkdir small; mount -t tmpfs -o size=10m none small
layers=()
for index in 0 1 2 3; do
	head -c 300K /dev/urandom >other/data
	layers+=("$(snapfreeze capture other --store small)")
done
snapfreeze stage "${layers[0]}" retained --overlay
for index in 1 2 1 3; do snapfreeze stage "${layers[index]}" ws --overlay; done
expect_equal 3 "$(count_cached_layers small)"
expect_equal '' "$(find small -maxdepth 1 -name "*-staged-${layers[2]##*/}-*")"
cmp retained/data "${layers[0]}/data"
