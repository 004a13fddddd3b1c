"""The rows of the remaining commands, which have no targets."""

from collections.abc import Iterator

from benchmark.row import Row
from benchmark.shell import create_once, create_repository, delete_trees, expect_exit, thaw_tree


def make_since_row() -> Row:
    """Ten commits of one file each. On the branch "bad", the fifth adds a link that the sixth deletes."""
    commit = "echo $n > new$n.txt; git add new$n.txt; git commit -qm $n"
    add_link = "rm -f link; [ $n != 5 ] || ln -s /nowhere link; git add -A"
    history = (
        "git clone -q small.repo small.history; cd small.history; git config gc.auto 0; git tag base; "
        f"git checkout -qb bad; for n in {{1..10}}; do {add_link}; {commit}; done; git checkout -q main; "
        f"for n in {{1..10}}; do {commit}; done; echo new > new.txt; git add new.txt"
    )
    ours = "snapfreeze audit --since base small.history"
    return Row(
        "`audit --since`, ten commits", "small", ours, expect_exit(1, f"{ours} --rev bad"),
        "snapfreeze audit --staged small.history", "`audit --staged`",
        setup=f"{create_repository('small')}; {create_once('small.history', history)}",
    )  # fmt: skip


def list_command_rows() -> Iterator[Row]:
    yield make_since_row()
    yield Row(
        "`thaw`", "small", "snapfreeze thaw small", '[ -z "$(find small ! -perm -200)" ]', "chmod -R u+w small", "chmod -R",
        setup=thaw_tree("small"), before="chmod -R a-w small; sync -f .",
    )  # fmt: skip
    yield Row(
        "`remove`", "small", "snapfreeze remove copy", "[ ! -e copy ]; [ ! -e copy.manifest ]",
        "chmod -R u+w copy; rm -rf copy", "chmod, rm",
        setup=delete_trees("copy"), before="rm -f copy.manifest; cp -r small copy; snapfreeze freeze -q copy; sync -f .",
    )  # fmt: skip
    listed = 'snapfreeze digest mixed --hash sha256 -o sha256.expected; [ "$(cat stdout)  -" = "sha256:$(sha256sum < sha256.expected)" ]'
    peer = "find mixed -type f -print0 | xargs -0 -P2 -n2000 sha256sum | sort -k2"
    yield Row("`digest --hash sha256`", "mixed", "snapfreeze digest mixed --hash sha256", listed, peer, "sha256sum -P2")
    artiinfo = create_once("artiinfo", "mkdir artiinfo; for n in {1..20}; do head -c 10M large/file > artiinfo/$n.png; done")
    yield Row(
        "`collect`, 20 x 10 MiB", "large", "snapfreeze collect artiinfo copy", "diff -r artiinfo copy",
        "cp -r artiinfo copy; b3sum copy/*", "cp -r, b3sum", setup=artiinfo, before=delete_trees("copy"),
    )  # fmt: skip
    xargs = "xargs -d'\\n' -s 2000000 -a"
    peer = f"cd small; {xargs} ../names realpath"
    yield Row(
        "`resolve`, 10,000 paths", "small", f"{xargs} names snapfreeze resolve small", f"({peer}) | cmp - stdout", peer, "realpath",
        setup="(cd small; find . | sort | shuf -n 10000 --random-source=<(yes)) > names",
    )  # fmt: skip
