"""Run shell commands. Apart from run_bash, each function returns the text of a bash command."""

import subprocess

ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "bench",
    "GIT_AUTHOR_EMAIL": "bench@example.invalid",
    "GIT_COMMITTER_NAME": "bench",
    "GIT_COMMITTER_EMAIL": "bench@example.invalid",
}
# For trees that were not prepared as snapshots, and so may contain any symlink.
TRASH_DIRECTORY = "trash"
ALLOW_ALL_LINKS = "--symlinks-under . --rule symlink-absolute=off --rule symlink-escapes=off --rule git-directory=off"


class CommandError(Exception):
    """A command exited with an unexpected status."""

    def __init__(self, command: str, status: int, output: str) -> None:
        super().__init__(f"exit {status} from: {command}\n{output[-2000:]}")


def run_bash(command: str) -> str:
    """Run command with bash -e and return its standard output."""
    process = subprocess.run(["bash", "-euo", "pipefail", "-c", command], capture_output=True, text=True, errors="replace", check=False)
    if process.returncode != 0:
        raise CommandError(command, process.returncode, process.stdout + process.stderr)
    return process.stdout.strip()


def build_hash_pipeline(tree: str, xargs_flags: str = "-P2 -n2000") -> str:
    return f"find {tree} -type f -print0 | xargs -0 {xargs_flags} b3sum --num-threads 1 --no-mmap | sort -k2"


def build_freeze_pipeline(tree: str) -> str:
    return f"find {tree} -type l -o ! -type f ! -type d; chmod -R a-w,go-rx {tree}; {build_hash_pipeline(tree)}"


def delete_trees(*paths: str) -> str:
    """Move paths, frozen or not, to TRASH_DIRECTORY, and sync so that writeback does not affect the next measurement.

    A real deletion can take longer than the measured command, and slows down ext4's next inode allocations.
    """
    target = f'"$(mktemp -d -p {TRASH_DIRECTORY})"'
    move = f'mv "$path" {target} 2>/dev/null || {{ chmod u+w "$path"; mv "$path" {target}; }}'
    each = f'for path in {" ".join(paths)}; do if [ -e "$path" ] || [ -L "$path" ]; then {move}; fi; done'
    return f"mkdir -p {TRASH_DIRECTORY}; {each}; sync -f ."


def empty_trash() -> str:
    remove = f"rm -rf --one-file-system {TRASH_DIRECTORY}"
    return f"{remove} 2>/dev/null || {{ chmod -Rf u+w {TRASH_DIRECTORY} || true; {remove}; }}"


def thaw_tree(tree: str) -> str:
    return f'if [ "$(stat -c %a {tree})" = 500 ]; then chmod -R u+w,go+rX {tree}; sync -f .; fi; rm -f {tree}.manifest'


def create_once(path: str, command: str) -> str:
    """Run command to create path, unless PATH.ready exists."""
    return f"if [ ! -e {path}.ready ]; then {delete_trees(path)}; ({command}); touch {path}.ready; fi"


def capture_once(tree: str, flags: str = "") -> str:
    """Capture tree once for each benchmark run. The symlink TREE.snap and the variable $snap give the snapshot's path."""
    capture = f'snap=$(snapfreeze capture -q {tree} --store run-store {flags}); ln -s "$snap" {tree}.snap'
    return f"if [ ! -e {tree}.snap ]; then {capture}; fi; snap=$(readlink {tree}.snap)"


def create_repository(tree: str) -> str:
    """Make TREE.repo a git repository with one packed commit, a clean work tree and up-to-date stat data in its index."""
    commit = "git init -qb main; git config gc.auto 0; git add -Af; git commit -qm all; git gc -q; sleep 2; git status"
    create = create_once(f"{tree}.repo", f"cp -r {tree} {tree}.repo; chmod -R u+w {tree}.repo; cd {tree}.repo; {commit}")
    return f"{create}; git -C {tree}.repo reset -q --hard; git -C {tree}.repo clean -qfdx"


def create_tar(tree: str) -> str:
    return create_once(f"{tree}.tar", f"tar -cf {tree}.tar -C {tree} .")


def expect_exit(status: int, command: str) -> str:
    return f"status=0; {command} || status=$?; [ $status = {status} ]"


def expect_tree_digest(path: str, flags: str = "") -> str:
    """Check that path has the digest of the row's tree."""
    return f'[ "$(snapfreeze digest {path} {flags})" = "$digest" ]'


EXPECT_DIGEST = '[ "$(cat stdout)" = "$digest" ]'
EXPECT_SNAPSHOT = 'snapfreeze verify "$(cat stdout)" --digest "$digest"'
EXPECT_ALL_AUDITED = 'tr -d , < stderr | grep -q "^audited $entries entr"'
