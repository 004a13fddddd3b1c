#!/usr/bin/env python3
"""Time snapfreeze against its peers, and print the tables of docs/speed.md.

It builds the command and creates its inputs in WORKDIR, where they are cached for the next run (about 15 GB and
2 million inodes). The rows' output takes up to 40 GB more until the run ends. It changes the inputs' modes, so no other
program should read them meanwhile. It exits 1 if a row fails its check or misses its target. The overlay and cold-cache
rows need root, and the rows of a real suite need --repo.

Peers:  apt-get install b3sum rsync time npm git zstd
        go install github.com/vbatts/go-mtree/cmd/gomtree@latest
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from benchmark import api, command_rows, report, scaling_rows, shell, suite_rows, suites, tree_rows, trees, workspace_rows
from benchmark.row import Row, export_variables

MARKER_FILE = ".snapfreeze-bench"
SECTIONS: dict[str, Callable[[], Iterable[report.AnyRow]]] = {
    "A real suite": suite_rows.list_rows,
    "Suites in the Go API": api.list_suite_rows,
    "Scaling": scaling_rows.list_rows,
    "Each run": workspace_rows.list_run_rows,
    "Each task": workspace_rows.list_task_rows,
    "Whole trees": tree_rows.list_target_rows,
    "Other commands": command_rows.list_command_rows,
    "The Go API": api.list_workspace_rows,
    "Other trees": tree_rows.list_other_tree_rows,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--only", default="", metavar="REGEX", help="select the rows whose names match, such as '^freeze / (mixed|small)'")
    parser.add_argument("--skip", metavar="REGEX", help="omit the rows whose names match")
    parser.add_argument("--list", action="store_true", help="print the rows' names: COMMAND / TREE / PEER / SECTION")
    parser.add_argument("--prepare", action="store_true", help="create the inputs of the selected rows, and measure nothing")
    parser.add_argument("--runs", type=int, metavar="N", help="time each side N times, however long that takes")
    parser.add_argument("--binary", type=Path, help="time this build, not the source tree")
    parser.add_argument("--keep-trash", action="store_true", help="leave the rows' output in WORKDIR/trash, which is slow to delete")
    parser.add_argument("--against", type=Path, metavar="BINARY", help="use another build as the peer of every timed row")
    parser.add_argument("--real", type=Path, default="/usr/share", help="a real tree to copy and time as well")
    parser.add_argument("--repo", type=Path, help="the git repository whose commits are the tasks of the real suite; it is only read")
    parser.add_argument("--dates", default="2016-09-01..2023-03-01", metavar="FROM..TO", help="the commits' date range; '..' is all")
    parser.add_argument(
        "--tasks", type=int, default=suites.DEFAULT_TASK_COUNT, metavar="N", help="the task count; scales generated inputs too"
    )
    return parser.parse_args()


def select_rows(args: argparse.Namespace) -> dict[str, list[report.AnyRow]]:
    def is_selected(row: report.AnyRow, title: str) -> bool:
        label = f"{row.format_label()} / {title}"
        if not re.search(args.only, label) or args.skip and re.search(args.skip, label):
            return False
        if row.tree in ("history", "sample") and not (args.repo or args.list):
            print(f"skipped: {label} needs --repo", file=sys.stderr)
            return False
        return True

    sections = {title: [row for row in list_rows() if is_selected(row, title)] for title, list_rows in SECTIONS.items()}
    return {title: rows for title, rows in sections.items() if rows}


def replace_peer(row: Row, binary: Path) -> Row:
    peer = row.ours.replace("snapfreeze ", f"{binary} ")
    return replace(row, peer=peer, peer_name="the other build", peer_before=None, peer_status=row.status, target=0)


def enter_workdir(workdir: Path, binary: Path | None) -> None:
    """Install the command in workdir and change to it. workdir must be empty or created by this script."""
    workdir.mkdir(parents=True, exist_ok=True)
    if any(workdir.iterdir()) and not (workdir / MARKER_FILE).exists():
        sys.exit(f"workdir {workdir} is not empty and has no {MARKER_FILE}; this script deletes files in its workdir")
    (workdir / MARKER_FILE).touch()
    installed = workdir / "bin" / "snapfreeze"
    installed.parent.mkdir(exist_ok=True)
    if binary:
        shutil.copy(binary, installed)
    else:
        build = ["go", "build", "-tags", "urfave_cli_no_docs", "-o", str(installed), "."]
        subprocess.run(build, cwd=api.SOURCE_DIRECTORY, env={**os.environ, "CGO_ENABLED": "0"}, check=True)
    os.environ.update(shell.ENVIRONMENT, PATH=f"{installed.parent}:{os.environ['PATH']}")
    os.chdir(workdir)


def run_cached_setups(rows: list[report.AnyRow], info_by_tree: dict[str, trees.TreeInfo]) -> None:
    """Run the setups that create inputs with create_once, such as a tree's repository or tar."""
    for row in rows:
        if isinstance(row, Row) and ".ready" in row.setup and suite_rows.OUTPUT_DIRECTORY not in row.setup:
            if not row.needs_root or os.geteuid() == 0:
                export_variables(row.tree, info_by_tree[row.tree])
                shell.run_bash(row.setup)


def main() -> None:
    args = parse_arguments()
    if args.tasks < 1:
        sys.exit(f"--tasks must be positive, got {args.tasks}")
    sections = select_rows(args)
    if not sections:
        sys.exit(f"no row matches --only {args.only!r}; --list prints their names")
    if args.list:
        print("\n".join(f"{row.format_label()} / {title}" for title, rows in sections.items() for row in rows))
        return
    selected = [row for rows in sections.values() for row in rows]
    optional_tools = [tool for tool in ("rsync", "gomtree") if any(tool in row.format_label() for row in selected)]
    if missing := [tool for tool in ["b3sum", "git", "zstd", "/usr/bin/time", *optional_tools] if not shutil.which(tool)]:
        sys.exit(f"programs not found: {', '.join(missing)}\n\n{__doc__}")
    if args.against:
        peer_binary = args.against.resolve()
        sections = {title: [replace_peer(row, peer_binary) for row in rows if isinstance(row, Row)] for title, rows in sections.items()}
    real_tree = args.real.resolve()
    settings = suites.Settings(args.repo and args.repo.resolve(), args.dates, args.tasks)
    enter_workdir(args.workdir.resolve(), args.binary)
    info_by_tree = {
        tree: suites.prepare_input(tree, settings) if tree in suites.list_recipes(settings) else trees.prepare_tree(tree, real_tree)
        for tree in dict.fromkeys(row.tree for row in selected)
    }
    # Snapshots and cached layers of an earlier build would distort this build's measurements.
    output = suite_rows.OUTPUT_DIRECTORY
    shell.run_bash(f"{workspace_rows.UNSTAGE_ALL}; {shell.delete_trees('run-store', '*.snap', output)}; mkdir {output}")
    try:
        if args.prepare:
            run_cached_setups(selected, info_by_tree)
            return
        all_targets_met = report.measure_all(sections, info_by_tree, args.runs)
    finally:
        shell.run_bash(workspace_rows.UNSTAGE_ALL)
        if not args.keep_trash:
            shell.run_bash(shell.empty_trash())
    sys.exit(0 if all_targets_met else 1)


if __name__ == "__main__":
    main()
