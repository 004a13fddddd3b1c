"""The rows of the commands that a harness calls for each run and for each task."""

from collections.abc import Iterator
from dataclasses import replace

from benchmark.row import Row, SizeRow
from benchmark.shell import (
    build_freeze_pipeline,
    capture_once,
    create_once,
    create_repository,
    delete_trees,
    expect_exit,
    expect_tree_digest,
)

# Every workspace that may be a mount point is under runs/.
UNSTAGE_ALL = 'for ws in runs/*/; do if [ -d "$ws" ]; then snapfreeze unstage -q "${ws%/}"; fi; done'
EDITED_COUNT, ADDED_PATH = 10, "dependencies/added.js"


def select_edited_files(tree: str) -> str:
    pick = (
        f"cd {tree}; find . -type f -name '*.js' -printf '%P\\n' | sort | shuf -n {EDITED_COUNT} --random-source=<(yes) > ../{tree}.edited"
    )
    return create_once(f"{tree}.edited", pick)


def edit_files(tree: str, workspace: str, added: str = ADDED_PATH) -> str:
    """Simulate a run. The appended text is unique, so that no store already contains the result."""
    return f'for file in $(cat {tree}.edited) {added}; do echo "// $EPOCHREALTIME" >> "{workspace}/$file"; done'


def prepare_workspace(tree: str, mode: str) -> tuple[str, str]:
    """Return a workspace of the tree, and the setup that resets it."""
    workspace = f"runs/{tree}{mode}"
    return workspace, f"mkdir -p runs; {select_edited_files(tree)}; {capture_once(tree)}; snapfreeze stage -q $snap {workspace} {mode}"


def make_workspace_rows(tree: str, mode: str) -> tuple[Row, Row, Row]:
    """Return the rows of a reset, a diff and a capture in a workspace that was staged with mode."""
    workspace, setup = prepare_workspace(tree, mode)
    git, edit_repository = f"git -C {tree}.repo", edit_files(tree, f"{tree}.repo")
    reset = Row(
        f"`stage {mode}`, again", tree, f"snapfreeze stage $snap {workspace} {mode}", expect_tree_digest(workspace),
        f"{git} reset -q --hard; {git} clean -qfdx", "git reset, clean",
        setup=f"{setup}; {create_repository(tree)}", before=edit_files(tree, workspace), peer_before=edit_repository,
        needs_root=mode == "--overlay", growth_limit=1.5 if mode == "--overlay" else 12,
    )  # fmt: skip
    patch = replace(
        reset,
        name="`diff --patch`, on an overlay",
        ours=f"snapfreeze diff $snap {workspace} --patch",
        check=f'[ "$(grep -c "^diff --git" stdout)" = {EDITED_COUNT + 1} ]; {git} reset -q --hard; {git} apply --cached --check ../stdout',
        peer=f"{git} add -AN; {git} diff --binary HEAD",
        peer_name="git add -N, diff",
    )
    changes = replace(
        reset,
        name="`capture --changes-from`, on an overlay",
        ours=f"snapfreeze capture {workspace} --changes-from $snap --store run-store",
        check=f'[ "$(find "$(cat stdout)" -name "*.js" -type f | wc -l)" = {EDITED_COUNT + 1} ]; '
        f'snapfreeze diff "$(cat stdout)" {workspace}',
        peer=f"{git} add -A; {git} write-tree",
        peer_name="git add, write-tree",
    )
    return reset, patch, changes


def list_run_rows() -> Iterator[Row]:
    for row, target in zip(make_workspace_rows("small", "--overlay"), (15, 10, 5), strict=True):
        yield replace(row, target=target)
    yield from make_workspace_rows("small-tenth", "--overlay")
    reset, patch, _ = make_workspace_rows("small", "--exact")
    workspace, _ = prepare_workspace("small", "--exact")
    read_files = f"(cd {workspace}; xargs -a ../../small.edited cat > added.txt)"
    yield replace(reset, name="`stage --exact`, dependencies only read", before=read_files, target=1)
    yield replace(
        reset,
        name="`stage --exact`, dependencies edited",
        peer="rm -rf copy; cp -a small copy",
        peer_name="rm -rf, cp -a",
        target=1.4,
        setup=f"{reset.setup}; {delete_trees('copy')}; chmod -R u+w small; cp -a small copy",
        before=f"{reset.before}; sync -f .",
        peer_before="sync -f .",
    )
    yield replace(
        patch,
        name="`diff`, on a copy",
        ours=patch.ours.removesuffix(" --patch"),
        check=f'[ "$(wc -l < stdout)" = {EDITED_COUNT + 1} ]; grep -q "^added.*{ADDED_PATH}" stdout',
        status=1,
        target=0.9,
    )
    workspace, setup = prepare_workspace("mixed", "--exact")
    yield Row(
        "`stage --exact`, no dependencies", "mixed", f"snapfreeze stage $snap {workspace} --exact", expect_tree_digest(workspace),
        "rm -rf copy; cp -a mixed copy", "rm -rf, cp -a", 1.4,
        setup=f"{setup}; {delete_trees('copy')}; chmod -R u+w mixed; cp -a mixed copy",
        before=f"{edit_files('mixed', workspace, 'added.js')}; sync -f .", peer_before="sync -f .",
    )  # fmt: skip


def write_task(directory: str) -> str:
    """Write 200 files of about 4 KB that no other task has."""
    return f'mkdir -p {directory}/src; for n in {{1..200}}; do printf "%4000s\\n" $EPOCHREALTIME > {directory}/src/$n.js; done'


def capture_tasks(count: int) -> str:
    """Capture count new layers on the tree "small", and write their paths to the file "layers"."""
    capture = f"{write_task('task')}; snapfreeze capture -q task --on $snap --store run-store"
    return f"{capture_once('small')}; for task in {{1..{count}}}; do {capture}; done > layers; [ $(sort -u layers | wc -l) = {count} ]"


def list_task_rows() -> Iterator[Row | SizeRow]:
    yield Row(
        "`capture --on`, 200 files", "small", "snapfreeze capture task --on $snap --store run-store",
        expect_exit(1, 'snapfreeze diff $snap "$(cat stdout)" > changes') + '; [ "$(grep -c "^added.*js$" changes)" = 200 ]',
        "snapfreeze capture whole --store store", "capturing it whole", 20,
        setup=f"{capture_once('small')}; {create_once('whole', 'cp -r small whole; chmod -R u+w whole')}; {delete_trees('store')}",
        before=f"{write_task('task')}; sync -f .", peer_before=f"{write_task('whole')}; sync -f .",
    )  # fmt: skip
    yield Row(
        "`capture --rev`", "mixed", "snapfreeze capture mixed.repo --rev HEAD --store store",
        'snapfreeze verify "$(cat stdout)"; snapfreeze diff "$(cat stdout)" mixed.repo --exclude ./.git',
        f"mkdir copy; git -C mixed.repo archive HEAD | tar -x -C copy; {build_freeze_pipeline('copy')}", "git archive, tar -x, FREEZE", 1.5,
        setup=create_repository("mixed"), before=delete_trees("store", "copy"),
    )  # fmt: skip
    with_manifests = "$(sed 's/.*/& &.manifest/' layers <(echo $snap))"
    ratio = f"(du -sck {with_manifests} | tail -n1; du -sk small) | awk '{{ kib[NR] = $1 }} END {{ print kib[1] / kib[2] }}'"
    yield SizeRow("100 tasks of 200 files, with their base", "small", f"{capture_tasks(100)}; {ratio}", "full copies", 1.5)
    stage = 'n=0; for task in $(cat layers); do n=$((n + 1)); snapfreeze stage -q "$task" runs/$n --overlay; done'
    shown = 'snapfreeze diff "$(tail -n1 layers)" runs/32; cmp task/src/1.js runs/32/src/1.js'
    each = "du -sxk runs | awk '{ print $1 / 1024 / 32 }'"
    command = f"{UNSTAGE_ALL}; mkdir -p runs; {capture_tasks(32)}; {stage}; {shown}; {each}; {UNSTAGE_ALL}"
    yield SizeRow("32 overlay workspaces of such tasks", "small", command, "MiB each", 1, needs_root=True)
