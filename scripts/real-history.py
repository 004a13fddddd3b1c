#!/usr/bin/env python3
"""Checks that grading a repository's real fixes gives each fix's own tree.

A fix is a commit with one parent whose message matches --grep, and that changes both tests and other files. For each,
this stages the parent, applies the other changes as the run, tampers with the tests, and stages the run's changes with
the fix's tests. The result must have the names, modes and blob ids that git lists for the fix.

It needs git and snapfreeze on PATH, and does not modify the repository. It exits 1 unless every fix matches.
"""

import argparse
import collections
import fnmatch
import glob
import hashlib
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

DEFAULT_TEST_PATTERNS = ["test", "tests", "testing", "__tests__", "*_test.go", "test_*.py", "*.test.js", "conftest.py"]
FILE_MODE, EXECUTABLE_MODE, SYMLINK_MODE, GITLINK_MODE = "100644", "100755", "120000", "160000"


class Entry(NamedTuple):
    mode: str
    object_id: str


Tree = dict[str, Entry]


class CommandError(Exception):
    pass


def run_command(*arguments: str | Path, stdin: bytes = b"", statuses: tuple[int, ...] = (0,)) -> bytes:
    process = subprocess.run(arguments, input=stdin, capture_output=True, check=False)
    if process.returncode not in statuses:
        command = " ".join(map(str, arguments))
        raise CommandError(f"{command} exited with status {process.returncode}:\n{process.stderr.decode(errors='replace')}")
    return process.stdout


def run_snapfreeze(*arguments: str | Path) -> str:
    return os.fsdecode(run_command("snapfreeze", *arguments, "--quiet")).removesuffix("\n")


def split_records(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


@dataclass
class Repository:
    path: Path
    test_patterns: list[str]

    def run_git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return run_command("git", "-C", self.path, *arguments, stdin=stdin)

    def is_test(self, path: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for name in path.split("/") for pattern in self.test_patterns)

    def list_fixes(self, revision: str, message_pattern: str) -> list[str]:
        """Returns the ids of the fixes, newest first."""
        selection = ["--min-parents=1", "--max-parents=1", "-i", "-E", f"--grep={message_pattern}"]
        commits = self.run_git("rev-list", *selection, revision, "--")
        records = iter(split_records(self.run_git("diff-tree", "--stdin", "-r", "-z", "--no-renames", stdin=commits)))
        changed_kinds: dict[str, set[bool]] = {}
        kinds: set[bool] = set()
        for record in records:
            if record.startswith(":"):
                kinds.add(self.is_test(next(records)))
            else:
                kinds = changed_kinds[record] = set()
        return [commit for commit, kinds in changed_kinds.items() if len(kinds) == 2]

    def list_tree(self, revision: str) -> Tree:
        tree = {}
        for record in split_records(self.run_git("ls-tree", "-r", "-z", "--full-tree", revision)):
            fields, path = record.split("\t", 1)
            mode, _, object_id = fields.split()
            tree[path] = Entry(mode, object_id)
        return tree

    def has_blobs(self, entries: list[Entry]) -> bool:
        object_ids = "".join(f"{entry.object_id}\n" for entry in entries if entry.mode != GITLINK_MODE)
        return b" missing\n" not in self.run_git("cat-file", "--batch-check", stdin=object_ids.encode())

    def read_blob(self, entry: Entry) -> bytes:
        return self.run_git("cat-file", "blob", entry.object_id)


def list_target_flags(repository: Repository, entries: list[Entry]) -> list[str]:
    """Accepts the absolute symlinks of the commits, as a task's author would after the first refusal."""
    targets = {os.fsdecode(repository.read_blob(entry)) for entry in set(entries) if entry.mode == SYMLINK_MODE}
    return [f"--allow-target={glob.escape(os.path.normpath(target))}" for target in sorted(targets) if target.startswith("/")]


def apply_fix(repository: Repository, workspace: Path, parent: Tree, fix: Tree) -> None:
    """Makes the fix's changes outside the tests. It writes the blobs itself, since git would apply conversions."""
    changed = [path for path in sorted(parent.keys() | fix.keys()) if parent.get(path) != fix.get(path) and not repository.is_test(path)]
    for path in filter(parent.__contains__, changed):
        remove_entry(workspace / path)
        for directory in PurePosixPath(path).parents[:-1]:
            if not any((workspace / directory).iterdir()):
                (workspace / directory).rmdir()
    for path in filter(fix.__contains__, changed):
        destination, entry = workspace / path, fix[path]
        destination.parent.mkdir(parents=True, exist_ok=True)
        if destination.is_dir():  # It contained only tests.
            remove_entry(destination)
        if entry.mode == GITLINK_MODE:
            destination.mkdir()
        elif entry.mode == SYMLINK_MODE:
            destination.symlink_to(os.fsdecode(repository.read_blob(entry)))
        else:
            destination.write_bytes(repository.read_blob(entry))
            destination.chmod(0o755 if entry.mode == EXECUTABLE_MODE else 0o644)


def remove_entry(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def tamper_with_tests(repository: Repository, workspace: Path, parent: Tree) -> None:
    """Empties half of the visible tests, deletes one, changes a mode, and adds a test and a symlink."""
    tests = [workspace / path for path, entry in parent.items() if repository.is_test(path) and entry.mode == FILE_MODE]
    tests = [test for test in tests if test.is_file() and test.name != ".gitignore"]
    for test in tests[::2]:
        test.write_bytes(b"")
    if len(tests) > 2:
        tests[0].chmod(0o755)
        tests[1].unlink()
        tests[2].unlink()
        tests[2].symlink_to(os.path.relpath(tests[0], tests[2].parent))
    planted = workspace / repository.test_patterns[0].replace("*", "planted")
    if planted.is_dir() and not planted.is_symlink():
        planted /= "planted"
    if not os.path.lexists(planted):
        planted.write_text("exit(0)\n")


def adds_ignored_file(workspace: Path, added_paths: list[str]) -> bool:
    """Reports whether the fix needed git add --force, in which case --gitignore correctly omits a file."""
    paths = b"".join(os.fsencode(f"./{path}\0") for path in added_paths)
    command = ["git", "-C", str(workspace), "-c", f"core.excludesFile={os.devnull}", "check-ignore", "--no-index", "-z", "--stdin"]
    return bool(run_command(*command, stdin=paths, statuses=(0, 1)))


def describe_directory(root: Path, hash_name: str) -> tuple[Tree, set[str]]:
    """Returns the files and symlinks below root as git would list them, and the empty directories."""
    tree, empty_directories = {}, set()
    for directory, directory_names, file_names in os.walk(root):
        if not directory_names and not file_names:
            empty_directories.add(os.path.relpath(directory, root))
        for path in (Path(directory, name) for name in directory_names + file_names):
            file_mode = path.lstat().st_mode
            if stat.S_ISLNK(file_mode):
                mode, content = SYMLINK_MODE, os.fsencode(os.readlink(path))
            elif stat.S_ISREG(file_mode):
                mode, content = EXECUTABLE_MODE if file_mode & stat.S_IXUSR else FILE_MODE, path.read_bytes()
            else:
                continue
            object_id = hashlib.new(hash_name, b"blob %d\0" % len(content) + content).hexdigest()
            tree[os.path.relpath(path, root)] = Entry(mode, object_id)
    return tree, empty_directories


def list_mismatches(graded: Path, fix: Tree, hash_name: str) -> list[str]:
    actual, empty_directories = describe_directory(graded, hash_name)
    expected = {path: entry for path, entry in fix.items() if entry.mode != GITLINK_MODE}
    submodules = fix.keys() - expected.keys()
    mismatches = [f"{path!r}: expected {expected.get(path)}, got {actual.get(path)}" for path, _ in expected.items() ^ actual.items()]
    mismatches += [f"{path!r}: unexpected or missing empty directory" for path in empty_directories ^ submodules]
    return sorted(set(mismatches))


def grade_fix(repository: Repository, commit: str, work_directory: Path, stage_flag: str) -> tuple[str, list[str]]:
    """Returns the outcome for one fix, and the lines that explain a failure."""
    parent, fix = repository.list_tree(f"{commit}^"), repository.list_tree(commit)
    entries = [*parent.values(), *fix.values()]
    if not repository.has_blobs(entries):
        return "skipped for a missing blob", []
    workspace, graded = work_directory / "workspace", work_directory / "graded"
    target_flags = list_target_flags(repository, entries)
    capture_flags = [f"--store={work_directory / 'store'}", "--rule=git-incomplete=warn", *target_flags]
    replace_flags = [f"--replace-path={pattern}" for pattern in repository.test_patterns]

    task = run_snapfreeze("capture", repository.path, f"--rev={commit}^", *capture_flags)
    tests = run_snapfreeze("capture", repository.path, f"--rev={commit}", *replace_flags, "--allow-unmatched", *capture_flags)
    run_snapfreeze("stage", task, workspace, stage_flag, "--git-init", *target_flags)
    apply_fix(repository, workspace, parent, fix)
    tamper_with_tests(repository, workspace, parent)
    is_forced = adds_ignored_file(workspace, [path for path in fix.keys() - parent.keys() if not repository.is_test(path)])
    work = run_snapfreeze("capture", workspace, f"--changes-from={task}", *capture_flags, *([] if is_forced else ["--gitignore"]))
    run_snapfreeze("stage", work, tests, graded, stage_flag, *target_flags)

    if mismatches := list_mismatches(graded, fix, "sha1" if len(commit) == 40 else "sha256"):
        return "mismatched", mismatches
    return "matched without --gitignore" if is_forced else "matched", []


def remove_work_directory(work_directory: Path) -> None:
    for workspace in (work_directory / "workspace", work_directory / "graded"):
        if workspace.exists():
            run_snapfreeze("unstage", workspace)
    run_command("chmod", "-R", "u+rwX", work_directory)
    shutil.rmtree(work_directory)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repository", type=Path, help="the root of a repository, which may be bare")
    parser.add_argument("--rev", default="HEAD", help="the history to walk (default: %(default)s)")
    parser.add_argument("--count", type=int, default=25, help="the number of fixes, evenly spaced (default: %(default)s)")
    parser.add_argument("--grep", default="fix|bug", help="an extended regular expression for the message (default: %(default)s)")
    parser.add_argument("--tests", action="append", metavar="NAME", help=f"a glob for a test's name (default: {DEFAULT_TEST_PATTERNS})")
    parser.add_argument("--overlay", action="store_true", help="stage with --overlay instead of --exact")
    arguments = parser.parse_args()
    if arguments.count < 1:
        parser.error(f"--count must be positive, got {arguments.count}")
    if any("/" in pattern for pattern in arguments.tests or []):
        parser.error("--tests matches one name, and must not contain a slash")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    repository = Repository(arguments.repository, arguments.tests or DEFAULT_TEST_PATTERNS)
    fixes = repository.list_fixes(arguments.rev, arguments.grep)
    count = min(arguments.count, len(fixes))
    outcomes: collections.Counter[str] = collections.Counter()
    work_directory = Path(tempfile.mkdtemp(prefix="real-history-"))
    try:
        for commit in (fixes[index * len(fixes) // count] for index in range(count)):
            try:
                outcome, details = grade_fix(repository, commit, work_directory, "--overlay" if arguments.overlay else "--exact")
            except CommandError as error:
                outcome, details = "failed", str(error).splitlines()
            outcomes[outcome] += 1
            print(commit, outcome, *(f"\n  {line}" for line in details[:20]), flush=True)
    finally:
        remove_work_directory(work_directory)
    print(f"{count} of {len(fixes)} fixes:", ", ".join(f"{total} {outcome}" for outcome, total in sorted(outcomes.items())))
    has_match = any(outcome.startswith("matched") for outcome in outcomes)
    return 0 if has_match and not outcomes["mismatched"] and not outcomes["failed"] else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CommandError as error:
        sys.exit(str(error))
