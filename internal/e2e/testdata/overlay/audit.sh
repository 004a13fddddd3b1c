# A hard link inside an overlay is not shared with the outside, whichever inode numbers its names show.
create_task
snapfreeze stage "$task" ws --overlay
ln ws/lib/a ws/lib/deep/second-name
expect_exit 0 snapfreeze audit ws --symlinks-under node_modules
expect_equal "$(cat stdout)" ''

# The directory beneath the mount is not an empty workspace.
umount ws
expect_exit 3 snapfreeze audit ws
grep -q 'not mounted' stderr
