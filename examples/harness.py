#!/usr/bin/env python3
"""A small benchmark harness that drives snapfreeze through --json. sample-suite.sh creates a suite to try.

It locks a suite file and validates each task: unchanged it must fail, and with its solution it must pass.
It then grades each ATTEMPT, a shell command, on each task. A task's label "test" is its test command.
The exit status is 1 if a task is invalid.
"""

import argparse
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, cast


class Finding(TypedDict):
    rule: str
    severity: str
    path: str


class Snapshot(TypedDict):
    name: str
    labels: dict[str, str]


class Reply(TypedDict):
    ok: bool
    error: str | None
    path: str
    findings: list[Finding]
    snapshots: list[Snapshot]


class FindingError(Exception):
    """A command reported an error-level finding. For a run's changes, that is the run's grade."""


def run_snapfreeze(*args: str | Path) -> Reply:
    reply = cast(Reply, json.loads(subprocess.run(["snapfreeze", "--json", *args], stdout=subprocess.PIPE, check=False).stdout))
    if errors := [f"{finding['path']}: {finding['rule']}" for finding in reply["findings"] if finding["severity"] == "error"]:
        raise FindingError(", ".join(errors))
    if not reply["ok"]:
        raise RuntimeError(f"snapfreeze {args[0]} failed: {reply['error']}")
    return reply


@dataclass
class Harness:
    args: argparse.Namespace
    labels_by_name: dict[str, dict[str, str]]

    def run_in_suite(self, *args: str | Path) -> Reply:
        return run_snapfreeze(*args, "--store", self.args.store, "--lock", self.args.suite.with_suffix(".lock"))

    def run_sandboxed(self, workspace: Path, command: str) -> bool:
        argv = [*(word.replace("{workspace}", str(workspace)) for word in shlex.split(self.args.sandbox)), "sh", "-c", command]
        return subprocess.run(argv, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode == 0

    def grade_snapshot(self, task: str, snapshot: str, workspace: Path) -> str:
        tests = [f"{task}:tests"] if f"{task}:tests" in self.labels_by_name else []
        self.run_in_suite("stage", snapshot, *tests, workspace, self.args.mode)
        return "passed" if self.run_sandboxed(workspace, self.labels_by_name[task]["test"]) else "failed"

    def grade_attempt(self, task: str, command: str, workspace: Path, patch: Path) -> str:
        self.run_in_suite("stage", task, workspace, self.args.mode, "--git-init")
        self.run_sandboxed(workspace, command)
        try:
            self.run_in_suite("diff", task, workspace, "--patch", "--gitignore", "-o", patch)
            changes = self.run_in_suite("capture", workspace, "--changes-from", task, "--gitignore")["path"]
            return self.grade_snapshot(task, changes, workspace)
        except FindingError as error:
            return f"refused ({error})"

    def grade_task(self, index: int, task: str) -> list[str]:
        """Return the grades of the unchanged task, of its solution and of each attempt."""
        workspace = self.args.workdir.resolve() / f"workspace-{index}"
        grades = [self.grade_snapshot(task, snapshot, workspace) for snapshot in (task, f"{task}:solution")]
        for number, command in enumerate(self.args.attempts, 1):
            grades.append(self.grade_attempt(task, command, workspace, self.args.workdir / f"task-{index}-attempt-{number}.patch"))
        run_snapfreeze("unstage", workspace)
        return grades


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("workdir", type=Path, help="the directory for workspaces and patches")
    parser.add_argument("attempts", nargs="*", metavar="ATTEMPT")
    parser.add_argument("--store", type=Path, help="default: st, in the suite file's directory")
    parser.add_argument("--sandbox", default="", help="a command prefix that confines a run to {workspace}; default: no confinement")
    parser.add_argument("--overlay", dest="mode", action="store_const", const="--overlay", default="--exact", help="mount workspaces")
    args = parser.parse_intermixed_args()
    args.store = args.store or args.suite.parent / "st"
    args.workdir.mkdir(parents=True, exist_ok=True)
    labels = {snapshot["name"]: snapshot["labels"] for snapshot in run_snapfreeze("lock", args.suite, "--store", args.store)["snapshots"]}
    tasks = [name for name in labels if not name.endswith((":tests", ":solution"))]
    if incomplete := [task for task in tasks if "test" not in labels[task] or f"{task}:solution" not in labels]:
        sys.exit(f'these tasks lack a solution or the label "test": {", ".join(incomplete)}')
    invalid_count = 0
    with ThreadPoolExecutor() as pool:
        for task, grades in zip(tasks, pool.map(Harness(args, labels).grade_task, range(len(tasks)), tasks), strict=True):
            invalid_count += grades[:2] != ["failed", "passed"]
            for name, grade in zip(["unchanged", "solution", *args.attempts], grades, strict=True):
                print(f"{task}, {name}: {grade}")
    sys.exit(f"{invalid_count} of {len(tasks)} tasks are invalid" if invalid_count else 0)


if __name__ == "__main__":
    main()
