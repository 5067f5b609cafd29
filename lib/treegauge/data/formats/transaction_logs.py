"""Transaction logs of tables and streams. Files that a log does not list hold deleted or uncommitted rows."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from urllib.parse import unquote

from treegauge.errors import UserError
from treegauge.redaction import redact
from treegauge.spark.storage import Place

SINK = "_spark_metadata"
LOGS = frozendict({"_delta_log": "*.json", ".hoodie": "hoodie.properties", "metadata": "*.metadata.json", SINK: "*"})
"""Each log's folder, and a file that it holds."""

_CATALOG = "Give it as table:NAME or as a Spark DataFrame, in a session with its connector"
_REFUSALS = frozendict(
    {
        "_delta_log": ("a Delta table", "Name that folder itself, and choose rows with --where"),
        ".hoodie": ("a Hudi table", _CATALOG),
        "metadata": ("an Iceberg table", _CATALOG),
        SINK: ("a stream's output", "Name that folder itself, and choose rows with --where"),
    }
)


def refusal(name: str, folder: str, log: str) -> UserError:
    what, remedy = _REFUSALS[log]
    return UserError(
        f"{name} takes files from {redact(folder)}, which is {what}: they may hold deleted or uncommitted rows. "
        f"{remedy}."
    )


def logs_around(root: Place, seen: Iterable[str]) -> Iterator[Place]:
    """The logs in and above a folder, and among the paths that were seen below it."""
    candidates: dict[str, None] = {}
    for path in seen:
        parts = path.removeprefix(root.path).strip("/").split("/")
        candidates |= {"/".join(parts[: at + 1]): None for at, part in enumerate(parts) if part in LOGS}
    places = [root / candidate for candidate in candidates]
    folder: Place | None = root
    while folder is not None:
        places += [folder / log for log in LOGS]
        folder = folder.parent if "/" in folder.path.strip("/") else None
    for place in {place.path: place for place in places}.values():
        # The user may have no access to the folders above the input.
        with suppress(OSError):
            if place.is_folder() and (
                place.name != "metadata" or any(fnmatchcase(file.name, LOGS["metadata"]) for file in place.children())
            ):
                yield place


def committed(log: Place) -> set[str]:
    """The names of the files that a stream has committed. A `.compact` entry replaces all before it."""
    entries = {
        int(number): entry for entry in log.children() if (number := entry.name.removesuffix(".compact")).isdigit()
    }
    first = max((number for number, entry in entries.items() if entry.name.endswith(".compact")), default=0)
    try:
        return {
            unquote(json.loads(line)["path"]).rpartition("/")[2]
            for number, entry in entries.items()
            if number >= first
            for line in entry.read_bytes().splitlines()[1:]
        }
    except ValueError, KeyError:
        raise UserError(f"Cannot make out the stream's log in {log}. Give its rows as a Spark DataFrame.") from None
