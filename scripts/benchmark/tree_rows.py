"""The rows that read or copy a full tree."""

from collections.abc import Iterator
from dataclasses import replace

from benchmark.row import Row
from benchmark.shell import (
    ALLOW_ALL_LINKS,
    EXPECT_ALL_AUDITED,
    EXPECT_DIGEST,
    EXPECT_SNAPSHOT,
    build_freeze_pipeline,
    build_hash_pipeline,
    capture_once,
    create_once,
    create_repository,
    create_tar,
    delete_trees,
    expect_exit,
    expect_tree_digest,
    thaw_tree,
)

# For freeze, digest, verify and audit.
CORE_TARGETS = {"mixed": (1.75, 1.75, 1.9, 1.8), "small": (1.9, 2.15, 2.2, 2)}


def make_core_rows(tree: str, flags: str = "") -> tuple[Row, Row, Row, Row]:
    is_frozen = f'{EXPECT_DIGEST}; cmp {tree}.manifest {tree}.expected; [ -z "$(find {tree} ! -type l -perm /222)" ]'
    frozen = f"[ -e {tree}.manifest ] || snapfreeze freeze -q {tree} {flags}"
    verified = 'grep -q "matches $digest" stderr'
    find = f"find {tree} -type l -o -size +10M -o -links +1 -o -perm /6000"
    return (
        Row(
            "`freeze`", tree, f"snapfreeze freeze {tree} {flags}", is_frozen, build_freeze_pipeline(tree), "FREEZE", before=thaw_tree(tree)
        ),
        Row("`digest`", tree, f"snapfreeze digest {tree}", EXPECT_DIGEST, build_hash_pipeline(tree), "HASH"),
        Row("`verify`", tree, f"snapfreeze verify {tree}", verified, f"b3sum -c --quiet {tree}.b3", "b3sum -c", setup=frozen),
        Row("`audit`", tree, f"snapfreeze audit {tree} {flags}", EXPECT_ALL_AUDITED, find, "find"),
    )


def make_capture_row(tree: str, flags: str = "") -> Row:
    ours, peer = f"snapfreeze capture {tree} --store store {flags}", f"cp -r {tree} copy; {build_freeze_pipeline('copy')}"
    return Row("`capture`", tree, ours, EXPECT_SNAPSHOT, peer, "cp -r, FREEZE", setup=thaw_tree(tree), before=delete_trees("store", "copy"))


def make_stage_row(tree: str, flags: str = "") -> Row:
    ours, peer = "snapfreeze stage $snap copy", "cp -r $snap copy"
    return Row(
        "`stage`", tree, ours, expect_tree_digest("copy"), peer, "cp -r", setup=capture_once(tree, flags), before=delete_trees("copy")
    )


def make_rsync_row(tree: str, flags: str = "") -> Row:
    setup = f"{capture_once(tree, flags)}; mkdir -p runs; snapfreeze stage -q $snap runs/{tree}--exact --exact; "
    setup += create_once(f"{tree}.mirror", f"cp -a runs/{tree}--exact {tree}.mirror")
    setup += f"; find {tree} -type f -printf '%P\\n' | sort | shuf -n 10 --random-source=<(yes) > names"

    def edit_files(workspace: str) -> str:
        return f'while read -r file; do echo dirty >> "{workspace}/$file"; done < names'

    return Row(
        "`stage --exact`", tree, f"snapfreeze stage $snap runs/{tree}--exact --exact", expect_tree_digest(f"runs/{tree}--exact"),
        f"rsync -ac --delete {tree}/ {tree}.mirror/", "rsync -ac",
        setup=f"{setup}; {thaw_tree(tree)}; rsync -a {tree}/ {tree}.mirror/",
        before=edit_files(f"runs/{tree}--exact"), peer_before=edit_files(f"{tree}.mirror"),
    )  # fmt: skip


def list_copy_rows(tree: str) -> Iterator[Row]:
    yield replace(make_capture_row(tree), target=2)
    yield replace(make_stage_row(tree), target=1.4)
    size = "$(find $snap -type f -exec cat {} + | wc -c)"
    packed = f'[ "$(tar -tf stdout | wc -l)" = "$entries" ]; [ "$(tar -xOf stdout | wc -c)" = "{size}" ]'
    ours, peer = "snapfreeze pack $snap | cat", "tar -c -C $snap . | b3sum"
    yield Row("`pack`", tree, ours, packed, peer, "tar -c, b3sum", 1, setup=capture_once(tree))
    yield Row(
        "`capture --archive`", tree, f"snapfreeze capture --archive {tree}.tar --store store", EXPECT_SNAPSHOT,
        f"mkdir copy; tar -xf {tree}.tar -C copy; {build_freeze_pipeline('copy')}", "tar -x, FREEZE", 1,
        setup=create_tar(tree), before=delete_trees("store", "copy"),
    )  # fmt: skip


def make_archive_row(tree: str) -> Row:
    ours, peer = f"snapfreeze audit --archive {tree}.tar", f"tar -tf {tree}.tar"
    return Row("`audit --archive`", tree, ours, EXPECT_ALL_AUDITED, peer, "tar -t", 1, setup=create_tar(tree))


def make_staged_row(tree: str) -> Row:
    git, ours = f"git -C {tree}.repo", f"snapfreeze audit --staged {tree}.repo"
    finds_link = f"ln -s /nowhere {tree}.repo/link; {git} add link; {expect_exit(1, ours)}; {git} rm -qf link"
    setup = f"{create_repository(tree)}; echo new > {tree}.repo/new.txt; {git} add new.txt"
    return Row("`audit --staged`", tree, ours, finds_link, f"{git} status --porcelain", "git status", setup=setup)


def list_target_rows() -> Iterator[Row]:
    for tree, targets in CORE_TARGETS.items():
        rows = make_core_rows(tree)
        for row, target in zip(rows, targets, strict=True):
            yield replace(row, target=target)
        gomtree = f"chmod -R a-w,go-rx {tree}; gomtree validate -c -k type,mode,size,link,sha256digest -p {tree}"
        yield replace(rows[0], peer=gomtree, peer_name="chmod, gomtree", target=6)
        yield from list_copy_rows(tree)
    yield make_rsync_row("small")
    yield replace(make_staged_row("small"), target=1.5)
    counted = 'tr -d , < stderr | grep -q "($(git -C small.repo ls-files -s | grep -c ^100) files"'
    ours, peer = "snapfreeze audit --git small.repo", "git -C small.repo ls-tree -rl HEAD"
    yield Row("`audit --git`", "small", ours, counted, peer, "git ls-tree -rl", 1, setup=create_repository("small"))
    yield make_archive_row("tenth")
    # Go's tree has test archives with errors. Without a size limit, the audit still reads all of it.
    ours = "snapfreeze audit --archive mixed.tgz --max-file-size none"
    setup = create_once("mixed.tgz", "tar -czf mixed.tgz -C mixed .")
    yield Row("`audit --archive`, gzip", "mixed", ours, EXPECT_ALL_AUDITED, "tar -tzf mixed.tgz", "tar -tz", 1.6, setup=setup, status=1)
    yield Row(
        "`diff` of two manifests", "huge", "snapfreeze diff huge.expected huge.other",
        '[ "$(wc -l < stdout)" = 1 ]; grep -q ^modified stdout', "diff huge.expected huge.other", "diff", 1,
        setup=create_once("huge.other", "sed '500000s/ [0-9]* / 1 /' huge.expected > huge.other"), status=1, peer_status=1,
    )  # fmt: skip
    yield Row("start-up", "tiny", "snapfreeze --version", "grep -q ^snapfreeze stdout", "git --version", "git --version", 0.5)
    yield Row("`digest`", "large", "snapfreeze digest large", EXPECT_DIGEST, "b3sum large/file", "b3sum", 0.9)
    yield replace(make_core_rows("tiny")[0], target=1)


def list_other_tree_rows() -> Iterator[Row]:
    yield from make_core_rows("tiny")[1:]
    yield make_staged_row("tiny")
    for tree in ("links-tenth", "links"):
        peer = f"find {tree} -type l -print0 | xargs -0 realpath"
        yield Row("`audit`", tree, f"snapfreeze audit {tree}", EXPECT_ALL_AUDITED, peer, "find, realpath")
        each = f'[ "$(grep -o \'"rule":\' stdout | wc -l)" = "$(find {tree} -type l | wc -l)" ]'
        yield Row("`audit --json`, a finding each", tree, f"snapfreeze audit {tree} --json --symlinks-under=", each, status=1)
    yield from make_core_rows("real", ALLOW_ALL_LINKS)
    yield from (make_row("real", ALLOW_ALL_LINKS) for make_row in (make_capture_row, make_stage_row, make_rsync_row))
    for tree in ("wide", "tenth", "huge"):
        yield from make_core_rows(tree)
    yield replace(make_archive_row("huge"), target=0)
    # This row is last because it drops the page cache. The programs are reloaded before the measurement.
    drop = "sync; echo 3 > /proc/sys/vm/drop_caches; snapfreeze -v; b3sum -V; find --version; xargs --version; sort --version"
    yield Row(
        "`digest`, cold cache", "mixed", "snapfreeze digest mixed", EXPECT_DIGEST, build_hash_pipeline("mixed", "-P32 -n200"),
        "HASH -P32", 1, before=drop, needs_root=True,
    )  # fmt: skip
