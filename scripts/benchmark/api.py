"""Time the Go API, through the benchmarks of the workspace and suite packages."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmark import shell

SOURCE_DIRECTORY = Path(__file__).resolve().parents[2]
RESULT_PATTERN = re.compile(r"^BenchmarkAPI(?:EachRun)?/(\S+?)(?:-\d+)?\s+\d+\s+([\d.]+) ns/op", re.MULTILINE)


@dataclass(frozen=True)
class ApiRow:
    """The benchmarks of one package, each repeated call_count times on one tree."""

    package: str
    tree: str
    call_count: int
    needs_root: bool = False

    def format_label(self) -> str:
        return f"every call / {self.tree} / none"

    def measure_calls(self) -> dict[str, float]:
        """Return each call's mean time in milliseconds. The benchmarks fail if a call returns an error."""
        test = f"go -C {shlex.quote(str(SOURCE_DIRECTORY))} test ./{self.package} -run '^$' -bench API -benchtime {self.call_count}x"
        output = shell.run_bash(f'{shell.thaw_tree(self.tree)}; SNAPFREEZE_BENCH_TREE="$PWD/{self.tree}" {test}')
        return {name: float(nanoseconds) / 1e6 for name, nanoseconds in RESULT_PATTERN.findall(output)}


def list_workspace_rows() -> Iterator[ApiRow]:
    yield ApiRow("workspace", "small", 1)
    yield ApiRow("workspace", "tiny", 20)


def list_suite_rows() -> Iterator[ApiRow]:
    yield ApiRow("suite", "history", 1)
