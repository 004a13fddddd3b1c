"""The hook's row, and the rows that must be linear in tasks, commits, snapshots, overlays or symlinks."""

from collections.abc import Iterator

from benchmark.row import Row
from benchmark.shell import delete_trees, expect_exit
from benchmark.suite_rows import lock_suite
from benchmark.workspace_rows import UNSTAGE_ALL

COUNT_SNAPSHOTS = "$(ls store | grep -c '^[0-9a-f]*$')"


def reset_suite(tree: str) -> str:
    return f"git -C {tree} reset -q --hard base; git -C {tree} clean -qfd"


def make_hook_row() -> Row:
    """The index changes one file of one task and its lock lines. The peer's index has a policy without the suite key."""
    git, ours = "git -C tasks", "snapfreeze audit --staged tasks"
    commit_lock = f"{reset_suite('tasks')}; {lock_suite('tasks', 'store')}; {git} add -A; {git} commit -qm lock"
    change_task = f"echo >> tasks/tasks/t0/src/file0.py; {git} add -A; snapfreeze lock tasks/suite.toml tasks/t0 --store store --update"
    create_peer = (
        f"{delete_trees('peer')}; git clone -qn --shared tasks peer; git -C peer read-tree HEAD; "
        "git -C peer rm -q --cached .snapfreeze.toml; git -C peer commit -qm policy; "
        f"{git} ls-files -s suite.lock tasks/t0 | git -C peer update-index --index-info"
    )
    outdated = f"{git} reset -q suite.lock; {expect_exit(1, f'{ours} --json > reply')}; grep -q lock-outdated reply; {git} add suite.lock"
    return Row(
        "`audit --staged`, one task changed", "tasks", ours, outdated, "snapfreeze audit --staged peer", "the same, with no `suite`", 0.67,
        setup=f"{commit_lock}; {change_task}; {git} add -A; {create_peer}",
    )  # fmt: skip


def list_linear_rows(suffix: str) -> Iterator[Row]:
    tree = f"tasks{suffix}"
    line_count = f'[ "$(wc -l < {tree}/suite.lock)" = "$((3 * $(ls {tree}/tasks | wc -l)))" ]'
    yield Row(
        "`lock`, directory tasks", tree, f"snapfreeze lock {tree}/suite.toml --store store",
        f"{line_count}; snapfreeze store verify store --lock {tree}/suite.lock",
        setup=reset_suite(tree), before=delete_trees("store", f"{tree}/suite.lock"), min_run_count=2,
    )  # fmt: skip
    since = f"snapfreeze audit --since base commits{suffix}"
    yield Row("`audit --since`", f"commits{suffix}", since, expect_exit(1, f"{since} --rev bad"), min_run_count=3)
    prune, tree = "snapfreeze store prune store --lock retained.lock --grace 0", f"snapshots{suffix}"
    yield Row(
        "`store prune`", tree, prune, f"[ {COUNT_SNAPSHOTS} = 1 ]",
        before=f"{lock_suite(tree, 'store')}; head -n1 {tree}/suite.lock > retained.lock; sync -f .", min_run_count=3,
    )  # fmt: skip
    tree = f"overlays{suffix}"
    stage = f"snapfreeze stage -q --store store --lock {tree}/suite.lock tasks/$task runs/$task --overlay"
    yield Row(
        "`store prune`, with mounted overlays", tree, prune, f"[ {COUNT_SNAPSHOTS} = $(ls {tree}/tasks | wc -l) ]; cat runs/*/src/file0.py",
        setup=f"{UNSTAGE_ALL}; mkdir -p runs; {lock_suite(tree, 'store')}; head -n1 {tree}/suite.lock > retained.lock; "
        f"for task in $(ls {tree}/tasks); do {stage}; done",
        needs_root=True,
    )  # fmt: skip
    tree = f"symlinks{suffix}"
    yield Row(
        "`diff --patch`", tree, f"snapfreeze diff {tree}/before {tree}/after --patch",
        '[ "$(grep -c "^new file mode 120000" stdout)" = "$entries" ]', setup=UNSTAGE_ALL,
    )  # fmt: skip


def list_rows() -> Iterator[Row]:
    yield make_hook_row()
    yield from list_linear_rows("-tenth")
    yield from list_linear_rows("")
