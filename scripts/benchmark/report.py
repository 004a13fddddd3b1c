"""Measure the selected rows, and print each as a line of Markdown as soon as it is measured."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmark.api import ApiRow
from benchmark.row import Row, SizeRow, measure_size, measure_time
from benchmark.shell import CommandError
from benchmark.trees import TENTH_SIZE_TREES, TreeInfo

AnyRow = Row | SizeRow | ApiRow


def print_header(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} | |\n{'| --- ' * (len(columns) + 1)}|")


class Report:
    def __init__(self, info_by_tree: dict[str, TreeInfo], run_count: int | None) -> None:
        self.info_by_tree, self.run_count = info_by_tree, run_count
        self.all_targets_met = True
        self.times: dict[tuple[str, str], tuple[Row, float]] = {}

    def print_line(self, target_met: bool, *cells: str) -> None:
        self.all_targets_met &= target_met
        print(f"| {' | '.join(cells)} | {'' if target_met else 'short '}|", flush=True)

    @contextmanager
    def continue_on_error(self, row: AnyRow) -> Iterator[None]:
        try:
            yield
        except CommandError as error:
            self.all_targets_met = False
            print(f"FAILED {row.format_label()}: {error}", file=sys.stderr)

    def print_times(self, rows: list[Row]) -> None:
        print_header("command", "tree", "peer", "peer, ms", "ours, ms", "ratio", "target", "runs", "peak / bound, MiB")
        for row in rows:
            with self.continue_on_error(row):
                info = self.info_by_tree[row.tree]
                timing = measure_time(row, info, self.run_count)
                self.times.setdefault((row.name, row.tree), (row, timing.our_ms))
                ratio, bound_mib = timing.peer_ms / timing.our_ms, 32 + 300 * info.entries / 2**20
                self.print_line(
                    round(ratio, 2) >= row.target and timing.peak_mib < bound_mib,
                    row.name, row.tree, row.peer_name, f"{timing.peer_ms:,.1f}" if row.peer else "", f"{timing.our_ms:,.1f}",
                    f"**{ratio:.2f}**" if row.peer else "", f"{row.target:g}" if row.target else "", str(timing.run_count),
                    f"{timing.peak_mib:.0f} / {bound_mib:.0f}",
                )  # fmt: skip

    def print_sizes(self, rows: list[SizeRow]) -> None:
        print_header("disk for", "tree", "amount", "limit")
        for row in rows:
            with self.continue_on_error(row):
                amount = measure_size(row, self.info_by_tree[row.tree])
                self.print_line(amount <= row.limit, row.name, row.tree, f"**{amount:.2f}** {row.unit}", f"{row.limit:g}")

    def print_api_times(self, rows: list[ApiRow]) -> None:
        times_by_tree = {}
        for row in rows:
            with self.continue_on_error(row):
                times_by_tree[row.tree] = row.measure_calls()
        print_header("call", *(f"{tree}, ms" for tree in times_by_tree))
        for name in next(iter(times_by_tree.values()), {}):
            self.print_line(True, name, *(f"{times[name]:,.1f}" for times in times_by_tree.values()))

    def print_growth(self) -> None:
        keys = [(name, tree) for name, tree in self.times if (name, TENTH_SIZE_TREES.get(tree)) in self.times]
        if keys:
            print("\n## Ten times the tree")
            print_header("command", "from", "to", "times as long", "limit")
        for name, tree in keys:
            row, elapsed_ms = self.times[name, tree]
            growth = elapsed_ms / self.times[name, TENTH_SIZE_TREES[tree]][1]
            self.print_line(growth <= row.growth_limit, name, TENTH_SIZE_TREES[tree], tree, f"**{growth:.1f}**", f"{row.growth_limit:g}")


def measure_all(sections: dict[str, list[AnyRow]], info_by_tree: dict[str, TreeInfo], run_count: int | None) -> bool:
    """Return whether every row passed its check and met its target."""
    print("entries:", ", ".join(f"{tree} {info.entries:,}" for tree, info in info_by_tree.items()), file=sys.stderr)
    report, start = Report(info_by_tree, run_count), time.monotonic()
    for title, rows in sections.items():
        for row in [row for row in rows if row.needs_root and os.geteuid() != 0]:
            print(f"skipped: {row.format_label()} needs root", file=sys.stderr)
            rows.remove(row)
        print(f"\n## {title}")
        if api_rows := [row for row in rows if isinstance(row, ApiRow)]:
            report.print_api_times(api_rows)
        if timed_rows := [row for row in rows if isinstance(row, Row)]:
            report.print_times(timed_rows)
        if size_rows := [row for row in rows if isinstance(row, SizeRow)]:
            report.print_sizes(size_rows)
        print(f"{time.monotonic() - start:.0f} s elapsed", file=sys.stderr)
    report.print_growth()
    return report.all_targets_met
