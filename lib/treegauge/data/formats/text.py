"""Text files. The driver reads small ones. Tasks read large ones twice: to infer the types, then to convert."""

import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession
lazy from chardet import detect

from treegauge.data.formats import splits
from treegauge.data.formats.cells.conversion import Plan
from treegauge.data.formats.cells.profile import Profile
from treegauge.data.formats.delimited import Delimited
from treegauge.data.formats.files import SMALL_BYTES, File, Files, compression
from treegauge.data.formats.json_lines import JsonLines
from treegauge.data.formats.plain import PlainColumns
from treegauge.data.formats.splits import Split
from treegauge.data.formats.text_tables import Opened, Part, plan_for, typed_on_driver, with_partitions
from treegauge.data.formats.to_spark import tables_frame
from treegauge.data.formats.totals import add_up, real_last_rows, without_last_total
from treegauge.errors import UserError
from treegauge.spark.session import cores, is_local
from treegauge.spark.tasks import PythonStep, each_partition
lazy from treegauge.settings.reading import Reading

# With more candidates, a short cp1252 file is often taken for Cyrillic or Korean.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_OTHER_FORMATS = {b"PAR1": "parquet", b"ORC\n": "orc", b"PK\3\4": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}

type Read = Callable[[Iterator[Any], Profile], Iterator[Part]]


@dataclass(frozen=True)
class _Reader:
    """All that a task needs to turn a file's bytes into tables of text."""

    parser: Delimited | JsonLines
    encoding: str
    real_last_rows: frozenset[str] = frozenset()
    """The files whose last row is data, though it is labelled as a total."""

    def from_file(self, path: str, source: File | bytes, profile: Profile) -> Iterator[Part]:
        with splits.unpacked(path, source) as stream:
            lines = io.TextIOWrapper(stream, "utf-8-sig" if self.encoding == "utf-8" else self.encoding)
            yield from self._tables(path, self.parser.read_file, lines, profile, True)

    def from_files(self, files: Iterator[tuple[str, File | bytes]], profile: Profile) -> Iterator[Part]:
        for path, source in files:
            yield from self.from_file(path, source, profile)

    def from_lines(self, lines: Iterator[Split[pa.Buffer | bytes]], profile: Profile) -> Iterator[Part]:
        """A split that starts inside a record looks faulty, so errors wait until no other raises `CannotSplit`."""
        errors = []
        for split in lines:
            blocks = (str(block, self.encoding).removeprefix("\ufeff") for block in split.blocks)
            decoded = Split(split.path, split.opens_file, split.closes_file, blocks)
            try:
                yield from self._tables(split.path, self.parser.read_split, decoded, profile, split.closes_file)
            except UserError as error:
                errors.append(str(error))
        if errors:
            raise UserError(min(errors))

    def _tables(
        self, path: str, read: Callable[..., Iterator[pa.Table]], source: object, profile: Profile, closes_file: bool
    ) -> Iterator[Part]:
        name = path.rpartition("/")[2]
        try:
            tables = read(source, name, profile)
            if closes_file and isinstance(self.parser, Delimited) and path not in self.real_last_rows:
                tables = without_last_total(tables, path, self.parser.reading, profile)
            yield from ((path, table) for table in tables)
        except UnicodeError as error:
            bad = isinstance(error, UnicodeDecodeError) and error.object[max(error.start - 20, 0) : error.end + 20]
            near = f" (near {bad!r})" if bad else ""
            raise UserError(
                f"{name} is not all {self.encoding}{near}. "
                "Give its --encoding, such as cp1252 or cp932, or save it as UTF-8."
            ) from None


def open_text(spark: SparkSession, files: Files, reading: Reading) -> Opened:
    profile = Profile()
    small = _small_contents(spark, files)
    start = small[0][1] if small else splits.head(spark, files.members[0])
    name = (small[0][0] if small else files.members[0].path).rpartition("/")[2]
    if other := _OTHER_FORMATS.get(start[:4]):
        raise UserError(f"{name} is not text. It looks like {other}: give --format {other}.")
    encoding = reading.encoding or _encoding(b"".join(content for _, content in small) or start, profile)
    encoding = encoding.removesuffix("-sig")
    text = start.decode(encoding, errors="replace").removeprefix("\ufeff")
    if files.format == "jsonl":
        parser: Delimited | JsonLines = JsonLines.sniffed(text, reading)
    else:
        parser = Delimited.sniffed(text, name, reading, "\t" if files.format == "tsv" else ",", profile)
    profile.order = parser.names
    reader = _Reader(parser, encoding)
    if not small:
        return _typed_in_tasks(spark, files, reader, reading, profile)
    parts = [part for path, content in small for part in reader.from_file(_unpacked_name(path), content, profile)]
    return typed_on_driver(spark, parts, profile, files, reading, parser.delimiter)


def _small_contents(spark: SparkSession, files: Files) -> list[tuple[str, bytes]]:
    """The content of each file that is not empty, or no files if together they are too large for the driver."""
    if files.size > SMALL_BYTES:
        return []
    found, size = [], 0
    for path, content in splits.contents(spark, files, SMALL_BYTES + 1):
        size += len(content)
        if size > SMALL_BYTES:
            return []
        found += [(path, content)] if content.strip() else []
    if not found:
        raise UserError(f"{files.name} is empty. Export it again.")
    return found


def _unpacked_name(path: str) -> str:
    return path.rpartition(".")[0] if compression(path) else path


def _encoding(content: bytes, profile: Profile) -> str:
    found = detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1, compat_names=False)["encoding"]
    # ASCII is read as UTF-8, since other letters may follow the sample.
    encoding = "utf-8" if found in ("ascii", None) else found
    if not encoding.startswith("utf"):
        profile.note(f"The text is not UTF-8 and was read as {encoding}. If letters look wrong, give --encoding.")
    return encoding


def _typed_in_tasks(spark: SparkSession, files: Files, reader: _Reader, reading: Reading, profile: Profile) -> Opened:
    partitions, width = files.partition_columns, len(reader.parser.names)

    def visit(path: str, table: pa.Table, profile: Profile) -> None:
        profile.add(with_partitions(table, path, partitions), reading)

    pieces: PythonStep[Any] | None
    pieces = splits.line_splits(spark, files, width) if "\n,".encode(reader.encoding) == b"\n," else None
    read: Callable[..., Iterator[Part]] = _Reader.from_lines
    found = _profiled(pieces, partial(read, reader), visit) if pieces is not None else None
    if pieces is None or found is None or not found.splittable:
        pieces, read = splits.whole_files(spark, files), _Reader.from_files
        found = _profiled(pieces, partial(read, reader), visit)
    if found.errors:
        raise UserError(min(found.errors))
    if last_rows := found.last_rows:
        found.sums = _profiled(
            pieces,
            partial(read, reader),
            lambda path, table, profile: add_up(table, path, last_rows.get(path, {}), reading, profile),
        ).sums
    final_reader = replace(reader, real_last_rows=frozenset(real_last_rows(profile.merge(found), reading)))
    plan, rows = plan_for(profile, files, reading, reader.parser.delimiter), profile.rows

    def converted(plan: Plan, own: Iterator[Any]) -> Iterator[pa.Table]:
        for path, table in read(final_reader, own, Profile()):
            yield plan.convert(with_partitions(table, path, partitions))

    def plain(names: Sequence[str]) -> PlainColumns:
        narrow = plan.only(names)

        def batches(own: Iterator[Any]) -> Iterator[pa.RecordBatch]:
            return (batch for table in converted(narrow, own) for batch in table.to_batches() if len(batch))

        return PlainColumns(lambda spark: splits.byte_ranges(spark, files, width).then(batches), rows)

    frame = tables_frame(pieces.then(partial(converted, plan)), plan.schema)
    is_ranged = read is _Reader.from_lines and splits.has_byte_ranges(spark, files)
    return Opened(frame, plan.notes, plan.faults, plan.saved_index, False, plain if is_ranged else None)


def _profiled(pieces: PythonStep[Any], read: Read, visit: Callable[[str, pa.Table, Profile], None]) -> Profile:
    def profile_task(own: Iterator[Any]) -> Iterator[pa.RecordBatch]:
        profile = Profile()
        try:
            for path, table in read(own, profile):
                visit(path, table, profile)
        except UserError as error:
            profile.errors.add(str(error))
        except splits.CannotSplit:
            profile.splittable = False
        yield pa.record_batch([pa.array([pickle.dumps(profile)], pa.binary())], ["part"])

    def merged(batches: Iterator[pa.RecordBatch]) -> Profile:
        parts = (pickle.loads(part.as_buffer()) for batch in batches for part in batch["part"])
        return reduce(Profile.merge, parts, Profile())

    # The driver receives a few profiles however many splits there are. On a cluster, one task adds them up.
    spark, parts = pieces.source.sparkSession, pieces.then(profile_task, "part binary")
    few = replace(parts, source=parts.source.coalesce(8 * cores(spark)))
    return reduce(
        Profile.merge, each_partition(few if is_local(spark) else parts.frame().repartition(1), merged), Profile()
    )
