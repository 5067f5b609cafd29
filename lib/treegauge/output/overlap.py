"""Whether an input reads a place that a run would write or remove."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from treegauge.data.formats.listing import WILDCARD, files_named
from treegauge.redaction import split_parameters
from treegauge.spark.storage import Place, is_remote, locate

type Address = tuple[str, ...]


def address(location: str) -> Address:
    """One spelling for a place, as its names from the root. It holds no scheme, since s3 and s3a are one store."""
    if not is_remote(location):
        return ("", *filter(None, os.path.realpath(locate(location).path).split(os.sep)))
    path = re.sub(r"^.*?:/+([^/:@]*:[^@]*@)?", "", split_parameters(location)[0])
    return tuple(filter(None, path.split("/")))


def linked_files(location: str) -> list[str]:
    """The files of a local input that lie elsewhere, behind links."""
    with suppress(OSError):
        if not is_remote(location):
            paths = (file.path for file, _ in files_named(locate(location))[1])
            return [real for path in paths if (real := os.path.realpath(path)) != path]
    return []


def first_read(sources: Iterable[str], places: Iterable[Place]) -> Place | None:
    """The first place that is one of the files, folders or globs, or lies in one."""
    plain = set(map(address, sources))
    patterns = [source for source in plain if any(map(WILDCARD.search, source))]
    for place in places:
        names = address(place.uri)
        if any(names[:end] in plain for end in range(1, len(names) + 1)) or any(_takes(p, names) for p in patterns):
            return place
    return None


def _takes(pattern: Sequence[str], names: Sequence[str]) -> bool:
    if not pattern or not names:
        return not pattern
    if pattern[0] == "**":
        return _takes(pattern[1:], names) or _takes(pattern, names[1:])
    return _matches(pattern[0], names[0]) and _takes(pattern[1:], names[1:])


def _matches(part: str, name: str) -> bool:
    if found := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", part):
        return part == name or any(_matches(found[1] + item + found[3], name) for item in found[2].split(","))
    return part == name or fnmatchcase(name, part)
