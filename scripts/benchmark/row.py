"""The row types, and how a row is measured.

A row's commands can use $digest and $entries of its tree, and $snap after capture_once.
"""

import os
import re
import resource
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from benchmark import shell
from benchmark.trees import TreeInfo

# A row is repeated for this many seconds, untimed steps included. A row with a target gets longer to reach three runs.
SECONDS_WITHOUT_TARGET, SECONDS_WITH_TARGET, SECONDS_FOR_THREE_RUNS = 1, 4, 10
MAX_RUN_COUNT = 101
# The first run also measures peak memory. Its overhead is negligible if the run takes at least this long.
LONG_RUN_MS = 200
COLD_CACHE_BLOCK_COUNT = 20_000
PEAK_MEMORY_FILE = Path("peak")


@dataclass(frozen=True)
class Row:
    """A command that is timed alternately with its peer."""

    name: str
    tree: str
    ours: str
    # Runs after our first run, whose output is in the files stdout and stderr. It fails if the result is wrong.
    check: str
    peer: str = ""
    peer_name: str = ""
    target: float = 0
    # Untimed: setup runs once, before runs before each run, and peer_before replaces it for the peer.
    setup: str = ":"
    before: str = ""
    peer_before: str | None = None
    status: int = 0
    peer_status: int = 0
    # The maximum ratio of this row's time to that of the same row on a tree of a tenth the size.
    growth_limit: float = 12
    needs_root: bool = False
    min_run_count: int = 1

    def format_label(self) -> str:
        return f"{self.name} / {self.tree} / {self.peer_name}".replace("`", "")


@dataclass(frozen=True)
class SizeRow:
    """A command whose last output line is a disk usage figure, which must not exceed limit."""

    name: str
    tree: str
    command: str
    unit: str
    limit: float
    needs_root: bool = False

    def format_label(self) -> str:
        return f"{self.name} / {self.tree} / disk".replace("`", "")


@dataclass(frozen=True)
class Timing:
    """Median wall times, and the peak memory of our largest process, child processes included."""

    our_ms: float
    peer_ms: float
    run_count: int
    peak_mib: float


def time_command(command: str, before: str, expected_status: int, stdout_path: str = os.devnull) -> float:
    if before:
        shell.run_bash(before)
    # Starting a shell would dominate the time of a short command.
    argv = ["sh", "-ec", command] if re.search(r"[|;*']", command) else os.path.expandvars(command).split()
    with open(stdout_path, "wb") as stdout, open("stderr", "wb") as stderr:
        start = time.perf_counter()
        process = subprocess.run(argv, stdout=stdout, stderr=stderr, check=False)
        elapsed = time.perf_counter() - start
    if process.returncode != expected_status:
        raise shell.CommandError(command, process.returncode, Path("stderr").read_text(errors="replace"))
    return elapsed * 1000


def count_blocks_read() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock


def export_variables(tree: str, info: TreeInfo) -> None:
    os.environ.update(digest=info.digest, entries=str(info.entries), snap=os.path.realpath(f"{tree}.snap"))


def select_run_count(row: Row, elapsed_seconds: float) -> int:
    if elapsed_seconds < (SECONDS_WITH_TARGET if row.target else SECONDS_WITHOUT_TARGET):
        return MAX_RUN_COUNT
    return 3 if row.target and elapsed_seconds < SECONDS_FOR_THREE_RUNS else row.min_run_count


def measure_time(row: Row, info: TreeInfo, run_count: int | None) -> Timing:
    export_variables(row.tree, info)
    shell.run_bash(f"{row.setup}; sync -f .")
    export_variables(row.tree, info)
    start = time.monotonic()

    def time_peer() -> float:
        return time_command(row.peer, row.before if row.peer_before is None else row.peer_before, row.peer_status) if row.peer else 0

    PEAK_MEMORY_FILE.unlink(missing_ok=True)
    instrumented = row.ours.replace("snapfreeze ", f"/usr/bin/time -q -f %M -a -o {PEAK_MEMORY_FILE} snapfreeze ", 1)
    initial_block_count = count_blocks_read()
    peer_times = [time_peer()]
    our_times = [time_command(instrumented, row.before, row.status, "stdout")]
    was_cold = count_blocks_read() - initial_block_count > COLD_CACHE_BLOCK_COUNT
    shell.run_bash(row.check)
    peaks_kib = [int(line) for line in PEAK_MEMORY_FILE.read_text().split()]
    if our_times[0] < LONG_RUN_MS * len(peaks_kib) or was_cold:  # Discard that round as a warm-up.
        our_times, peer_times = [], []
    while len(our_times) < (run_count or select_run_count(row, time.monotonic() - start)):
        peer_times.append(time_peer())
        our_times.append(time_command(row.ours, row.before, row.status))
    return Timing(statistics.median(our_times), statistics.median(peer_times), len(our_times), max(peaks_kib) / 1024)


def measure_size(row: SizeRow, info: TreeInfo) -> float:
    export_variables(row.tree, info)
    return float(shell.run_bash(row.command).splitlines()[-1])
