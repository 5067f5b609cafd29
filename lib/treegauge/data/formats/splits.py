"""The bytes of text files, either whole or in Spark's splits."""

import bz2
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, starmap
from typing import IO
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from treegauge.data.formats.files import SMALL_BYTES, File, Files, binary_files, compression, first_line, literal
from treegauge.data.formats.to_spark import spread
from treegauge.errors import UserError
from treegauge.spark.session import is_local
from treegauge.spark.tasks import PythonStep, dealt, task_count

BLOCK_BYTES = 16 << 20
# The allocator reuses blocks this small, while larger ones cost as much in page faults as in parsing.
_RANGE_BYTES = 4 << 20
_TASK_BYTES = 256 << 20
_ARROW_CODECS = {"gz": "gzip", "zst": "zstd", "lz4": "lz4"}


class CannotSplit(Exception):
    """A record runs over more than one line, so a file can be read only from its start."""


@dataclass(frozen=True)
class Split[Block]:
    """Consecutive lines of one file, in blocks that are joined by line feeds."""

    path: str
    opens_file: bool
    closes_file: bool
    blocks: Iterator[Block]


@contextmanager
def unpacked(path: str, source: File | bytes) -> Iterator[IO[bytes]]:
    name, codec = path.rpartition("/")[2], compression(path)
    try:
        with source.place.open() if isinstance(source, File) and source.place else pa.BufferReader(source) as raw:
            if codec == "zip":
                archive = zipfile.ZipFile(raw)
                members = [item for item in archive.namelist() if not item.endswith("/") and "__MACOSX" not in item]
                if len(members) != 1:
                    raise UserError(f"{name} holds {len(members)} files. Unpack it, and name the folder or one file.")
                yield archive.open(members[0])
            elif codec in ("bz2", "xz"):
                yield bz2.open(raw) if codec == "bz2" else lzma.open(raw)  # noqa: SIM115
            else:
                yield io.BufferedReader(pa.CompressedInputStream(raw, _ARROW_CODECS[codec]) if codec else raw, 1 << 20)
    except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot read {name}: {first_line(error)} Check that it is whole and readable.") from None


def contents(spark: SparkSession, files: Files, limit: int = -1) -> Iterator[tuple[str, bytes]]:
    """Each file's path and unpacked bytes, up to a limit, on the driver."""
    if files.place is not None:
        sources: list[tuple[str, File | bytes]] = [(file.path, file) for file in files.members]
    else:
        rows = binary_files(spark, files.spark_paths).select("path", "content").collect()
        sources = sorted((unquote(path), bytes(content)) for path, content in rows)
    for path, source in sources:
        with unpacked(path, source) as stream:
            content = stream.read(limit)
        yield path, content


def head(spark: SparkSession, file: File) -> bytes:
    """The start of a file, unpacked."""
    if file.place is not None:
        with unpacked(file.path, file) as stream:
            return stream.read(SMALL_BYTES)
    if file.size <= SMALL_BYTES or not _spark_unpacks(file):
        with unpacked(
            file.path, bytes(binary_files(spark, [literal(file.path)]).select("content").collect()[0][0])
        ) as stream:
            return stream.read(SMALL_BYTES)
    lines = spark.read.text(literal(file.path), lineSep="\n").select(sql.col("value").cast("binary")).head(1_000)
    return b"".join(bytes(line[0]) + b"\n" for line in lines)


def _spark_unpacks(file: File) -> bool:
    return compression(file.path) is None or file.path.endswith((".gz", ".bz2"))


def line_splits(spark: SparkSession, files: Files, columns: int) -> PythonStep[Split[pa.Buffer | bytes]] | None:
    """None if Spark would skip a file or cannot decompress it."""
    if has_byte_ranges(spark, files):
        return byte_ranges(spark, files, columns)
    names = [file.path.rpartition("/")[2] for file in files.members]
    hidden = any(name.startswith(("_", ".")) or ":" in name for name in names)
    if hidden or not files.spark_paths or not all(map(_spark_unpacks, files.members)):
        return None
    start, length, size = (sql.col(f"_metadata.file_{part}") for part in ("block_start", "block_length", "size"))
    lines = spark.read.text(files.spark_paths, recursiveFileLookup=True).select(
        sql.col("value").cast("binary"), "_metadata.file_path", start, (start + length >= size).alias("closes")
    )
    return PythonStep(lines, _splits_in)


def has_byte_ranges(spark: SparkSession, files: Files) -> bool:
    """Whether tasks can read large local files themselves. Spark would hand them over line by line, which is slow."""
    is_plain = all(file.place and file.place.is_local and not compression(file.path) for file in files.members)
    return is_plain and is_local(spark) and files.size > _RANGE_BYTES and b"\n" in head(spark, files.members[0])


def byte_ranges(spark: SparkSession, files: Files, columns: int) -> PythonStep[Split[pa.Buffer | bytes]]:
    """A wide table has longer ranges, since each column of a range has a fixed cost."""
    size = _RANGE_BYTES * min(1 + columns // 32, 4)
    ranges = [(file, at, at + size) for file in files.members for at in range(0, file.size, size)]
    return dealt(spark, ranges, task_count(spark, files.size, _TASK_BYTES)).then(
        lambda own: filter(None, starmap(_byte_range, own))
    )


def _splits_in(batches: Iterator[pa.RecordBatch]) -> Iterator[Split[pa.Buffer | bytes]]:
    for (path, start, closes), runs in groupby(_runs(batches), key=lambda run: run[0]):
        yield Split(unquote(path), start == 0, closes, _blocks(lines for _, lines in runs))


def _byte_range(file: File, start: int, stop: int) -> Split[pa.Buffer | bytes] | None:
    """The lines that start from `start` up to `stop`, if any do."""
    with unpacked(file.path, file) as stream:
        if start:
            stream.seek(start - 1)
            stream.readline(stop - start + 1)
        text = stream.read(max(stop - stream.tell(), 0))
        if not text:
            return None
        if not text.endswith(b"\n"):
            text += stream.readline()
        closes = not stream.read(1)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return Split(file.path, start == 0, closes, iter([text.removesuffix(b"\n")]))


def _runs(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[tuple[str, int, bool], pa.Array]]:
    for batch in batches:
        lines, *keys = batch.columns
        changes = pc.or_(*(pc.not_equal(key[1:], key[:-1]) for key in keys[:2]))
        starts = [0, *(at + 1 for at in pc.indices_nonzero(changes).to_pylist())] if len(lines) else []
        for start, stop in zip(starts, [*starts[1:], len(lines)], strict=False):
            yield tuple(key[start].as_py() for key in keys), lines[start:stop].cast(pa.binary())


def _blocks(runs: Iterator[pa.Array]) -> Iterator[pa.Buffer]:
    """Blocks of long lines are larger, since each column of a block has a fixed cost."""
    held: list[pa.Array] = []
    size = count = 0
    for lines in runs:
        if size >= (BLOCK_BYTES if count > 10_000 else 4 * BLOCK_BYTES):
            yield _joined(held)
            held, size, count = [], 0, 0
        held.append(lines)
        size, count = size + lines.nbytes, count + len(lines)
    yield _joined(held)


def _joined(runs: list[pa.Array]) -> pa.Buffer:
    lines = pa.concat_arrays(runs)
    whole = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(whole, b"\n")[0].as_buffer()


def whole_files(spark: SparkSession, files: Files) -> PythonStep[tuple[str, File | bytes]]:
    """Each file's path, with the file or its content."""
    if files.place is not None:
        return spread(spark, [(file.path, file) for file in files.members])
    for file in files.members:
        if file.size >= 2**31 - 2**20:
            raise UserError(
                f"{file.path.rpartition('/')[2]} must be read from start to end by one task, and is over 2 GB. "
                "Save it as Parquet, as several files, or as UTF-8 with one record to a line."
            )
    return PythonStep(binary_files(spark, files.spark_paths).select("path", "content"), _contents_in)


def _contents_in(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[str, bytes]]:
    for batch in batches:
        yield from ((unquote(path.as_py()), data.as_py()) for path, data in zip(*batch.columns, strict=True))
