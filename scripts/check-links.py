#!/usr/bin/env python3
"""Check each relative link and anchor in the manual below DIR: a checkout, or an unpacked package's copy.

usage: check-links.py DIR
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def read_prose(page: Path) -> str:
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def list_anchors(page: Path) -> set[str]:
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_broken_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            yield f"{page}: broken link {link}"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    root = Path(sys.argv[1])
    pages = [root / "README.md", root / "CHANGELOG.md", *sorted(root.glob("docs/*.md"))]
    sys.exit("\n".join(problem for page in pages for problem in find_broken_links(page)) or None)
