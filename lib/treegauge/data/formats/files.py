"""Which files a location names, their format, and who can read them."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from treegauge.data.formats.listing import WILDCARD, files_named
from treegauge.data.formats.transaction_logs import LOGS, SINK, committed, logs_around, refusal
from treegauge.errors import UserError, listed
from treegauge.redaction import redact
from treegauge.spark.session import shares_our_disk
from treegauge.spark.storage import Place, is_remote, locate

SPARK_ERRORS = (PySparkException, Py4JJavaError)
SMALL_BYTES = 8 << 20
"""Up to this much is read by the driver, which takes less time than one Spark job."""
_FEW_FILES = 200
# Spark's overhead for a row is about the cost of this many values.
_VALUES_PER_ROW = 6

_EXTENSIONS = frozendict(
    {
        "parquet": "parquet parq pq",
        "orc": "orc",
        "csv": "csv txt dat data psv",
        "tsv": "tsv tab",
        "jsonl": "jsonl ndjson json",
        "xlsx": "xlsx xlsm xlsb xls ods",
    }
)
_FORMATS = {extension: name for name, extensions in _EXTENSIONS.items() for extension in extensions.split()}
_COMPRESSED = re.compile(r"(?i)\.(gz|bz2|xz|zst|lz4|zip)$")
_TABLE_NAME = re.compile(r"([\w-]+|`[^`]+`)(\.([\w-]+|`[^`]+`))*")
_NO_CONNECTOR = re.compile(r"No FileSystem for scheme|ClassNotFoundException|NoClassDefFoundError")


@dataclass(frozen=True)
class File:
    path: str
    size: int
    place: Place | None = None
    """None where only Spark can reach the file."""


@dataclass(frozen=True)
class Files:
    name: str
    format: str
    members: list[File]
    root: str
    """The path of the folder above any `column=value` folders."""
    place: Place | None
    spark_paths: list[str]
    """Empty where Spark cannot reach the files."""
    notes: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(file.size for file in self.members)

    @property
    def partition_columns(self) -> list[str]:
        return list(partition_values(self.members[0].path.removeprefix(self.root)))


def stamp(path: str) -> tuple[int, int] | None:
    """A local file's size and modification time, to detect a write."""
    info = locate(path).info()
    return (info.size, info.mtime_ns) if info.is_file else None


def partition_values(path: str) -> dict[str, str]:
    return {unquote(name): unquote(value) for name, value in re.findall(r"/([^/=]+)=([^/]*)(?=/)", path)}


def compression(path: str) -> str | None:
    return found[1].lower() if (found := _COMPRESSED.search(path)) else None


def literal(path: str) -> str:
    """The path with the characters escaped that Spark would take for a pattern."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def first_line(error: Exception) -> str:
    """The first line of a library's error, as a sentence without credentials."""
    lines = str(getattr(error, "java_exception", error)).strip().splitlines() or [type(error).__name__]
    return redact(lines[0].partition(" SQLSTATE")[0].rstrip(". ")) + "."


def binary_files(spark: SparkSession, paths: list[str]) -> DataFrame:
    return spark.read.format("binaryFile").option("recursiveFileLookup", True).load(paths)


def find_files(spark: SparkSession, location: str, wanted: str | None) -> Files:
    """Spark is asked first about a URI, since it holds the cluster's credentials."""
    if not location.strip():
        raise UserError("INPUT is empty. Give a file, folder, glob, URI or table:NAME.")
    if location.startswith(("http://", "https://")):
        raise UserError(f"Cannot read {redact(location)} over HTTP. Download it, and give the file's path.")
    is_uri = re.match(r"(?!file://)[A-Za-z][A-Za-z0-9+.-]+:/", location) is not None
    if not is_uri:
        found = _through_storage(location, wanted, for_spark=True)
        if found is None and not shares_our_disk(spark):
            found = _through_spark(spark, location, wanted)
    elif redact(location) != location:
        found = _through_storage(location, wanted, for_spark=False)
    else:
        found = _through_spark(spark, location, wanted)
    if found is None:
        is_name = _TABLE_NAME.fullmatch(location) and not _format_of(File(location, 0))
        hint = f" If it names a table or view, write table:{location}." if is_name else ""
        raise UserError(f"There is no file at {redact(location)}. Check the path.{hint}")
    return found


class Extent(NamedTuple):
    values: int
    is_plain: bool
    """Whether tasks can read its columns without the JVM."""


def extent_of(location: str) -> Extent | None:
    """Roughly, where a few local files tell it at once. Outside Parquet, each byte counts as a value."""
    with suppress(UserError, OSError, pa.ArrowException):
        files = None if is_remote(location) else _through_storage(location, None, for_spark=False)
        if files is not None and 0 < len(files.members) <= _FEW_FILES:
            if files.format != "parquet":
                is_packed = compression(files.members[0].path) is not None
                return Extent(files.size * (8 if is_packed else 1), not is_packed and files.format in ("csv", "tsv"))
            footers = (pq.read_metadata(file.path) for file in files.members)
            return Extent(int(sum(own.num_rows * (own.num_columns + _VALUES_PER_ROW) for own in footers)), True)
    return None


def _through_storage(location: str, wanted: str | None, for_spark: bool) -> Files | None:
    name = redact(location)
    try:
        place = locate(location)
        if place.is_folder() and (place / "_delta_log").is_folder():
            return Files(name, "delta", [], place.path, place, [literal(place.uri)] if for_spark else [])
        root, found, seen = files_named(place)
        members = [File(file.path, size, file) for file, size in found]
        # One file that is named in full is taken as it is.
        for log in logs_around(root, seen) if seen else ():
            controlled = _controlled(members, log.parent.path, log.name, wanted)
            if controlled and log.name != SINK:
                raise refusal(name, str(log.parent), log.name)
            if controlled:
                names = committed(log)
                members = [f for f in members if f.path not in controlled or f.path.rpartition("/")[2] in names]
    except OSError as error:
        raise UserError(f"Cannot read {name}: {first_line(error)} Check the path and your access to it.") from None
    if not found:
        return None
    if not members:
        raise UserError(f"The stream that writes {name} has committed no file there yet. Run again once it has.")
    uncommitted = len(found) - len(members)
    format, members, notes = _one_format(name, members, wanted)
    paths = [literal(file.place.uri) for file in members if file.place and for_spark]
    if uncommitted:
        notes.append(f"Files that the stream has not committed were left out: {uncommitted:,}.")
    return Files(name, format, members, root.path, root, paths, notes)


def _through_spark(spark: SparkSession, location: str, wanted: str | None) -> Files | None:
    try:
        rows = binary_files(spark, [location]).select("path", "length").collect()
    except SPARK_ERRORS as error:
        if _NO_CONNECTOR.search(str(error)):
            return _without_connector(location, wanted)
        if "PATH_NOT_FOUND" in str(error):
            return None
        raise UserError(f"Cannot read {redact(location)}: {first_line(error)} Check the path and access.") from None
    if not rows:
        return None
    root = re.sub(r"/[^/]*[*?\[{].*", "", location).rstrip("/")
    if not WILDCARD.search(location) and _has_delta_log(spark, root):
        return Files(redact(location), "delta", [], root, None, [location])
    members = [File(unquote(path), size) for path, size in sorted(rows)]
    _refuse_logged(spark, location, members, wanted)
    format, kept, notes = _one_format(redact(location), members, wanted)
    # Spark may rewrite the scheme and host, so find the root by its path alone.
    depth = re.sub(r"^[^/]+:(//[^/]*)?", "", root)
    root = kept[0].path[: kept[0].path.find(depth) + len(depth)] if depth in kept[0].path else root
    return Files(redact(location), format, kept, root, None, [literal(file.path) for file in kept], notes)


def _controlled(members: list[File], folder: str, log: str, wanted: str | None) -> set[str]:
    """The paths of the files that a folder's log controls. A table's log controls only Parquet and ORC files."""
    return {
        file.path
        for file in members
        if file.path.startswith(f"{folder}/") and (log == SINK or (wanted or _format_of(file)) in ("parquet", "orc"))
    }


def _refuse_logged(spark: SparkSession, location: str, members: list[File], wanted: str | None) -> None:
    """Look for a log in the folders on the way to the files, with one glob for each depth."""
    found = re.fullmatch(r"([^/]+:(?://[^/]*)?)?(.*)", location.rstrip("/"))
    store, parts = (found[1] or "", found[2].split("/")) if found else ("", [])
    if len(members) == 1 and members[0].path.endswith("/".join(parts)):
        return
    logs = ",".join(f"{log}/{file}" for log, file in LOGS.items() if log != SINK)
    folders = {tuple(re.sub(r"^[^/]+:(//[^/]*)?", "", file.path).split("/")[:-1]) for file in members}
    depth = max(map(len, folders))
    for count in range(1 if "//" in store else 2, depth + 1):
        # Stop at partition folders: there may be thousands, and they hold no logs.
        names = {path[count - 1] for path in folders if len(path) >= count}
        if len(names) > 1 and all("=" in name or name.replace("-", "").isdigit() for name in names):
            break
        folder = store + "/".join([*parts, *["*"] * depth][:count])
        with suppress(*SPARK_ERRORS):
            for path in binary_files(spark, [f"{folder}/{{{logs}}}"]).inputFiles():
                table, log, _ = re.sub(r"^file:/+", "file:/", unquote(path)).rsplit("/", 2)
                if _controlled(members, table, log, wanted):
                    raise refusal(redact(location), table, log)
        # Spark obeys a stream's log only when given the stream's own folder.
        # It hides the log's files from a listing, but raises an error if the log does not exist.
        if folder != location.rstrip("/") or WILDCARD.search(folder):
            with suppress(*SPARK_ERRORS):
                binary_files(spark, [f"{folder}/{SINK}/*"]).inputFiles()
                raise refusal(redact(location), folder, SINK)


def _has_delta_log(spark: SparkSession, root: str) -> bool:
    try:
        return bool(binary_files(spark, [f"{root}/_delta_log/*.json"]).inputFiles())
    except SPARK_ERRORS:
        return False


def _without_connector(location: str, wanted: str | None) -> Files | None:
    try:
        return _through_storage(location, wanted, for_spark=False)
    except UserError as error:
        if error.args[0].startswith("Cannot reach"):
            raise UserError(
                f"This Spark has no connector for {location.partition(':')[0]}://, and Arrow failed too. {error} "
                "Add the store's Hadoop connector with --conf spark.jars.packages=..., or copy the files here."
            ) from None
        raise


def _format_of(file: File) -> str | None:
    return _FORMATS.get(_COMPRESSED.sub("", file.path).rpartition(".")[2].lower())


def _one_format(name: str, members: list[File], wanted: str | None) -> tuple[str, list[File], list[str]]:
    if wanted == "delta":
        raise UserError(f"{name} is not a Delta table: it has no _delta_log folder. Name the table's own folder.")
    formats = {format for file in members if (format := _format_of(file))}
    if wanted is None and len(formats) != 1:
        problem = f"holds several formats ({', '.join(sorted(formats))})" if formats else "has no known extension"
        raise UserError(f"{name} {problem}. Give --format with one of {', '.join(_EXTENSIONS)}.")
    format = wanted or formats.pop()
    kept = [file for file in members if _format_of(file) == format] or members
    others = [
        file.path.rpartition("/")[2] for file in members if len(kept) < len(members) and _format_of(file) != format
    ]
    if not any(file.size for file in kept):
        raise UserError(f"{name} is empty. Export it again.")
    notes = [f"Files that are not named as {format} were left out: {listed(others)}."] if others else []
    return format, [file for file in kept if file.size], notes
