"""Text files. The driver reads small ones. Tasks read large ones twice: to infer the types, then to convert."""

import io
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
lazy from chardet import detect

from treegauge.data.formats import splits
from treegauge.data.formats.cells.profile import Profile
from treegauge.data.formats.delimited import Delimited
from treegauge.data.formats.files import SMALL_BYTES, File, Files, compression
from treegauge.data.formats.json_lines import JsonLines
from treegauge.data.formats.splits import Split
from treegauge.data.formats.text_tables import Opened, Part, plan_for, typed_on_driver, with_partitions
from treegauge.data.formats.to_spark import map_batches, parts_in
from treegauge.data.formats.totals import add_up, real_last_rows, without_last_total
from treegauge.errors import UserError
lazy from treegauge.settings.reading import Reading

# With more candidates, a short cp1252 file is often taken for Cyrillic or Korean.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_OTHER_FORMATS = {b"PAR1": "parquet", b"ORC\n": "orc", b"PK\3\4": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}

type Batches = Iterator[pa.RecordBatch]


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

    def from_files(self, batches: Batches, profile: Profile) -> Iterator[Part]:
        for path, source in splits.whole_files_in(batches):
            yield from self.from_file(path, source, profile)

    def from_lines(self, batches: Batches, profile: Profile) -> Iterator[Part]:
        """A split that starts inside a record looks faulty, so errors wait until no other raises `CannotSplit`."""
        errors = []
        for split in splits.splits_in(batches):
            blocks = (str(block, self.encoding).removeprefix("\ufeff") for block in split.blocks)
            decoded = Split(split.path, split.opens_file, split.closes_file, blocks)
            try:
                yield from self._tables(split.path, self.parser.read_split, decoded, profile, split.closes_file)
            except UserError as error:
                errors.append(error)
        if errors:
            raise min(errors, key=str)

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
    partitions = files.partition_columns

    def visit(path: str, table: pa.Table, profile: Profile) -> None:
        profile.add(with_partitions(table, path, partitions), reading)

    frame = splits.lines_frame(spark, files) if "\n,".encode(reader.encoding) == b"\n," else None
    read = _Reader.from_lines
    found = _profiled(frame, partial(read, reader), visit) if frame is not None else None
    if frame is None or found is None or not found.splittable:
        frame, read = splits.whole_files_frame(spark, files), _Reader.from_files
        found = _profiled(frame, partial(read, reader), visit)
    if found.errors:
        raise UserError(min(found.errors))
    if last_rows := found.last_rows:
        found.sums = _profiled(
            frame,
            partial(read, reader),
            lambda path, table, profile: add_up(table, path, last_rows.get(path, {}), reading, profile),
        ).sums
    final_reader = replace(reader, real_last_rows=frozenset(real_last_rows(profile.merge(found), reading)))
    plan = plan_for(profile, files, reading, reader.parser.delimiter)

    def convert(batches: Batches) -> Iterator[pa.Table]:
        for path, table in read(final_reader, batches, Profile()):
            yield plan.convert(with_partitions(table, path, partitions))

    return Opened(map_batches(frame, convert, plan.schema), plan.notes, plan.faults, plan.saved_index, is_steady=False)


def _profiled(
    frame: DataFrame,
    read: Callable[[Batches, Profile], Iterator[Part]],
    visit: Callable[[str, pa.Table, Profile], None],
) -> Profile:
    def packed(profile: Profile) -> Batches:
        yield pa.record_batch([pa.array([pickle.dumps(profile)], pa.binary())], ["part"])

    def profile_task(batches: Batches) -> Batches:
        profile = Profile()
        try:
            for path, table in read(batches, profile):
                visit(path, table, profile)
        except UserError as error:
            profile.errors.add(str(error))
        except splits.CannotSplit:
            profile.splittable = False
        return packed(profile)

    def merge_task(batches: Batches) -> Batches:
        profile = Profile()
        for part in parts_in(batches):
            profile.merge(part)
        return packed(profile)

    # One task adds the profiles up, so the driver receives one however many splits there are.
    parts = frame.mapInArrow(profile_task, "part binary")
    merged = parts.repartition(1).mapInArrow(merge_task, "part binary").collect()
    return pickle.loads(merged[0][0]) if merged else Profile()
