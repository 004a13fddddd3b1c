# Without CAP_SYS_ADMIN, the trusted.* attributes that mark a replaced or renamed directory appear to be missing.
create_task
snapfreeze stage "$task" ws --overlay
rm -r ws/lib/deep; mkdir ws/lib/deep; mv ws/node_modules/m ws/moved; rm ws/node_modules/l
for prefix in 'setpriv --bounding-set -sys_admin --inh-caps -sys_admin' 'unshare -Urm'; do
	expect_exit 1 $prefix snapfreeze diff "$task" ws
	grep -x 'removed lib/deep/b' stdout
	work=$($prefix snapfreeze capture ws --changes-from "$task" --store st)
	snapfreeze stage "$work" grading --exact
	diff -r ws grading
done
