"""The rows of a suite of real commits. "history" has every task, and "sample" has ten of them with their fixes."""

from collections.abc import Iterator
from dataclasses import replace

from benchmark.row import Row, SizeRow
from benchmark.shell import create_once, delete_trees
from benchmark.suites import LOWERED_RULES
from benchmark.workspace_rows import EDITED_COUNT, UNSTAGE_ALL, edit_files

# Everything that the measured build writes is under this directory, which each benchmark run deletes first.
OUTPUT_DIRECTORY = "output"
HISTORY_STORE, SAMPLE_STORE, EXPORT_FILE = (f"{OUTPUT_DIRECTORY}/{name}" for name in ("history", "sample", "export.tar.zst"))
HISTORY_FLAGS = f"--store {HISTORY_STORE} --lock history/suite.lock"
SAMPLE_FLAGS = f"--store {SAMPLE_STORE} --lock sample/suite.lock"
LAST_TASK = "$(tail -n1 sample/commits)"


def lock_suite(tree: str, store: str) -> str:
    return f"{delete_trees(store, f'{tree}/suite.lock')}; snapfreeze lock -q {tree}/suite.toml --store {store}"


def repeat_for_tasks(tree: str, command: str) -> str:
    return f"for task in $(cat {tree}/commits); do {command}; done"


def expect_commit(directory: str, commit: str) -> str:
    """Check with git that directory contains exactly the files of commit."""
    git = f'GIT_INDEX_FILE="$PWD/check.index" git --git-dir history/clone/.git --work-tree {directory}'
    compare = f"{git} diff --stat --exit-code --ignore-submodules; {git} ls-files --others > extra; [ ! -s extra ]"
    return f"rm -f check.index; {git} read-tree {commit}; {compare}"


def expect_history(store: str) -> str:
    """Check that store has an intact snapshot for every task, and that the last one is its commit."""
    last = "$(tail -n1 history/commits)"
    stage = f"{delete_trees('copy')}; snapfreeze stage -q --store {store} --lock history/suite.lock {last} copy"
    count = '[ "$(wc -l < history/suite.lock)" = "$(wc -l < history/commits)" ]'
    return f"{count}; snapfreeze store verify {store} --lock history/suite.lock; {stage}; {expect_commit('copy', last)}"


def divide_bytes(numerator_command: str, denominator_path: str) -> str:
    return f"{numerator_command} | awk -v total=$(cat {denominator_path}) '{{ print $1 / total }}'"


PREPARE_HISTORY = create_once(HISTORY_STORE, lock_suite("history", HISTORY_STORE))
EXPORT = f"snapfreeze store export {HISTORY_STORE} --lock history/suite.lock -o {EXPORT_FILE}"
PREPARE_EXPORT = f"{PREPARE_HISTORY}; [ -e {EXPORT_FILE} ] || {EXPORT}"


def list_capture_rows() -> Iterator[Row]:
    lock = Row(
        "`lock`, into an empty store", "history", "snapfreeze lock history/suite.toml --store store", expect_history("store"),
        repeat_for_tasks("history", "git -C history/clone checkout -qf $task"), "git checkout -f of each", 2,
        before=delete_trees("store", "history/suite.lock"), peer_before="sync -f .", min_run_count=3,
    )  # fmt: skip
    yield lock
    rules = " ".join(f"--rule {rule}=warn" for rule in LOWERED_RULES)
    capture = f"snapfreeze capture history/clone --rev $task --store store --lock history/suite.lock --name $task {rules}"
    yield replace(lock, name="`capture --rev` of each", ours=repeat_for_tasks("history", capture), target=1, min_run_count=1)


def list_first_stage_rows() -> Iterator[Row]:
    clone = "git clone -qn --shared history/clone clones/$task; git -C clones/$task checkout -q $task"
    stage = f"snapfreeze stage {SAMPLE_FLAGS} $task runs/$task --overlay --git-init"
    new_store = f"{UNSTAGE_ALL}; mkdir -p runs; {lock_suite('sample', SAMPLE_STORE)}"
    first_stage = Row(
        "first `stage --overlay --git-init`, git status, of each", "sample",
        repeat_for_tasks("sample", f"{stage}; git -C runs/$task status --porcelain"),
        f'[ -z "$(git -C runs/{LAST_TASK} status --porcelain)" ]; {expect_commit(f"runs/{LAST_TASK}", LAST_TASK)}',
        repeat_for_tasks("sample", f"{clone}; git -C clones/$task status --porcelain"), "git clone --shared, checkout, status", 2,
        before=f"{new_store}; sync -f .", peer_before=delete_trees("clones"), needs_root=True, min_run_count=3,
    )  # fmt: skip
    yield first_stage
    graded = f"runs/{LAST_TASK}-graded"
    yield replace(
        first_stage,
        name="grading `stage --overlay` of each",
        ours=repeat_for_tasks("sample", f"snapfreeze stage {SAMPLE_FLAGS} $task:solution $task:tests runs/$task-graded --overlay"),
        check=f'{expect_commit(graded, "$(cat sample/last-fix)")}; [ -z "$(find {graded} -type f ! -newer sample/suite.lock)" ]',
        peer=repeat_for_tasks("sample", clone),
        peer_name="git clone --shared, checkout",
        before=f"{new_store}; {repeat_for_tasks('sample', stage)}; sync -f .",
    )


def list_reset_rows() -> Iterator[Row]:
    # The task gets the fixed name "last", so that the timed command needs no shell.
    flags = f"--store {SAMPLE_STORE} --lock {OUTPUT_DIRECTORY}/last.lock last runs/last"
    stage, git = f"snapfreeze stage {flags} --overlay --git-init", "git -C sample/clone"
    reset_clone = f"{git} reset -q --hard; {git} clean -qfdx"
    name_task = f'sed -n "s/ {LAST_TASK}\\$/ last/p" sample/suite.lock > {OUTPUT_DIRECTORY}/last.lock'
    reset = Row(
        "`stage --overlay --git-init`, again", "sample", stage, expect_commit("runs/last", LAST_TASK), reset_clone, "git reset, clean", 3,
        setup=f"{UNSTAGE_ALL}; mkdir -p runs; {lock_suite('sample', SAMPLE_STORE)}; {name_task}; {stage}; {reset_clone}",
        before=edit_files("sample", "runs/last", "added.txt"), peer_before=edit_files("sample", "sample/clone", "added.txt"),
        needs_root=True,
    )  # fmt: skip
    yield reset
    yield replace(
        reset,
        name="the same, and git status",
        ours=f"{stage}; git -C runs/last status --porcelain",
        peer=f"{reset_clone}; {git} status --porcelain",
        peer_name="git reset, clean, status",
        target=1,
    )
    yield replace(
        reset,
        name="`diff --patch --gitignore`",
        ours=f"snapfreeze diff {flags} --patch --gitignore",
        check=f'[ "$(grep -c "^diff --git" stdout)" = {EDITED_COUNT + 1} ]; {reset_clone}; {git} apply --check "$PWD/stdout"',
        peer=f"{git} add -AN; {git} diff",
        peer_name="git add -N, diff",
    )


def list_transfer_rows() -> Iterator[Row]:
    store_tar = f"{OUTPUT_DIRECTORY}/store.tar"
    import_all = f"snapfreeze store import store --lock history/suite.lock --from {EXPORT_FILE}"
    yield Row(
        "`store export`", "history", EXPORT, f"zstd -tq --long=31 {EXPORT_FILE}", setup=PREPARE_HISTORY, before=f"rm -f {EXPORT_FILE}"
    )
    yield Row(
        "`store import`", "history", import_all, expect_history("store"), f"mkdir store; tar -xf {store_tar} -C store", "tar -x", 1,
        setup=f"{PREPARE_EXPORT}; tar -cf {store_tar} -C {HISTORY_STORE} .", before=delete_trees("store"), min_run_count=3,
    )  # fmt: skip


def list_size_rows() -> Iterator[SizeRow]:
    store_ratio = divide_bytes(f"du -sxB1 {HISTORY_STORE}", "history/distinct-bytes")
    yield SizeRow("the store", "history", f"{PREPARE_HISTORY}; {store_ratio}", "times the distinct files", 1.2)
    export_ratio = divide_bytes(f"stat -c %s {EXPORT_FILE}", "history/pack-bytes")
    yield SizeRow("`store export`", "history", f"{PREPARE_EXPORT}; {export_ratio}", "times git's pack", 1)
    stage_all = repeat_for_tasks("history", f"snapfreeze stage -q {HISTORY_FLAGS} $task runs/each --overlay --git-init")
    command = f"{PREPARE_HISTORY}; mkdir -p runs; {stage_all}; {UNSTAGE_ALL}; {store_ratio}"
    yield SizeRow("the store, after each task was staged", "history", command, "times the distinct files", 2.2, needs_root=True)
    capture = 'snapfreeze capture -q "$install" --dependency node_modules --dependencies-only --store store'
    capture_all = f"{delete_trees('store')}; for install in npm/*/; do {capture}; done; snapfreeze store verify store"
    yield SizeRow(
        "the store", "npm", f"{capture_all}; {divide_bytes('du -sxB1 store', 'npm/distinct-bytes')}", "times the distinct files", 1.2
    )


def list_rows() -> Iterator[Row | SizeRow]:
    yield from list_capture_rows()
    yield from list_first_stage_rows()
    yield from list_reset_rows()
    yield from list_transfer_rows()
    yield from list_size_rows()
