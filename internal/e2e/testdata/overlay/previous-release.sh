# A live overlay of the previous release. The record, the index and the manifest are as it wrote them, apart from
# the paths and the identity of the mount point.
mkdir -p src/lib other; echo a >src/lib/a; echo b >src/b
task=$(snapfreeze capture src --store st)
snapfreeze capture other --store st --lock other.lock --name other
hex=4414ab889e499e04537cf72ee89c05345207ff958a7c41a0c4276f6a6be79892
expect_equal $hex "${task##*/}"
layer=$PWD/st/.snapfreeze-staged-$hex-e503b86819ee6b12 record=.snapfreeze-workspace-50a66195d31a5bb6 run=run-MVRCNB4MY3

mount_previous_overlay() {
	mkdir -p -m 700 ws "$layer" $record
	mkdir -p -m 700 $record/$run/{upper,work}
	cp -rT src "$layer/tree"
	cp "$task.manifest" "$layer/manifest"
	echo -n '{"layers":["blake3:'$hex'"],"targets":null,"mode":448,"time":951146539,"whiteouts":0}' >"$layer/index.json"
	ln -s "$PWD/$record" "$layer/user-$(printf %s "$PWD/$record" | sha256sum | cut -c-16)"
	user_attributes=true options=userxattr
	if is_real_root; then user_attributes=false options=redirect_dir=on; fi
	echo '{"name":"ws","identities":[{"inode":'"$(stat -c %i ws)"',"born":'"$(stat -c %.9W ws | tr -d .)"'}],"attributes":{"mode":448,"uid":0,"gid":0,"flags":'"${flags-524288}"',"allocation":[0,0,0,0,0,0,0]},"uid":0,"gid":0,"git_init":false,"overlay":{"run":"'$run'","snapshots":["'$hex'"],"staged":["'"${layer//\//%2F}"'"],"user_attributes":'$user_attributes'},"finished":0,"owner":null,"time":0,"blocks":0}' >$record/record.json
	mount -t overlay -o "volatile,$options,lowerdir=$layer/tree,upperdir=$record/$run/upper,workdir=$record/$run/work" $record:$run ws
	rm -r ws/lib; mkdir ws/lib; echo edit >ws/b
}
[ "$(stat -f -c %T .)" = ext2/ext3 ] || flags=0

mount_previous_overlay
expect_exit 1 snapfreeze diff "$task" ws
expect_equal 'modified b,removed lib/a' "$(paste -sd, stdout)"
expect_exit 0 snapfreeze store verify st
snapfreeze store prune st --lock other.lock
test -d "$layer"
expect_exit 0 snapfreeze stage "$task" ws --overlay --json
grep -F '"changes":[{"change":"modified","path":"b"},{"change":"added","path":"lib/a"}]' stdout
expect_exit 0 snapfreeze diff "$task" ws
snapfreeze unstage ws

mount_previous_overlay
umount ws
expect_exit 3 snapfreeze diff "$task" ws
snapfreeze unstage ws
snapfreeze store prune st --lock other.lock
test ! -e "$layer"
test ! -e "$task"
