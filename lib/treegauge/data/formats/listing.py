"""The files that a file name, folder or glob stands for."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from treegauge.spark.storage import Place

WILDCARD = re.compile(r"[*?\[{]")
_HIDDEN = re.compile(r"(^|/)(\.|~\$|_[^/=]*(/|$))")
"""Checksums, Office's lock files and Spark's markers."""


def files_named(place: Place) -> tuple[Place, list[tuple[Place, int]], list[str]]:
    """The files' common folder, each file with its size, and every path that was listed to find them.

    A name that exists is never taken for a glob.
    """
    info = place.info()
    if info.is_file:
        return place.parent, [(place, info.size)], []
    root: Place = place
    pattern: list[str] = []
    while WILDCARD.search(root.path) and not root.exists():
        root, pattern = root.parent, [root.name, *pattern]
    if not root.is_folder():
        return root, [], []
    seen: list[str] = []
    found = {file.path: (file, size) for file, size in _matches(root, pattern, seen)}
    visible = (path for path in sorted(found) if not _HIDDEN.search(path.removeprefix(root.path)))
    return root, [found[path] for path in visible], [*seen, *found]


def _matches(place: Place, pattern: list[str], seen: list[str]) -> Iterator[tuple[Place, int]]:
    info = place.info()
    if not pattern:
        yield from [(place, info.size)] if info.is_file else place.files_below()
    elif not info.is_file:
        part, *rest = pattern
        if part == "**":
            yield from _matches(place, rest, seen)
        for child in place.children():
            seen.append(child.path)
            if any(fnmatchcase(child.name, choice) for choice in _choices(part)):
                yield from _matches(child, pattern if part == "**" else rest, seen)


def _choices(part: str) -> list[str]:
    """`{a,b}` is a or b, as in Spark."""
    found = re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", part)
    if not found:
        return [part]
    return [choice for item in found[2].split(",") for choice in _choices(found[1] + item + found[3])]
