"""Create the trees, and compute their expected digests and entry counts with b3sum and find."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmark.shell import delete_trees, run_bash

NPM_PACKAGES = (
    "@mui/icons-material@5.16.7 @mui/material@5.16.7 lodash@4.17.21 lodash-es@4.17.21 ramda@0.30.1 rxjs@7.8.1 "
    "date-fns@3.6.0 core-js@3.38.1 eslint@8.57.1 jest@29.7.0 typescript@5.6.3 webpack@5.95.0 esbuild@0.24.0"
)
# Each tree's counterpart with a tenth of the entries.
TENTH_SIZE_TREES = {"huge": "tenth", "links": "links-tenth", "small": "small-tenth"} | {
    name: f"{name}-tenth" for name in ("tasks", "commits", "snapshots", "overlays", "symlinks")
}


@dataclass(frozen=True)
class TreeInfo:
    entries: int
    digest: str


def write_files(root: str, directory_count: int, files_per_directory: int) -> None:
    for d in range(directory_count):
        directory = Path(root, f"d{d // 100:03}", f"d{d:05}") if directory_count > 1 else Path(root)
        directory.mkdir(parents=True)
        for f in range(files_per_directory):
            (directory / f"file-{f:06}.txt").write_text(f"{d} {f}\n" * 20)


def write_links(root: str, directory_count: int) -> None:
    for d in range(directory_count):
        directory = Path(root, "dependencies", f"d{d:03}")
        directory.mkdir(parents=True)
        (directory / "file").write_text("x")
        for n in range(1000):
            (directory / f"link{n:04}").symlink_to(f"../d{(d + 1) % directory_count:03}/" + (f"link{n - 1:04}" if n % 4 else "file"))


def copy_tenth_of_small(real_tree: Path) -> None:
    create_tree("small", real_tree)
    files = run_bash("cd small; find . -type f | sort").splitlines()
    Path("names").write_text("\n".join(files[: len(files) // 10]))
    run_bash("mkdir small-tenth; tar -c -C small -T names | tar -x -C small-tenth; chmod -R u+w small-tenth")


def create_tree(tree: str, real_tree: Path) -> None:
    recipes: dict[str, Callable[[], object]] = {
        "mixed": lambda: run_bash('cp -r "$(go env GOROOT)/." mixed; chmod -R u+w mixed'),
        "small": lambda: run_bash(
            "mkdir -p small/dependencies; cd small/dependencies; echo {} > package.json; "
            f"npm install --silent --ignore-scripts --no-audit --no-fund --legacy-peer-deps {NPM_PACKAGES}"
        ),
        "small-tenth": lambda: copy_tenth_of_small(real_tree),
        "large": lambda: run_bash("mkdir large; head -c 1G /dev/urandom > large/file"),
        "tiny": lambda: write_files("tiny", 1, 10),
        "wide": lambda: write_files("wide", 1, 200_000),
        "tenth": lambda: write_files("tenth", 1000, 99),
        "huge": lambda: write_files("huge", 10_000, 99),
        "links": lambda: write_links("links", 100),
        "links-tenth": lambda: write_links("links-tenth", 10),
        "real": lambda: subprocess.run(["cp", "-r", f"{real_tree}/.", "real"], check=True),
    }
    ready = Path(f"{tree}.ready")
    if not ready.exists():
        print(f"creating {tree}", file=sys.stderr)
        run_bash(delete_trees(tree, f"{tree}.*"))
        recipes[tree]()
        ready.touch()


def compute_tree_info(tree: str) -> TreeInfo:
    """Verify every hash and the digest against b3sum, and write b3sum's output to TREE.b3."""
    # One b3sum at a time, as two would interleave their lines.
    expected_hashes = run_bash(f"find {tree} -type f -print0 | xargs -0 b3sum | sort -k2 | tee {tree}.b3").splitlines()
    actual_hashes = run_bash(f"snapfreeze digest {tree} --format b3sum | sed 's|  |  {tree}/|'").splitlines()
    info = TreeInfo(int(run_bash(f"find {tree} -mindepth 1 -printf . | wc -c")), run_bash(f"snapfreeze digest {tree} -o {tree}.expected"))
    manifest_info = TreeInfo(
        int(run_bash(f"tail -n1 {tree}.expected").removeprefix("end ")), "blake3:" + run_bash(f"b3sum --no-names {tree}.expected")
    )
    # Our list also has the symlinks that lead to a file.
    if not set(expected_hashes) <= set(actual_hashes) or info != manifest_info:
        sys.exit(f"digest of tree {tree} differs from b3sum's")
    return info


def prepare_tree(tree: str, real_tree: Path) -> TreeInfo:
    """Create the tree if it does not exist. Its manifest is TREE.expected."""
    create_tree(tree, real_tree)
    info_path = Path(f"{tree}.json")
    if not info_path.exists():
        info_path.write_text(json.dumps(asdict(compute_tree_info(tree))))
    return TreeInfo(**json.loads(info_path.read_text()))
