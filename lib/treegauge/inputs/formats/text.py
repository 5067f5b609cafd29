"""Text files: small ones on the driver, and large ones in two distributed passes, to survey and to convert."""

import io
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
lazy from chardet import detect

from treegauge.errors import UserError
from treegauge.inputs.formats import pieces
from treegauge.inputs.formats.cells.survey import Survey
from treegauge.inputs.formats.delimited import Delimited
from treegauge.inputs.formats.files import SMALL_BYTES, File, Files, compression
from treegauge.inputs.formats.json_lines import JsonLines
from treegauge.inputs.formats.pieces import Piece
from treegauge.inputs.formats.shipping import map_batches, parts_in
from treegauge.inputs.formats.totals import add_up, real_last_rows, without_last_total
from treegauge.inputs.formats.typed import Opened, Part, plan_for, typed_on_driver, with_partitions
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

    def from_file(self, path: str, source: File | bytes, survey: Survey) -> Iterator[Part]:
        with pieces.unpacked(path, source) as stream:
            lines = io.TextIOWrapper(stream, "utf-8-sig" if self.encoding == "utf-8" else self.encoding)
            yield from self._finished(path, self.parser.read_file, lines, survey, True)

    def from_files(self, batches: Batches, survey: Survey) -> Iterator[Part]:
        for path, source in pieces.whole_files_in(batches):
            yield from self.from_file(path, source, survey)

    def from_lines(self, batches: Batches, survey: Survey) -> Iterator[Part]:
        for piece in pieces.pieces_in(batches):
            blocks = (str(block, self.encoding).removeprefix("\ufeff") for block in piece.blocks)
            decoded = Piece(piece.path, piece.opens_file, piece.closes_file, blocks)
            yield from self._finished(piece.path, self.parser.read_piece, decoded, survey, piece.closes_file)

    def _finished(
        self, path: str, read: Callable[..., Iterator[pa.Table]], source: object, survey: Survey, closes_file: bool
    ) -> Iterator[Part]:
        name = path.rpartition("/")[2]
        try:
            tables = read(source, name, survey)
            if closes_file and isinstance(self.parser, Delimited) and path not in self.real_last_rows:
                tables = without_last_total(tables, path, self.parser.reading, survey)
            yield from ((path, table) for table in tables)
        except UnicodeError as error:
            bad = isinstance(error, UnicodeDecodeError) and error.object[max(error.start - 20, 0) : error.end + 20]
            near = f" (near {bad!r})" if bad else ""
            raise UserError(
                f"{name} is not all {self.encoding}{near}. "
                "Give its --encoding, such as cp1252 or cp932, or save it as UTF-8."
            ) from None


def open_text(spark: SparkSession, files: Files, reading: Reading) -> Opened:
    survey = Survey()
    small = _small_contents(spark, files)
    start = small[0][1] if small else pieces.head(spark, files.members[0])
    name = (small[0][0] if small else files.members[0].path).rpartition("/")[2]
    if other := _OTHER_FORMATS.get(start[:4]):
        raise UserError(f"{name} is not text. It looks like {other}: give --format {other}.")
    encoding = reading.encoding or _encoding(b"".join(content for _, content in small) or start, survey)
    encoding = encoding.removesuffix("-sig")
    text = start.decode(encoding, errors="replace").removeprefix("\ufeff")
    if files.format == "jsonl":
        parser: Delimited | JsonLines = JsonLines.sniffed(text, reading)
    else:
        parser = Delimited.sniffed(text, name, reading, "\t" if files.format == "tsv" else ",", survey)
    survey.order = parser.names
    reader = _Reader(parser, encoding)
    if not small:
        return _typed_in_tasks(spark, files, reader, reading, survey)
    parts = [part for path, content in small for part in reader.from_file(_unpacked_name(path), content, survey)]
    return typed_on_driver(spark, parts, survey, files, reading, parser.delimiter)


def _small_contents(spark: SparkSession, files: Files) -> list[tuple[str, bytes]]:
    """Every file that holds anything, if together they are small even when unpacked."""
    if files.size > SMALL_BYTES:
        return []
    found, size = [], 0
    for path, content in pieces.contents(spark, files, SMALL_BYTES + 1):
        size += len(content)
        if size > SMALL_BYTES:
            return []
        found += [(path, content)] if content.strip() else []
    if not found:
        raise UserError(f"{files.name} is empty. Export it again.")
    return found


def _unpacked_name(path: str) -> str:
    return path.rpartition(".")[0] if compression(path) else path


def _encoding(content: bytes, survey: Survey) -> str:
    found = detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1, compat_names=False)["encoding"]
    # ASCII is read as UTF-8, since other letters may follow the sample.
    encoding = "utf-8" if found in ("ascii", None) else found
    if not encoding.startswith("utf"):
        survey.note(f"The text is not UTF-8 and was read as {encoding}. If letters look wrong, give --encoding.")
    return encoding


def _typed_in_tasks(spark: SparkSession, files: Files, reader: _Reader, reading: Reading, survey: Survey) -> Opened:
    partitions = files.partition_columns

    def look(path: str, table: pa.Table, survey: Survey) -> None:
        survey.add(with_partitions(table, path, partitions), reading)

    frame = pieces.lines_frame(spark, files) if "\n,".encode(reader.encoding) == b"\n," else None
    read = _Reader.from_lines
    found = _surveyed(frame, partial(read, reader), look) if frame is not None else None
    if frame is None or found is None or not found.splittable:
        frame, read = pieces.whole_files_frame(spark, files), _Reader.from_files
        found = _surveyed(frame, partial(read, reader), look)
    if found.errors:
        raise UserError(min(found.errors))
    if last_rows := found.last_rows:
        found.sums = _surveyed(
            frame,
            partial(read, reader),
            lambda path, table, survey: add_up(table, path, last_rows.get(path, {}), reading, survey),
        ).sums
    settled = replace(reader, real_last_rows=frozenset(real_last_rows(survey.merge(found), reading)))
    plan = plan_for(survey, files, reading, reader.parser.delimiter)

    def convert(batches: Batches) -> Iterator[pa.Table]:
        for path, table in read(settled, batches, Survey()):
            yield plan.convert(with_partitions(table, path, partitions))

    return Opened(map_batches(frame, convert, plan.schema), plan.notes, plan.faults, plan.saved_index, is_steady=False)


def _surveyed(
    frame: DataFrame, read: Callable[[Batches, Survey], Iterator[Part]], look: Callable[[str, pa.Table, Survey], None]
) -> Survey:
    def packed(survey: Survey) -> Batches:
        yield pa.record_batch([pa.array([pickle.dumps(survey)], pa.binary())], ["part"])

    def survey_task(batches: Batches) -> Batches:
        survey = Survey()
        try:
            for path, table in read(batches, survey):
                look(path, table, survey)
        except UserError as error:
            survey.errors.add(str(error))
        except pieces.CannotSplit:
            survey.splittable = False
        return packed(survey)

    def merge_task(batches: Batches) -> Batches:
        survey = Survey()
        for part in parts_in(batches):
            survey.merge(part)
        return packed(survey)

    # One task adds the surveys up, so the driver receives one however many splits there are.
    parts = frame.mapInArrow(survey_task, "part binary")
    merged = parts.repartition(1).mapInArrow(merge_task, "part binary").collect()
    return pickle.loads(merged[0][0]) if merged else Survey()
