"""Create the inputs of the suite and scaling rows. None depends on the build, so they are cached between runs."""

import json
import shlex
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmark.shell import delete_trees, run_bash
from benchmark.trees import TreeInfo

DEFAULT_TASK_COUNT = 75
SAMPLE_TASK_COUNT = 10
BLOCK_BYTES = 4096
# Any repository can be measured: these rules are still evaluated, but do not refuse a commit.
LOWERED_RULES = ("symlink-absolute", "symlink-escapes", "git-incomplete")
NPM_PACKAGES = "typescript@5 eslint@8 webpack@5 jest@29 lodash @babel/preset-env"
NPM_DATES = [f"{2024 + month // 12}-{month % 12 + 1:02}-15" for month in range(0, 16, 2)]


@dataclass(frozen=True)
class Settings:
    repository: Path | None
    date_range: str
    task_count: int

    def scale_count(self, default_count: int) -> int:
        """Scale default_count in proportion to --tasks. The result is a positive multiple of ten."""
        return 10 * max(1, default_count * self.task_count // DEFAULT_TASK_COUNT // 10)


def round_to_blocks(size: int) -> int:
    return -(-size // BLOCK_BYTES) * BLOCK_BYTES


def format_commit_task(commit: str, extra_keys: str = "") -> str:
    rules = ", ".join(f'{rule} = "warn"' for rule in LOWERED_RULES)
    return f'[[task]]\nname = "{commit}"\nrepo = "../history/clone"\nrev = "{commit}"\nrules = {{ {rules} }}\n{extra_keys}\n'


def create_history(root: Path, settings: Settings) -> int:
    """Write a suite of evenly spaced first-parent commits, with the sizes of their distinct files and of their git pack."""
    since, _, until = settings.date_range.partition("..")
    git = f"git -C {root}/clone"
    run_bash(f"git clone -qn --shared {shlex.quote(str(settings.repository))} {root}/clone")
    limits = [shlex.quote(f"--{flag}={date}T00:00:00Z") for flag, date in (("since", since), ("until", until)) if date]
    candidates = run_bash(f"{git} rev-list --first-parent --reverse {' '.join(limits)} HEAD").split()
    if len(candidates) <= settings.task_count:
        sys.exit(f"--dates {settings.date_range} selects {len(candidates)} commits, expected more than {settings.task_count}")
    indexes = [number * (len(candidates) - 2) // max(1, settings.task_count - 1) for number in range(settings.task_count)]
    commits = [candidates[index] for index in indexes]
    (root / "commits").write_text("".join(f"{commit}\n" for commit in commits))
    (root / "fixes").write_text("".join(f"{candidates[index]} {candidates[index + 1]}\n" for index in indexes))
    (root / "suite.toml").write_text("".join(map(format_commit_task, commits)))
    entry_count, size_by_blob = 0, {}
    for commit in commits:
        for line in run_bash(f"{git} ls-tree -rtl {commit}").splitlines():
            mode, _, object_id, size = line.split()[:4]
            entry_count += 1
            if mode.startswith("100"):
                size_by_blob[object_id] = round_to_blocks(int(size))
    (root / "distinct-bytes").write_text(str(sum(size_by_blob.values())))
    pack = f"sed 's/$/^{{tree}}/' {root}/commits | {git} rev-list --objects --stdin | {git} pack-objects -q --stdout"
    run_bash(f"{pack} --no-reuse-delta --delta-base-offset | wc -c > {root}/pack-bytes")
    return entry_count


def create_sample(root: Path, settings: Settings) -> int:
    """Write a suite of consecutive tasks from the middle of "history". Each one's fix is the next first-parent commit."""
    entry_count = prepare_input("history", settings).entries // settings.task_count
    start = max(0, (settings.task_count - SAMPLE_TASK_COUNT) // 2)
    pairs = [line.split() for line in Path("history/fixes").read_text().splitlines()[start : start + SAMPLE_TASK_COUNT]]
    keys = 'solution-rev = "{}"\nprotected = ["test", "tests", "*_test.*", "conftest.py"]\n'
    (root / "suite.toml").write_text("".join(format_commit_task(commit, keys.format(fix)) for commit, fix in pairs))
    (root / "commits").write_text("".join(f"{commit}\n" for commit, _ in pairs))
    (root / "last-fix").write_text(pairs[-1][1])
    run_bash(f"git clone -qn --shared history/clone {root}/clone; git -C {root}/clone checkout -q {pairs[-1][0]}")
    files = f"git -C {root}/clone ls-files -s | grep -P '^100644 [^\\t]*\\t[\\w/][\\w./-]*$' | cut -f2"
    run_bash(f"{files} | shuf -n 10 --random-source=<(yes) > {root}.edited")
    return entry_count


def create_npm_installs(root: Path, settings: Settings) -> int:
    for date in NPM_DATES[: settings.task_count]:
        install = f"npm install --silent --ignore-scripts --no-audit --no-fund --before {date} {NPM_PACKAGES}"
        run_bash(f"mkdir {root}/{date}; cd {root}/{date}; echo {{}} > package.json; {install}")
    hashes = run_bash(f"find {root}/*/node_modules -type f -print0 | xargs -0 b3sum").splitlines()
    path_by_hash = dict(line.split("  ", 1) for line in hashes)
    (root / "distinct-bytes").write_text(str(sum(round_to_blocks(Path(path).stat().st_size) for path in path_by_hash.values())))
    return len(hashes)


def create_directory_tasks(root: Path, task_count: int, file_count: int) -> int:
    """Commit a suite of task_count directory tasks, each with file_count distinct small files."""
    for task in range(task_count):
        names = ["solution.py", "tests/test.py", *(f"src/file{number}.py" for number in range(file_count - 2))]
        for name in names:
            path = root / "tasks" / f"t{task}" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"# {task} {name}\n" * 20)
    (root / "suite.toml").write_text('[[task]]\npath = "tasks/*"\ntests = ["./tests"]\nsolution = ["./solution.py"]\n')
    (root / ".snapfreeze.toml").write_text('suite = "suite.toml"\n')
    commit = "git init -qb main; git config gc.auto 0; git add -A; git commit -qm all; git tag base; git repack -adq"
    run_bash(f"cd {root}; {commit}; sleep 1; git status")
    return task_count * (file_count + 3)


def create_commits(root: Path, commit_count: int) -> int:
    """Create a history in which each commit edits one of 100 files. The branch "bad" adds an escaping symlink."""

    def format_commit(branch: str, mode: str, path: str, content: str, parent: str = "") -> str:
        header = f"commit refs/heads/{branch}\ncommitter bench <bench@example.invalid> 1700000000 +0000\ndata 0\n{parent}"
        return f"{header}M {mode} inline {path}\ndata {len(content)}\n{content}\n"

    stream = "".join(format_commit("main", "100644", f"file{number % 100}", str(number)) for number in range(commit_count + 1))
    stream += format_commit("bad", "120000", "link", "/nowhere", "from refs/heads/main\n")
    run_bash(f"git init -qb main {root}")
    subprocess.run(["git", "-C", root, "fast-import", "--quiet"], input=stream.encode(), check=True)
    run_bash(f"git -C {root} tag base main~{commit_count}")
    return commit_count


def create_symlink_chain(root: Path, link_count: int) -> int:
    """Create the trees "before" and "after". The second adds link_count symlinks, each to the previous one."""
    for side in ("before", "after"):
        (root / side).mkdir()
        (root / side / "link0").write_text("target\n")
    for number in range(1, link_count + 1):
        (root / "after" / f"link{number}").symlink_to(f"link{number - 1}")
    return link_count


def list_recipes(settings: Settings) -> dict[str, Callable[[Path], int]]:
    """Map each input's name to the function that creates it and returns its entry count."""
    recipes: dict[str, Callable[[Path], int]] = {
        "history": partial(create_history, settings=settings),
        "sample": partial(create_sample, settings=settings),
        "npm": partial(create_npm_installs, settings=settings),
    }
    for suffix, divisor in (("", 1), ("-tenth", 10)):
        recipes |= {
            f"tasks{suffix}": partial(create_directory_tasks, task_count=settings.scale_count(500) // divisor, file_count=100),
            f"snapshots{suffix}": partial(create_directory_tasks, task_count=settings.scale_count(500) // divisor, file_count=3),
            f"overlays{suffix}": partial(create_directory_tasks, task_count=settings.scale_count(100) // divisor, file_count=3),
            f"commits{suffix}": partial(create_commits, commit_count=settings.scale_count(10_000) // divisor),
            f"symlinks{suffix}": partial(create_symlink_chain, link_count=settings.scale_count(10_000) // divisor),
        }
    return recipes


def prepare_input(name: str, settings: Settings) -> TreeInfo:
    """Create the directory called name, unless it was created with the same settings."""
    cache_key = str(settings if name in ("history", "sample") else settings.task_count)
    info_path = Path(f"{name}.json")
    if not info_path.exists() or json.loads(info_path.read_text())["key"] != cache_key:
        print(f"creating {name}", file=sys.stderr)
        run_bash(f"{delete_trees(name, f'{name}.*')}; mkdir {name}")
        info_path.write_text(json.dumps({"key": cache_key, "entries": list_recipes(settings)[name](Path(name))}))
    return TreeInfo(json.loads(info_path.read_text())["entries"], digest="")
