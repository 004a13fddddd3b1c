mkdir -p src/{data,build}
printf 'build/\n' >src/.gitignore; echo product >src/build/out; echo 0 >src/config; echo 1 >src/config.dev
for index in 1 2 3; do head -c 1M /dev/urandom >src/data/$index; done
create_task
task=$(snapfreeze capture src --exclude ./node_modules --on "$deps" --label tag=v1.2 --store st)

for mode in exact overlay; do
	snapfreeze stage "$task" ws --$mode --git-init
	git -C ws diff-files --quiet # This compares only stat data.
	expect_equal '' "$(git -C ws status --porcelain)"
	expect_equal '' "$(git -C ws ls-files build node_modules)"
	expect_equal v1.2 "$(git -C ws describe)"
	git -C ws fsck --strict
	mv ws/config.dev ws/config
	expect_equal ' M config, D config.dev' "$(git -C ws status --porcelain | paste -sd,)"
done

# A commit copies no pack of blobs to the upper directory.
snapfreeze stage "$task" ws --overlay --git-init
echo edit >>ws/lib/a
git -C ws commit -qam edit
expect_equal '' "$(find .snapfreeze-workspace-* -name work -prune -o -type f -size +100k -print)"

# The index matches the inodes of a layer that was built again.
snapfreeze unstage ws
rm -r "$(dirname "$(find st -path '*/tree/gone')")"/../index.json
snapfreeze stage "$task" ws --overlay --git-init
git -C ws diff-files --quiet

invalid=$(snapfreeze capture other --label 'tag=a b' --store st)
expect_exit 2 snapfreeze stage "$invalid" ws --overlay --git-init
grep 'not a valid git tag name' stderr
